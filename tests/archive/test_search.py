import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cliptell.archive.index import Frames, Index
from cliptell.archive.library import Archive
from cliptell.archive.search import frame_scores, ranking
from cliptell.archive.search.word_scores import WordIndex, terms
from cliptell.errors import CliptellError
from cliptell.onnx import text
from cliptell.results import Speech
from tests.archive.pretend import SPACE, Model, caption, edit, film, load
from tests.fakes import FakeTextEncoder, write_colours


@pytest.fixture
def search(cliptell, monkeypatch):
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


def test_a_timeline_gives_the_moment(search, cliptell):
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
    Path("junk.jsonl").write_bytes(Path("kept.jsonl").read_bytes())
    Path("junk.jsonl.index").write_text("junk" * 100)
    for arguments, expected, words in [
        (("red", "absent.jsonl"), 1, "absent.jsonl"),
        (("red", "empty.jsonl"), 1, "no captions"),
        (("red", "other.jsonl"), 1, "other.jsonl: does not hold"),
        (("red", "v/a.mp4"), 1, "a.mp4: does not hold"),
        (("red", "v"), 1, "directory"),
        (("red", "junk.jsonl"), 1, "junk.jsonl.index"),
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
    index = WordIndex.of(["A man talks.", "A man sings.", "A man cooks.", "A dog barks.", ""])
    scores, _ = index.match("a man with a dog")
    assert (scores.argmax(), scores[-1]) == (3, 0)
    assert index.match("men singing")[0][1] == pytest.approx(1)


def test_a_picture_that_suits_every_query_is_marked_down(tmp_path):
    siglip = "google/siglip-base-patch16-224"
    query = frame_scores.unit(np.random.default_rng(0).normal(size=768).astype(np.float32))
    hub = frame_scores.unit(frame_scores._prior(siglip)["mean"])
    index = Index(tmp_path / "index")
    index.put_frames([("v", [Frames(1, np.zeros(1), vector[None]) for vector in (hub, query)])])
    plain, corrected = (
        frame_scores.Pictures(index, encoder).match(query, np.arange(2))[0]
        for encoder in ("another/encoder", siglip)
    )
    assert (plain - corrected)[0] > 0.3 > abs(plain - corrected)[1]


def test_only_the_bundled_encoders_queries_are_shifted_and_not_far():
    embedding = np.random.default_rng(0).normal(size=768).astype(np.float32)
    plain = frame_scores.as_query(embedding, "another/encoder")
    shifted = frame_scores.as_query(embedding, "google/siglip-base-patch16-224")
    assert np.allclose(plain, embedding / np.linalg.norm(embedding))
    assert 0.01 < np.linalg.norm(shifted - plain) < 0.5


def test_paths_open_from_any_folder(search, monkeypatch, tmp_path):
    monkeypatch.chdir("v")
    for results in ("../kept.jsonl", "../bare.csv"):
        hit = json.loads(search("green", results, "--json").out)[0]
        assert (hit["file"], hit["path"]) == ("v/a.mp4", str(tmp_path / "v/a.mp4"))


def test_a_correction_outranks_pictures_that_match_as_real_ones_do(out, monkeypatch):
    class Faint(FakeTextEncoder):
        def embed(self, texts):
            return super().embed(texts) + 3

    monkeypatch.setattr(text, "load_text_encoder", lambda name, revision: Faint())
    caption(out, keep_embeddings=True)
    edit(out, 2, caption="The red team's mascot")
    best, second, _ = Archive(out).search("red mascot")
    assert (best.file, best.matched, best.corrected) == ("v/c.mp4", "caption", True)
    assert second.file == "v/a.mp4"


def test_pages_beyond_the_shortlist_carry_on_in_order(three, monkeypatch):
    monkeypatch.setattr(ranking, "SHORTLIST", 2)
    caption("r.jsonl", timeline=True, keep_embeddings=True)
    archive = Archive("r.jsonl")
    hits = [hit for start in (0, 2, 4) for hit in archive.search("blue", 2, offset=start)]
    assert hits == archive.search("blue", None) and len({hit.id for hit in hits}) == 6
    assert (hits[0].caption, hits[0].time) == ("blue by d2", 1.5)
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)


@pytest.mark.parametrize("space", [None, SPACE])
def test_speech_is_found_at_its_time_and_named_as_the_match(out, space):
    film("v/talk.mp4", "white " * 30)
    speech = (
        Speech(2, 4, "Welcome to the"),
        Speech(4, 5, "quarterly budget"),
        Speech(10, 20, "one two three four five six seven eight nine aardvark"),
    )
    archive = Archive(out, create=True)
    archive.add(Model().result("v/a.mp4"), embedding_space=space)
    archive.add(replace(Model().result("v/talk.mp4"), speech=speech), embedding_space=space)
    hit = archive.search("aardvarks")[0]
    assert (hit.file, hit.matched, hit.speech) == ("v/talk.mp4", "speech", speech[2].text)
    assert 17 <= hit.time <= 19
    assert archive.search("welcome to the quarterly budget")[0].time == 2
    hit = archive.search("red")[0]
    assert (hit.file, hit.matched, hit.speech) == ("v/a.mp4", "caption", None)
    assert load(out)[1]["speech"]
