import base64
import io
import json
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cliptell.describers import loading
from cliptell.describers.protocols import Description
from cliptell.storage.features import write_features
from tests.fakes import COLOURS, FakeDescriber, caption_of, write_colours

CLIPS = {"red": "test", "green": "test", "blue": "test", "cyan": "val", "white": "train"}


class FeatureDescriber(FakeDescriber):
    """Reads one-hot colours, and is surer of those that come earlier."""

    def describe_features(self, arrays):
        numbers = [int(array[0].argmax()) for array in arrays]
        return [Description(caption_of(list(COLOURS)[n]), 1 / (n + 1)) for n in numbers]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


def annotate(rows):
    Path("refs.json").write_text(json.dumps(list(rows)))


def use(monkeypatch, describer):
    monkeypatch.setattr(loading, "load_describer", lambda *_, **__: describer)


def save_features(colours):
    rows = np.eye(len(COLOURS), dtype=np.float32)
    clips = ((colour, rows[[list(COLOURS).index(colour)] * 2]) for colour in colours)
    write_features(Path("features.safetensors"), clips, {})


@pytest.fixture(autouse=True)
def project(cliptell, monkeypatch):
    use(monkeypatch, FeatureDescriber())
    annotate(
        {"video": colour, "split": split, "captions": [caption_of(colour), f"so {colour}"]}
        for colour, split in CLIPS.items()
    )
    for colour in CLIPS:
        write_colours(Path("videos", f"{colour}.mp4"), colour)
    save_features(CLIPS)


@pytest.fixture
def evaluate(cliptell):
    return lambda flags: cliptell("evaluate", "refs.json", "--no-meteor", *flags.split())


def test_the_rows_that_it_keeps_score_the_same(cliptell, evaluate):
    status, out, err = evaluate("--videos videos --json --output rows.jsonl")
    summary = json.loads(out)
    assert (status, err) == (0, "")
    assert (summary["clips"], summary["ROUGE-L"], summary["identified"]) == (3, 100, 100)
    assert json.loads(cliptell("score", "rows.jsonl", "refs.json", "--json").out) == summary


def test_a_clip_that_fails_lowers_the_score_and_sets_the_status(evaluate):
    Path("videos/blue.mp4").write_bytes(b"not a video")
    status, out, err = evaluate("--videos videos --json --report page.html")
    summary = json.loads(out)
    assert (status, summary["clips"], summary["empty"]) == (1, 3, 1)
    assert summary["ROUGE-L"] == pytest.approx(200 / 3)
    assert "blue.mp4" in err
    assert "1 of 3 clips failed" in err
    assert "Failed clips" in Page("page.html").texts
    assert "videos/" not in Path("page.html").read_text()


def test_videos_shuffled_against_their_captions_collapse_cider(evaluate):
    right = json.loads(evaluate("--features features.safetensors --json").out)
    for name, colour in zip(["red", "green", "blue"], ["green", "blue", "red"], strict=True):
        write_colours(Path("videos", f"{name}.mp4"), colour)
    wrong = json.loads(evaluate("--videos videos --json").out)
    assert wrong["CIDEr"] == wrong["identified"] == 0 < right["CIDEr"]


def test_spans_are_captioned_one_by_one(cliptell, evaluate):
    write_colours(Path("videos/long.mp4"), "red", "blue")
    annotate(
        {"video": "long", "start": start, "end": end, "caption": caption_of(colour)}
        for start, end, colour in [(0, 1, "red"), (1, 2.5, "blue")]
    )
    summary = json.loads(evaluate("--videos videos --json --output rows.jsonl").out)
    assert (summary["clips"], summary["ROUGE-L"]) == (2, 100)
    assert json.loads(cliptell("score", "rows.jsonl", "refs.json", "--json").out) == summary


@pytest.mark.parametrize(
    ("present", "flags", "signature", "note"),
    [
        (CLIPS, "", "split:test|clips:3", ""),
        (CLIPS, "--split all", "split:train+val+test|clips:5", ""),
        (CLIPS, "--split validation", "split:val|clips:1", "--idf-from"),
        (["red", "blue", "cyan"], "", "split:test|clips:2", "scoring 2 of the 3 test clips"),
        (["cyan", "white"], "", "split:train+val|clips:2", "no test clips are present"),
    ],
)
def test_which_clips_are_scored(evaluate, present, flags, signature, note):
    save_features(present)
    status, out, err = evaluate(f"--features features.safetensors {flags}")
    assert status == 0
    assert out.splitlines()[-1].startswith(signature)
    assert note in err


def test_annotations_without_splits_are_scored_whole(evaluate):
    annotate({"video": colour, "caption": caption_of(colour)} for colour in CLIPS)
    for flags in ("", "--split test"):
        summary = json.loads(evaluate(f"--features features.safetensors --json {flags}").out)
        assert summary["clips"] == 5
        assert summary["confidence"]["ratio"] == pytest.approx(1)


def test_the_report_is_self_contained_and_shows_text_as_text(evaluate):
    markup = "<script>alert(1)</script> & <b>green</b>"
    annotate(
        [{"video": "red", "caption": caption_of("red")}, {"video": "green", "caption": markup}]
    )
    assert evaluate("--videos videos --report out/page.html").status == 0
    page = Page("out/page.html")
    order = [
        "Best clips by CIDEr",
        "A red scene.",
        "Worst clips by CIDEr",
        "A green scene.",
        markup,
    ]
    assert sorted(order, key=page.texts.index) == order
    assert not {tag for tag, _ in page.tags} & {"script", "b", "link", "a"}
    sources = [attributes["src"] for _, attributes in page.tags if "src" in attributes]
    encoded = (source.removeprefix("data:image/jpeg;base64,") for source in sources)
    frames = [np.asarray(Image.open(io.BytesIO(base64.b64decode(text)))) for text in encoded]
    assert [frame.mean(axis=(0, 1)).argmax() for frame in frames] == [0] * 4 + [1] * 4


def test_an_existing_output_is_kept_unless_told_otherwise(evaluate):
    Path("rows.csv").write_text("mine")
    flags = "--features features.safetensors --output rows.csv"
    assert (evaluate(flags).status, Path("rows.csv").read_text()) == (2, "mine")
    assert evaluate(f"{flags} --overwrite").status == 0
    assert len(Path("rows.csv").read_text().splitlines()) == 4


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("", 2, "--videos DIR or --features FILE"),
        ("--videos nowhere", 1, "nowhere: no such folder"),
        ("--features refs.json", 1, "refs.json: is truncated, damaged"),
        ("--features features.safetensors", 2, "looks at frames"),
        ("--videos videos --report page.pdf", 2, "must end in .html"),
    ],
)
def test_mistakes_get_one_line(evaluate, monkeypatch, flags, status, message):
    use(monkeypatch, FakeDescriber())
    outcome = evaluate(flags)
    assert (outcome.status, outcome.out, len(outcome.err.splitlines())) == (status, "", 1)
    assert message in outcome.err
