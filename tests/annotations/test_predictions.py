import pytest

from cliptell.annotations import read_predictions
from cliptell.errors import InputError
from cliptell.evaluation.predictions import load_predictions
from cliptell.results import Result, Segment
from cliptell.rows.layouts import render
from cliptell.rows.row import Row
from cliptell.timeline import blank_caption
from tests.annotations.samples import jsonl, read, save

TIMELINE = (
    Segment(0, 6, blank_caption("black"), None),
    Segment(6, 7.5, "A door opens.", 0.5),
    Segment(7.5, 11, "A man walks in.", None),
    Segment(11, 12, blank_caption("white"), None),
)
RESULTS = [
    Result("-a.mp4", 4.0, "=A dog runs.", (Segment(0, 4, "=A dog runs.", 0.6),), "d2"),
    Result.failed("clips/broken.mp4", "d2", "clips/broken.mp4: no video stream"),
    Result("clips/long.mp4", 12.0, "A man walks in.", TIMELINE, "d2"),
    Result("clips/photo.jpg", 0.0, "A tree.", (Segment(0, 0, "A tree.", 0.4),), "d2"),
]


def written(format):
    return "".join(render(map(Row.of, RESULTS), format))


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_results_train_as_they_are(tmp_path, caplog, format):
    assert [(e.video, e.span, *e.captions) for e in read(tmp_path, written(format))] == [
        ("-a", None, "=A dog runs."),
        ("long", (6, 7.5), "A door opens."),
        ("long", (7.5, 11), "A man walks in."),
        ("photo", None, "A tree."),
    ]
    assert "1 failed file (clips/broken.mp4), skipped" in caplog.text


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_results_are_predictions_by_stem(tmp_path, format):
    assert read_predictions(save(tmp_path, written(format))) == {
        "-a": "=A dog runs.",
        "broken": "",
        "long": "A man walks in.",
        "photo": "A tree.",
    }


def test_results_are_read_as_an_archive_reads_them(tmp_path):
    header, *lines = written("csv").splitlines()
    cells = ('"' + line.replace('"', '""') + '"' for line in lines)  # as Excel may save them
    path = save(tmp_path, "\n".join([header, *cells, "Total,,4"]) + "\n", "r.csv")
    assert read_predictions(path)["long"] == "A man walks in."
    references = read(tmp_path, "video,caption\nphoto,A fir.\n")
    assert load_predictions(path, references).confidences == {"photo": 0.4}


def test_an_evaluated_span_keeps_its_id(tmp_path):
    rows = [result.to_row() | {"span": [1, 2.5]} for result in RESULTS[:2]]
    predictions = read_predictions(save(tmp_path, jsonl(rows)))
    assert predictions == {"-a@1-2.5": "=A dog runs.", "broken@1-2.5": ""}


@pytest.mark.parametrize(
    "content",
    [
        [{"image_id": 1, "caption": ""}, {"image_id": 2, "caption": "a ||| b\u2028c"}],
        {"1": None, "2": "a ||| b\nc"},
        {"1": [{"image_id": "1", "caption": " "}], "2": [{"caption": "a ||| b c", "score": -1}]},
        "id,caption,prediction\n1,Truth,\n2,Truth,a ||| b c\n",
        "1\t\n2\ta ||| b c\n",
    ],
)
def test_an_empty_prediction_keeps_its_place(tmp_path, content):
    assert read_predictions(save(tmp_path, content)) == {"1": "", "2": "a ||| b c"}


def test_several_captions_for_a_clip_are_not_a_prediction(tmp_path):
    with pytest.raises(InputError, match="has 2 captions for a"):
        read_predictions(save(tmp_path, {"a": ["One.", "Two."]}))


@pytest.mark.parametrize("name", ["42", "clips/dog.mp4"])
def test_coco_references_are_met_by_number_or_by_file(tmp_path, name):
    images = [{"id": 42, "file_name": "dog.mp4"}]
    coco = read(tmp_path, {"images": images, "annotations": [{"image_id": 42, "caption": "Hi"}]})
    assert read_predictions(save(tmp_path, {name: "A dog."}), coco) == {"dog": "A dog."}


@pytest.mark.parametrize(
    ("references", "predictions", "ids"),
    [
        (["cats/1.mp4", "dogs/1.mp4"], ["all/dogs/1.mp4"], ["dogs/1"]),
        (["dogs/1.mp4"], ["all/cats/1.mp4", "all/dogs/1.mp4"], ["cats/1", "1"]),
        (["1.mp4", "dogs/1.mp4"], ["all/1.mp4", "all/dogs/1.mp4"], ["1", "dogs/1"]),
        (["1"], ["cats/1.mp4", "dogs/1.mp4"], ["cats/1", "dogs/1"]),
        (["cats/1.mp4", "dogs/1.mp4"], ["1.mp4"], ["1"]),
        (["dogs/1.mp4"], ["1.mp4", "dogs/1.mp4"], ["./1.mp4", "1"]),
        (["a.mp4", "a.mov"], ["all/a.mov"], ["a.mov"]),
    ],
)
def test_namesakes_are_told_apart(tmp_path, references, predictions, ids):
    dataset = read(tmp_path, dict.fromkeys(references, "Hi"))
    path = save(tmp_path, {name: name for name in predictions})
    assert read_predictions(path, dataset) == dict(zip(ids, predictions, strict=True))


def test_a_video_is_scored_rather_than_its_thumbnail(tmp_path):
    references = read(tmp_path, "video,caption\na,A dog.\n")
    path = save(tmp_path, '{"a.jpg": "A still.", "a.mp4": "A dog runs."}', "predictions.json")
    assert read_predictions(path, references)["a"] == "A dog runs."


def test_two_predictions_for_one_stem_are_refused(tmp_path):
    references = read(tmp_path, "video,caption\na,A dog.\nb,A cat.\n")
    path = save(tmp_path, '{"a.mov": "x", "a.mp4": "y", "b.mp4": "z"}', "predictions.json")
    with pytest.raises(InputError, match=r"\(a.mov, a.mp4\) whose names fit the same references"):
        load_predictions(path, references)


def test_the_captions_of_two_videos_with_one_path_do_not_merge(tmp_path, caplog):
    row = RESULTS[3].to_row()
    rows = [row | {"fingerprint": "v1"}, row | {"fingerprint": "v2", "caption": "A zebra."}]
    assert read(tmp_path, jsonl(rows)).references() == {"photo": ("A zebra.",)}
    assert "several videos have had 1 path (clips/photo.jpg)" in caplog.text
