import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from cliptell.archive.search.frame_scores import PictureMatcher
from cliptell.archive.search.ranking import combine
from cliptell.archive.search.word_scores import CaptionIndex, terms
from cliptell.errors import CliptellError
from cliptell.onnx import text
from tests.archive.conftest import cliptell, warm_decoders  # noqa: F401
from tests.fakes import FakeTextEncoder, write_colours


@pytest.fixture
def search(cliptell, monkeypatch):  # noqa: F811
    """Captions three videos, and returns a function that searches them."""
    monkeypatch.setattr(text, "load_text_encoder", lambda name, revision: FakeTextEncoder())
    write_colours(Path("v/a.mp4"), "green")
    write_colours(Path("v/b.mp4"), "red", "red", "red", "cyan", seconds=2)
    write_colours(Path("v/c.mp4"), "yellow")
    Path("v/broken.mp4").touch()
    cliptell("caption", "v", "-o", "kept.jsonl", "--keep-embeddings")
    cliptell("caption", "v", "-o", "bare.csv")
    return lambda *arguments: cliptell("search", *arguments)


def test_pictures_find_what_the_caption_left_out(search):
    assert search("cyan", "kept.jsonl", "-n", 1) == (0, "v/b.mp4  00:00:07.000  A red scene.\n", "")
    first, *rest = json.loads(search("yellow", "kept.jsonl", "--json").out)
    assert (first["file"], first["start"], first["end"]) == ("v/c.mp4", 0, 1)
    assert [first["score"] > moment["score"] for moment in rest] == [True, True]


def test_captions_alone_are_searched_with_a_hint(search):
    status, out, err = search("Yellow!", "bare.csv")
    assert (status, out) == (0, "v/c.mp4  00:00:00.000  A yellow scene.\n")
    assert "--keep-embeddings" in err
    status, out, err = search("cyan", "bare.csv")
    assert (status, out) == (0, "")
    assert "No caption" in err


def test_a_timeline_gives_the_moment(search, cliptell):  # noqa: F811
    write_colours(Path("film.mp4"), "red", "black", "blue", seconds=3)
    cliptell("caption", "film.mp4", "--timeline", "-o", "film.csv", "--keep-embeddings")
    best = json.loads(search("blue", "kept.jsonl", "film.csv", "--json").out)[0]
    assert (best["file"], best["start"], best["end"]) == ("film.mp4", 6, 9)
    assert 6 <= best["time"] < 9
    assert "black" not in search("blue", "film.csv").out
    assert "A black screen." in search("black", "film.csv").out


def test_without_the_text_encoder_captions_still_answer(search, monkeypatch):
    def offline(name, revision):
        raise CliptellError("cannot download")

    monkeypatch.setattr(text, "load_text_encoder", offline)
    status, out, err = search("green", "kept.jsonl")
    assert (status, out.split()[0]) == (0, "v/a.mp4")
    assert "captions only: cannot download" in err


def test_mistakes_get_one_line(search):
    Path("empty.jsonl").touch()
    Path("other.jsonl").write_text('{"a": 1}\n')
    for name in ("newer", "junk"):
        Path(f"{name}.jsonl").write_bytes(Path("kept.jsonl").read_bytes())
    Path("junk.jsonl.embeddings").write_text("junk" * 100)
    Path("kept.jsonl.embeddings").rename("newer.jsonl.embeddings")
    with closing(sqlite3.connect("newer.jsonl.embeddings")) as database:
        database.execute("PRAGMA user_version = 2")
    for arguments, expected, words in [
        (("red", "absent.jsonl"), 1, "absent.jsonl"),
        (("red", "empty.jsonl"), 1, "no captions"),
        (("red", "other.jsonl"), 1, "other.jsonl: line 1"),
        (("red", "v/a.mp4"), 1, "a.mp4: line 1"),
        (("red", "v"), 1, "directory"),
        (("red", "junk.jsonl"), 1, "junk.jsonl.embeddings"),
        (("red", "newer.jsonl"), 1, "newer cliptell"),
        ((" ", "bare.csv"), 2, "no words"),
        (("red", "scene", "bare.csv"), 2, "quotes"),
    ]:
        status, out, err = search(*arguments)
        assert (status, out, err.count("\n")) == (expected, "", 1)
        assert words in err


def test_words_match_across_inflections():
    assert terms("The men are slicing onions") == terms("a man slices an onion")
    assert terms("dogs running") == terms("A dog runs.")
    assert terms("狗") < terms("一只狗在跑")


def test_rare_words_count_for_more():
    index = CaptionIndex(["A man talks.", "A man sings.", "A man cooks.", "A dog barks.", ""])
    scores = index.match("a man with a dog")
    assert (scores.argmax(), scores[-1]) == (3, 0)
    assert index.match("men singing")[1] == pytest.approx(1)


def test_a_caption_settles_a_near_tie_only():
    assert combine(np.array([0.1, 0.099]), np.array([0, 1.0])).argmax() == 1
    assert combine(np.array([0.2, 0.0]), np.array([0, 1.0])).argmax() == 0


def test_a_picture_that_suits_every_query_is_marked_down():
    rng = np.random.default_rng(0)
    query = rng.normal(size=(1, 768)).astype(np.float32)
    corrected = PictureMatcher(query, "google/siglip-base-patch16-224")
    plain = PictureMatcher(query, "another/encoder")
    hub = corrected._prior[0][None] / np.linalg.norm(corrected._prior[0])
    odd = query / np.linalg.norm(query)
    penalties = [(plain.match(f)[0] - corrected.match(f)[0]).item() for f in (hub, odd)]
    assert penalties[0] > 0.3 > abs(penalties[1])
