import pytest

from cliptell.text.sentences import as_sentence, split_words, without_preamble


@pytest.mark.parametrize(
    ("caption", "words"),
    [
        ("A man, SLICING an onion!", "a man slicing an onion"),
        ("the dog\u2019s 'toy' (red)", "the dog's toy red"),
        ("cafe\u0301\u00a0\uff12\tmen\r\n", "café 2 men"),
        ("Кошка пьёт молоко.", "кошка пьёт молоко"),
        ("आदमी गाड़ी चला रहा है।", "आदमी गाड़ी चला रहा है"),
        ("... ?! _ 🐈", ""),
    ],
)
def test_words_are_lower_case_and_bare(caption, words):
    assert split_words(caption) == words.split()


@pytest.mark.parametrize("sentence", ["A dog runs.", "He waits, then jumps!", "Élan is 3."])
def test_kept_punctuation_comes_back_in_place(sentence):
    assert as_sentence(split_words(sentence, keep_punctuation=True)) == sentence


def test_a_sentence_has_a_capital_and_a_full_stop():
    assert as_sentence(["a", "dog's", "toy", ","]) == "A dog's toy."


@pytest.mark.parametrize(
    ("written", "sentence"),
    [
        ('a sign says "Why?', 'A sign says "Why?"'),
        ('a sign says "Why?"', 'A sign says "Why?"'),
        ('a sign says "Stop"', 'A sign says "Stop".'),
        ('a 27" screen', 'A 27" screen.'),
    ],
)
def test_a_sentence_that_ends_in_a_quotation_closes_it(written, sentence):
    assert as_sentence(written.split()) == sentence


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        ("The image is a slide from a talk.", "A slide from a talk."),
        ("This image shows two dogs.", "Two dogs."),
        ("In this image we can see a boat.", "A boat."),
        ("A black and white photo of a forest.", "A forest."),
        ("The image is blurry.", "The image is blurry."),
    ],
)
def test_a_caption_does_not_open_with_the_image(written, kept):
    assert without_preamble(written) == kept
