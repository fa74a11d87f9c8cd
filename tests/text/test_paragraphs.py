from cliptell.text.paragraphs import in_order


def test_captions_are_joined_by_words_of_time_and_repeats_are_dropped():
    captions = [
        "A dog runs on grass.",
        "A brown dog runs on the grass.",
        "TV hosts talk.",
        "A car.",
    ]
    assert (
        in_order(captions)
        == "At first, a dog runs on grass. Then TV hosts talk. At the end, a car."
    )


def test_a_clip_in_which_nothing_changes_keeps_its_one_sentence():
    assert in_order(["A dog runs."] * 3) == "A dog runs."
