import pytest

from cliptell.annotations import locate_videos, read_annotations
from cliptell.errors import InputError
from tests.annotations.samples import jsonl, read, save, summary, touch

CLIPS = {f"clip{n}": (f"A dog barks {n} times.", f"Dog {n} is loud.") for n in range(8)}
PAIRS = [(f"{clip}.mp4", text) for clip, texts in CLIPS.items() for text in texts]


def test_the_same_eight_clips_in_every_form_are_one_dataset(tmp_path):
    videos = touch(tmp_path / "videos", *(f"{clip}.mp4" for clip in CLIPS))
    forms = [
        "video,caption\n" + "".join(f"{file},{text}\n" for file, text in PAIRS),
        jsonl({"file_name": file, "text": text} for file, text in PAIRS),
        jsonl({"id": clip, "captions": texts} for clip, texts in CLIPS.items()),
    ]
    datasets = [read(tmp_path, form) for form in forms]
    for clip, texts in CLIPS.items():
        save(videos, "\r\n".join(texts).encode("utf-8-sig"), f"{clip}.txt")
    datasets.append(read_annotations(videos))
    save(videos, forms[1], "metadata.jsonl")
    datasets.append(read_annotations(videos))

    located = {locate_videos(dataset, videos) for dataset in datasets}
    assert len(located) == 1
    assert {e.path: e.captions for e in located.pop()} == {
        videos / f"{clip}.mp4": texts for clip, texts in CLIPS.items()
    }


def test_a_videofolder_takes_its_splits_from_its_folders(tmp_path):
    touch(tmp_path, "train/1.mp4", "validation/1.mp4")
    save(tmp_path, "file_name,text\n1.mp4,A dog.\n", "train/metadata.csv")
    save(tmp_path, {"file_name": "1.mp4", "text": "A cat."}, "validation/metadata.jsonl")
    dataset = locate_videos(read_annotations(tmp_path), tmp_path)
    assert summary(dataset) == {"train/1": ("train", "A dog."), "validation/1": ("val", "A cat.")}
    assert [example.path.parent.name for example in dataset] == ["train", "validation"]


def test_text_files_go_with_their_own_video(tmp_path, caplog):
    touch(tmp_path, "a.mp4", "a.mov", "a.v2.mp4")
    for name in ["a.mp4.txt", "a.mov.txt", "a.v2.txt", "gone.txt", "README.txt"]:
        save(tmp_path, f"From {name}", name)
    dataset = locate_videos(read_annotations(tmp_path), tmp_path)
    assert {example.path.name: example.captions for example in dataset} == {
        "a.mp4": ("From a.mp4.txt",),
        "a.mov": ("From a.mov.txt",),
        "a.v2.mp4": ("From a.v2.txt",),
    }
    assert "1 text file (gone.txt) with no video" in caplog.text


def test_text_files_may_be_kept_apart_from_the_videos(tmp_path):
    save(tmp_path, "A dog.", "a.txt")
    assert read_annotations(tmp_path).references() == {"a": ("A dog.",)}


def test_a_folder_without_captions(tmp_path):
    with pytest.raises(InputError, match=r"has no metadata\.jsonl"):
        read_annotations(touch(tmp_path, "a.mp4"))
