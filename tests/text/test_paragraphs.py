from cliptell.text.paragraphs import in_order


def test_scenes_are_joined_by_words_of_time_and_repeats_are_dropped():
    captions = ["A dog runs on grass.", "A dog runs on the grass.", "TV hosts talk.", "A car."]
    assert in_order(captions, [True] * 4) == {
        0: "At first, a dog runs on grass.",
        2: "Then TV hosts talk.",
        3: "At the end, a car.",
    }


def test_a_clip_in_which_nothing_changes_keeps_its_one_sentence():
    assert in_order(["A dog runs."] * 3, [True, False, False]) == {0: "A dog runs."}


def test_a_scene_is_one_account_of_one_subject():
    captions = [
        "A woman is standing at a desk.",
        "A lamp on a desk.",
        "A person is standing in an office.",
        "A girl is sitting on a chair.",
    ]
    assert in_order(captions, [True, False, False, False]) == {
        0: "At first, a woman is standing at a desk.",
        3: "At the end, the woman is sitting on a chair.",
    }
