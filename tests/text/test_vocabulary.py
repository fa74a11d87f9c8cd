from cliptell.text.vocabulary import END, MARKERS, PAD, START, UNKNOWN, Vocabulary

PIECES = {"cat": [("Ġcat", 7)], "cats": [("Ġcat", 7), ("s", 8)], "é": [("ĠÃ", 20), ("©", 21)]}


def test_new_words_are_appended_so_that_rows_keep_their_meaning():
    known = Vocabulary().extended(["dog", "a", "dog"])
    extended = known.extended(["yak", "a"])
    assert extended.tokens == (*MARKERS, "dog", "a", "yak")
    assert (known.encode_word("yak"), extended.encode_word("yak")) == ([UNKNOWN], [6])
    assert extended.decode([START, 5, UNKNOWN, 6, END, PAD]) == ["a", "yak"]


def test_pieces_are_shared_and_join_into_words():
    vocabulary = Vocabulary(gpt_ids=(0,) * 4).extended(PIECES, PIECES.get)
    assert vocabulary.gpt_ids[4:] == (7, 8, 20, 21)
    ids = [
        token for word in ("cats", "é", "cat") for token in vocabulary.encode_word(word, PIECES.get)
    ]
    assert vocabulary.words([*ids, END]) == [("cats", 0), ("é", 2), ("cat", 4)]
    assert vocabulary.decode([5, 4]) == ["s", "cat"]


def test_a_word_with_an_unknown_piece_is_unknown_as_a_whole():
    vocabulary = Vocabulary(gpt_ids=(0,) * 4).extended(["cat"], PIECES.get)
    assert vocabulary.encode_word("cats", PIECES.get) == [UNKNOWN]
