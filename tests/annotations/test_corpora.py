from collections import Counter

import pytest

from cliptell.annotations import locate_videos, read_annotations, read_predictions
from tests.annotations.samples import read, save, summary, touch

FIRST, SECOND = "AAAAAAAAAAA_1_5", "zzzzzzzzzzz_2_9"
MAPPING = f"{FIRST} vid1\r\n{SECOND} vid2"


def test_msvd_corpus_rows_are_english_and_name_their_clips(tmp_path):
    text = (
        "VideoID,Start,End,WorkerID,Source,AnnotationTime,Language,Description\n"
        "AAAAAAAAAAA,1,5,9,clean,3,English,A dog.\n"
        "AAAAAAAAAAA,1,5,9,clean,3,German,Ein Hund.\n"
        "zzzzzzzzzzz,2,9,9,clean,3,English,\n"
        "zzzzzzzzzzz,2,9,9,clean,3,English,A cat.\n"
    )
    assert summary(read(tmp_path, text)) == {FIRST: ("train", "A dog."), SECOND: ("test", "A cat.")}


@pytest.mark.parametrize("files", [(FIRST, SECOND), ("vid1", "vid2")])
def test_msvd_lists_beside_the_captions_apply(tmp_path, files):
    save(tmp_path, MAPPING, "youtube_mapping.txt")
    save(tmp_path, "vid1\n", "val_list.txt")
    save(tmp_path, f"{SECOND}\n", "train_list.txt")
    dataset = read(tmp_path, "vid1\ta dog\nvid2\ta cat\n")
    assert summary(dataset) == {FIRST: ("val", "a dog"), SECOND: ("train", "a cat")}
    videos = touch(tmp_path / "a" / "b", *(f"{file}.avi" for file in files))
    assert tuple(example.path.stem for example in locate_videos(dataset, videos)) == files


def test_msvd_mapping_above_the_videos_applies(tmp_path):
    save(tmp_path, MAPPING, "msvd/youtube_mapping.txt")
    videos = touch(tmp_path / "msvd" / "clips", f"{SECOND}.avi")
    (example,) = locate_videos(read(tmp_path, "vid2\ta cat\n"), videos)
    assert example.path.stem == SECOND


def test_only_msvd_gets_msvd_splits(tmp_path):
    numbers = read(tmp_path, "".join(f"vid{n}\ta dog\n" for n in (1200, 1201, 1300, 1301)))
    assert [example.split for example in numbers] == ["train", "val", "val", "test"]
    assert {example.split for example in read(tmp_path, "vid1\ta dog\nvid2\ta cat\n")} == {None}


@pytest.mark.parametrize(
    ("file", "clips", "captions", "splits"),
    [
        ("formats/activitynet_captions.json", 18, 18, {None}),
        ("formats/coco_captions.json", 4, 161, {None}),
        ("formats/msrvtt_1k_a.csv", 11, 11, {None}),
        ("formats/msvd_label_list.json", 4, 73, {None}),
        ("formats/msvd_tab_separated.txt", 3, 100, {"val"}),
        ("formats/msvd_video_corpus.csv", 4, 139, {"val"}),
        ("formats/predictions_by_id.json", 5, 5, {None}),
        ("msrvtt/test_videodatainfo.json.gz", 2990, 59_800, {"test"}),
        ("text/vatex_validation.json.gz", 3000, 30_000, {None}),
    ],
)
def test_the_real_files_read_whole(shared, file, clips, captions, splits):
    dataset = read_annotations(shared / "data" / file)
    assert len(dataset) == clips
    assert sum(len(example.captions) for example in dataset) == captions
    assert {example.split for example in dataset} == splits


def test_real_predictions_meet_their_references(shared):
    references = read_annotations(shared / "data/metrics/vatex_human.references.json")
    predictions = read_predictions(shared / "data/metrics/vatex_human.predictions.json", references)
    assert predictions.keys() == references.references().keys()


def test_real_msvd_has_the_standard_split_with_or_without_its_lists(shared, tmp_path):
    captions = shared / "data/msvd/AllVideoDescriptions.txt.gz"
    dataset = read_annotations(captions)
    assert Counter(e.split for e in dataset) == {"train": 1200, "val": 100, "test": 670}
    assert sum(len(example.captions) for example in dataset) == 80_827
    assert len(locate_videos(dataset, shared / "data/msvd/clips")) == 71
    alone = read(tmp_path, "".join(f"{example.id} a clip\n" for example in dataset))
    assert [example.split for example in alone] == [example.split for example in dataset]


def test_the_times_of_flat_msr_vtt_rows_are_not_spans(tmp_path):
    text = (
        '[{"video_id": "video1", "caption": "A dog.", "category": 9, "url": "https://example.org",'
        ' "start time": 137.7, "end time": 149.4}]'
    )
    assert read(tmp_path, text).references() == {"video1": ("A dog.",)}
