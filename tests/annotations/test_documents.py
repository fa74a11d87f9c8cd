import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cliptell.errors import InputError
from tests.annotations.samples import EXPECTED, ROWS, jsonl, read, summary

GROUPED = [{"id": k, "split": v[0], "captions": v[1:]} for k, v in EXPECTED.items()]

WITH_SPLITS = {
    "JSONL": jsonl(ROWS),
    "JSONL of lists": jsonl(GROUPED),
    "JSONL, UTF-16 and CRLF": jsonl(ROWS).replace("\n", "\r\n\r\n").encode("utf-16"),
    "JSONL, indented": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "JSONL, fenced": f"```json\n{jsonl(ROWS)}```\n",
    "trailing commas": json.dumps(ROWS).replace("}", ",}").replace("]", ",\n]"),
    "key case": jsonl({key.upper(): value for key, value in row.items()} for row in ROWS),
    "list": ROWS,
    "wrapped": {"name": "mine", "version": 2, "data": ROWS},
    "wrapped in any key": {"count": 3, "clips": GROUPED},
    "by split": {row["split"]: [{"id": row["id"], "text": row["captions"]}] for row in GROUPED},
    "by id": {k: {"split": v[0], "captions": v[1:]} for k, v in EXPECTED.items()},
    "by column": {key: [row[key] for row in ROWS] for key in ROWS[0]},
    "pandas columns": {key: {n: row[key] for n, row in enumerate(ROWS)} for key in ROWS[0]},
    "pandas index": dict(enumerate(ROWS)),
    "pandas split": {"columns": [*ROWS[0]], "data": [[*row.values()] for row in ROWS]},
    "captions as objects": [
        {**row, "captions": [{"id": 1, "text": text} for text in row["captions"]]}
        for row in GROUPED
    ],
    "MSR-VTT": {
        "videos": [
            {"id": 0, "video_id": k, "split": v[0], "start time": 9, "end time": 20}
            for k, v in EXPECTED.items()
        ],
        "sentences": [{"video_id": r["video"][:-4], "caption": r["caption"]} for r in ROWS],
    },
}
WITHOUT_SPLITS = {
    "map": {k: v[1:] for k, v in EXPECTED.items()},
    "map a line": jsonl({row["video"]: row["caption"]} for row in ROWS),
    "pairs": [[row["video"], row["caption"]] for row in ROWS],
    "VATEX": [{"videoID": k, "enCap": v[1:], "chCap": ["你好"]} for k, v in EXPECTED.items()],
    "COCO": {
        "images": [{"id": int(k[:3], 36), "file_name": f"{k}.mp4"} for k in EXPECTED],
        "annotations": [
            {"id": n, "image_id": int(row["video"][:3], 36), "caption": row["caption"]}
            for n, row in enumerate(ROWS)
        ],
    },
}


@pytest.mark.parametrize("form", WITH_SPLITS)
def test_json_with_splits(tmp_path, form):
    assert summary(read(tmp_path, WITH_SPLITS[form])) == EXPECTED


@pytest.mark.parametrize("form", WITHOUT_SPLITS)
def test_json_without_splits(tmp_path, form):
    assert read(tmp_path, WITHOUT_SPLITS[form]).references() == {
        video: row[1:] for video, row in EXPECTED.items()
    }


def test_a_single_row_is_not_a_map_of_ids(tmp_path):
    dataset = read(tmp_path, {"video": "a.v2.mp4", "caption": "One\u2028line."})
    assert dataset.references() == {"a.v2": ("One line.",)}


def test_each_timed_sentence_is_a_clip(tmp_path, caplog):
    video = {"timestamps": [[0, 2.5], [9, 4], [2, 8]], "sentences": [" One.", "Bad.", "Two."]}
    dataset = read(tmp_path, {"v_a": {"duration": 9, **video}})
    assert [(e.id, e.video, e.span, e.captions) for e in dataset] == [
        ("v_a@0-2.5", "v_a", (0, 2.5), ("One.",)),
        ("v_a@2-8", "v_a", (2, 8), ("Two.",)),
    ]
    assert "skipped 1 span (v_a)" in caplog.text


def test_events_inside_a_video_are_clips(tmp_path):
    events = [{"id": 0, "segment": [1, 3], "sentence": "Stir."}]
    dataset = read(tmp_path, {"database": {"a": {"subset": "validation", "annotations": events}}})
    assert summary(dataset) == {"a@1-3": ("val", "Stir.")}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            jsonl([ROWS[0], {"video": "b", "blurb": "Hi"}]),
            "line 2: no column for the caption.*text",
        ),
        (jsonl([{"video": "b", "blurb": "Hi"}]), "line 1: no column for the caption.*'blurb'"),
        ([{"film": "b", "caption": "Hi"}], "item 1: no column for the video"),
        (jsonl(ROWS)[:-9], r"line 4, column \d+: is not valid JSON"),
        ('{"a": "One.", "a": "Two."}', "line 1: the key 'a' appears twice"),
        ([{"video": "a", "caption": {"fr": "Salut"}}], "item 1: the caption should be text"),
        ([{"video": ["a"], "caption": "Hi"}], "item 1: the video should be a name"),
        ({"a": {"timestamps": [[0, 1]], "sentences": []}}, "'a': needs one"),
        (["Only a caption."], "item 1: expected an object"),
        ([], "holds no captions"),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, content, message):
    with pytest.raises(InputError, match=f"captions: {message}"):
        read(tmp_path, content)


WORDS = """video id caption sentences videos images annotations timestamps start end split train
data columns file model error segments span duration cliptell_annotations 0 a"""
KEYS = st.sampled_from(WORDS.split())
VALUES = st.recursive(
    st.sampled_from([None, True, 0, 1, 2.5, float("nan"), 10**30, "", "a", "val", "['"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=6),
    max_leaves=20,
)


@settings(max_examples=200)
@given(VALUES)
def test_any_json_reads_or_is_refused_in_words(tmp_path_factory, value):
    try:
        dataset = read(tmp_path_factory.getbasetemp(), json.dumps(value))
    except InputError as error:
        assert error.cause
    else:
        assert len(dataset.references()) == len(dataset) > 0
