import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageDraw

from cliptell.archive.archive import Archive
from cliptell.archive.search import embeddings
from cliptell.archive.search.encoder import hubness, query_prior, shifted
from cliptell.config import EncoderConfig
from cliptell.describers import frames
from cliptell.errors import CliptellError
from cliptell.onnx import text, vision
from cliptell.results import Result, Segment, Speech
from cliptell.vectors import unit
from tests.archive.pretend import SPACE, Model, caption, edit, film, load
from tests.fakes import COLOURS, FakeDescriber, FakeTextEncoder, write_colours


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("colours")
    write_colours(folder / "v/a.mp4", "green")
    write_colours(folder / "v/b.mp4", "red", "red", "red", "cyan", seconds=2)
    write_colours(folder / "v/c.mp4", "yellow")
    (folder / "v/broken.mp4").touch()
    return folder


@pytest.fixture
def search(cliptell, folder, monkeypatch):
    """Searches three videos, which are captioned once for all tests."""
    monkeypatch.setattr(text, "load_text_encoder", lambda name, revision: FakeTextEncoder())
    monkeypatch.chdir(folder)
    if not Path("kept.jsonl").exists():
        cliptell("caption", "v", "-o", "kept.jsonl", "--keep-embeddings")
        cliptell("caption", "v", "-o", "bare.csv", "--no-keep-embeddings")
    return lambda *arguments: cliptell("search", *arguments)


def test_pictures_find_what_the_caption_left_out(search):
    assert search("cyan", "kept.jsonl", "-n", 1) == (0, "v/b.mp4  00:00:07.000  A red scene.\n", "")
    first, *rest = json.loads(search("yellow", "kept.jsonl", "--json").out)
    assert (first["file"], first["start"], first["end"]) == ("v/c.mp4", 0, 1)
    assert [first["score"] > moment["score"] for moment in rest] == [True, True]
    for name, expected in (("c.mp4", ["v/c.mp4"]), ("IMG_4821", [])):
        assert [hit.file for hit in Archive("kept.jsonl").search(name)] == expected


def test_captions_alone_are_searched_with_a_hint(search):
    status, out, err = search("Yellow!", "bare.csv")
    assert (status, out) == (0, "v/c.mp4  00:00:00.000  A yellow scene.\n")
    assert "--keep-embeddings" in err
    status, out, err = search("cyan", "bare.csv")
    assert (status, out) == (0, "")
    assert "Nothing fits" in err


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


def test_only_the_bundled_encoders_queries_are_shifted_and_not_far():
    query = unit(np.random.default_rng(0).normal(size=768))
    assert np.array_equal(shifted(query, query_prior("another/encoder", 768)), query)
    moved = shifted(query, query_prior("google/siglip-base-patch16-224", 768))
    assert 0.01 < np.linalg.norm(moved - query) < 0.5


def test_paths_open_from_any_folder(search, monkeypatch, folder):
    monkeypatch.chdir("v")
    for results in ("../kept.jsonl", "../bare.csv"):
        hit = json.loads(search("green", results, "--json").out)[0]
        assert (hit["file"], hit["path"]) == ("v/a.mp4", str(folder / "v/a.mp4"))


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
    monkeypatch.setattr(embeddings, "SHORTLIST", 2)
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


def test_a_picture_that_suits_every_query_is_marked_down():
    prior = query_prior("google/siglip-base-patch16-224", 768)
    odd = np.random.default_rng(0).normal(size=768)
    means = unit(np.array([prior["mean"], odd], np.float32))
    hub, other = hubness(means, prior["mean"], prior["axes"])
    assert hub > 0.3 > abs(other)


def test_what_a_picture_shows_is_excluded_though_no_caption_says_it(search):
    archive = Archive("kept.jsonl")
    assert "v/b.mp4" in [hit.file for hit in archive.search("yellow")]
    for query in ("yellow -cyan", "yellow but not cyan"):
        assert [hit.file for hit in archive.search(query, weak=True)] == ["v/c.mp4", "v/a.mp4"]


def test_a_hit_or_a_picture_is_a_query(search, cliptell, monkeypatch):
    def embed(clips):
        return [description.embeddings for description in FakeDescriber().describe(clips)]

    monkeypatch.setattr(frames, "load_frame_encoder", lambda *_: SimpleNamespace(embed=embed))
    write_colours(Path("d.mp4"), "green", seconds=2)
    cliptell("caption", "d.mp4", "-o", "more.jsonl")
    Image.new("RGB", (40, 30), COLOURS["green"]).save("green.png")
    archive = Archive("kept.jsonl", "more.jsonl")
    hits = archive.search(like="green.png")
    assert ({hit.file for hit in hits}, hits.weak) == ({"v/a.mp4", "d.mp4"}, 2)
    one, other = hits
    assert [(hit.id, hit.matched) for hit in archive.search(like=one)] == [(other.id, "picture")]
    assert search("--like", one.id, "kept.jsonl", "more.jsonl").out.split()[0] == other.file
    for like, results, words in [
        ("green.png", "bare.csv", "--keep-embeddings"),
        ("v/broken.mp4", "kept.jsonl", "broken.mp4"),
        ("0" * 16 + "-0", "kept.jsonl", "no moment"),
    ]:
        status, out, err = search("--like", like, results)
        assert status and not out and words in err


def test_one_added_video_does_not_silence_the_hint(out):
    caption(out, "v/a.mp4", "v/b.mp4", keep_embeddings=False)
    archive = Archive(out)
    archive.add(Model().result("v/c.mp4"), embedding_space=SPACE)
    assert archive.without_pictures == [out.resolve()]
    caption(out, keep_embeddings=True)
    assert archive.without_pictures == []


@pytest.mark.hub
def test_siglip_tells_what_is_there_from_what_is_not():
    colours = {"red": (230, 0, 0), "blue": (0, 0, 230), "green": (0, 170, 0)}
    archive, space = Archive("r.jsonl", create=True), EncoderConfig().source
    encoder = vision.load_frame_encoder(*space, size=224)
    for number, colour in enumerate(colours.values()):
        image = Image.new("RGB", (224, 224), "white")
        ImageDraw.Draw(image).circle((112, 112), 70, colour)
        image.save(file := f"{number}.png")
        segment = Segment(0, 1, "A shape.", None, (0,), (), encoder.embed_frames(np.array([image])))
        archive.add(Result(file, 1, "A shape.", (segment,), "d2"), embedding_space=space)
    assert archive.search("a blue circle")[0].file == "1.png"
    nothing = archive.search("a giraffe in a kitchen")
    assert (nothing, nothing.weak) == ([], 3)
    for query in ("a circle that is not red", "a circle -red"):
        assert sorted(hit.file for hit in archive.search(query)) == ["1.png", "2.png"]
    assert archive.search(like="2.png")[0].file == "2.png"
    words = "grass", "duck", "giraffe", "cello"
    assert list(filter(archive._encoder(space).is_rare, words)) == ["giraffe", "cello"]
