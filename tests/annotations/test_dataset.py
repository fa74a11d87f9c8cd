import pytest

from cliptell.annotations import Dataset, Example, locate_videos, read_annotations, with_splits
from cliptell.errors import InputError, UsageError
from tests.annotations.samples import CLEAN, read, summary, touch


def clips(count, split=None, spans=(None,)):
    return tuple(
        Example(f"{split}{n}{span}", f"{split}{n}", ("Hi",), split, span)
        for n in range(count)
        for span in spans
    )


def held_out(dataset):
    return {example.video for example in dataset.split("val")}


def test_a_split_goes_by_any_of_its_names(tmp_path):
    dataset = read(tmp_path, CLEAN)
    assert [example.id for example in dataset.split("Validation")] == ["012"]
    with pytest.raises(UsageError, match="choose from train, val, test"):
        dataset.split("tset")


def test_jsonl_reads_back_the_same(tmp_path):
    videos = touch(tmp_path / "videos", "a/1.mp4", "b/1.mp4")
    text = "file,caption,split,start,end\na/1.mp4,Ünï,train,0.5,2\nb/1.mp4,Two,test,,\n"
    whole = locate_videos(read(tmp_path, text), videos)
    for dataset in (whole, whole.split("test")):
        dataset.write_jsonl(tmp_path / "saved.jsonl")
        again = read_annotations(tmp_path / "saved.jsonl")
        assert again == dataset
        assert locate_videos(again, videos) == dataset


def test_a_newer_or_damaged_saved_dataset_is_refused(tmp_path):
    with pytest.raises(InputError, match="newer cliptell"):
        read(tmp_path, {"cliptell_annotations": 2})
    with pytest.raises(InputError, match="line 1: 'id' should be text"):
        read(tmp_path, {"cliptell_annotations": 1})


def test_a_made_split_is_by_video_and_depends_only_on_the_seed():
    examples = clips(50, spans=[(0, 1), (1, 2)])
    dataset = with_splits(Dataset(examples))
    assert (len(held_out(dataset)), len(dataset.split("val"))) == (5, 10)
    assert len(dataset.split("train")) == 90
    assert held_out(with_splits(Dataset(examples[::-1]))) == held_out(dataset)
    assert held_out(with_splits(Dataset(examples), seed=1)) != held_out(dataset)


@pytest.mark.parametrize(("count", "held"), [(1, 0), (2, 1), (8, 1)])
def test_small_datasets_keep_something_to_train_on(count, held):
    assert len(held_out(with_splits(Dataset(clips(count))))) == held


def test_given_splits_are_kept():
    complete = Dataset(clips(5, "train") + clips(1, "val") + clips(2, "test"))
    assert with_splits(complete) == complete
    made = with_splits(Dataset(clips(5, "train") + clips(2, "test")))
    assert made.split("test") == complete.split("test")
    assert len(made.split("val")) == 1


def test_a_clip_in_both_train_and_test_is_counted_and_not_trained_on(tmp_path, caplog):
    dataset = read(tmp_path, "video,caption,split\na,Hi,train\nb,Ho,train\na,Hi,test\n")
    assert summary(with_splits(dataset)) == {"a": ("test", "Hi"), "b": ("train", "Ho")}
    (warning,) = caplog.messages
    assert "overlap in 1 clip (a in train and test)" in warning


def test_spans_of_one_video_in_two_splits_are_reported(tmp_path, caplog):
    text = "video,caption,split,start,end\na,Hi,train,0,1\na,Ho,val,1,2\n"
    assert len(with_splits(read(tmp_path, text)).split("train")) == 1
    assert "overlap in 1 video (a)" in caplog.text
