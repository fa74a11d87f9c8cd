import csv
import json
import re
import shutil

import h5py
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from cliptell import Captioner
from cliptell.onnx.decoder import OnnxRuntime
from cliptell.storage.model_folder import load_bundle
from cliptell.training.journal import Journal, read_log
from cliptell.video.reader import read_clip
from tests import tiny
from tests.clips import scene, write_video
from tests.tiny import CAPTIONS, cliptell, no_curves, own_cache  # noqa: F401

DRAW = Journal.draw


def train(annotations, out, *more, preset="vadd", videos=None, changes=(), status=0):
    where = [] if "--features" in more else ["--videos", videos or tiny.videos()]
    settings = ["--preset", preset, *tiny.flags(dict(changes))]
    return cliptell("train", annotations, *where, "--out", out, *settings, *more, status=status)


def describe(model, *clips, **options):
    with Captioner.from_pretrained(model, **options) as captioner:
        sampling = captioner.describer.sampling
        videos = [tiny.videos() / f"clip{number}.mp4" for number in clips]
        return captioner.describer.describe([read_clip(video, sampling) for video in videos])


def forecast(model, features):
    """The word that its forecaster expects most."""
    bundle = load_bundle(model)
    (logits,) = OnnxRuntime(bundle).forecast(features[None])
    return bundle.vocabulary.decode(
        [np.where(bundle.vocabulary.content, logits, -np.inf).argmax()]
    )[0]


@pytest.fixture
def own(tmp_path):
    return tiny.annotate(tmp_path / "own.jsonl")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_the_same_clips_as_csv_jsonl_and_txt_train_the_same_model(tmp_path):
    captions = [[text, f"now {text}"] for text in CAPTIONS]
    tiny.annotate(tmp_path / "own.jsonl", captions)
    with (tmp_path / "own.csv").open("w", newline="", encoding="utf-8-sig") as stream:
        rows = [(f"clip{n}.mp4", text) for n, each in enumerate(captions) for text in each]
        csv.writer(stream).writerows([("video", "caption"), *rows])
    beside = shutil.copytree(tiny.videos(), tmp_path / "beside")
    for number, each in enumerate(captions):
        (beside / f"clip{number}.txt").write_text("\n".join(each))

    for name in ("own.jsonl", "own.csv"):
        done = train(tmp_path / name, tmp_path / "models" / name)
        assert "holding out 1 of 8 videos" in done.err and "On 1 held-out clip:" in done.out
    cliptell("train", beside, "--out", tmp_path / "models/txt", "--preset", "vadd", *tiny.flags())
    digests = [load_bundle(model).digest for model in (tmp_path / "models").iterdir()]
    assert digests == digests[:1] * 3


def test_the_log_is_readable_as_jsonl_by_tensorboard_and_as_a_picture(own, out, monkeypatch):
    monkeypatch.setattr(Journal, "draw", DRAW)
    train(own, out, changes={"scst.epochs": 1})
    records = [json.loads(line) for line in (out / "run/log.jsonl").read_text().splitlines()]
    events = EventAccumulator(str(out / "run")).Reload()
    for stage, name in (("cross-entropy", "loss"), ("self-critical", "CIDEr")):
        logged = [(r["step"], r[name]) for r in records if r["stage"] == stage and name in r]
        shown = [(e.step, pytest.approx(e.value)) for e in events.Scalars(f"{stage}/{name}")]
        assert logged == shown != []
    assert Image.open(out / "run/curves.png").width > 1000
    assert "7 clips with 7 captions" in (out / "README.md").read_text(encoding="utf-8")


def test_the_forecaster_learns_each_clips_words():
    model = tiny.trained("vadd")
    for said, caption in zip(describe(model, *range(7)), CAPTIONS, strict=False):
        assert forecast(model, said.embeddings) in caption.split()


@pytest.mark.parametrize("name", ["d2", "vadd"])
def test_fine_tuning_learns_a_new_word(tmp_path, out, name):
    parent = tiny.trained(name)
    assert [said.text for said in describe(parent, 0, 3)] == [
        "A man rides a bike.",
        "A baby laughs.",
    ]
    captions = ["a man rides a quokka", *CAPTIONS[1:]]
    own = tiny.annotate(tmp_path / "new.jsonl", captions, ["train"] * 7 + ["val"])
    where = [own, "--videos", tiny.videos(), "--out", out]
    rate = ["--set", "train.learning_rate=0.02", "--set", "data.feature_dropout=0"]
    done = cliptell("train", *where, "--from", parent, "--epochs", 2, *rate)

    assert re.search(r"before: +CIDEr +\d.*\n +after: +CIDEr +\d", done.out)
    assert "Learned: quokka" in done.out and "of its word choices have changed" in done.out
    assert [said.text for said in describe(out, 0, 3)] == [
        "A man rides a quokka.",
        "A baby laughs.",
    ]
    old, new = (load_bundle(model).vocabulary.tokens for model in (parent, out))
    assert len(new) > len(old) and new[: len(old)] == old


def test_the_spans_of_one_video_are_enough_to_fine_tune_on(tmp_path, out):
    rows = [
        {"video": "clip0.mp4", "start": n, "end": n + 1, "caption": CAPTIONS[n]} for n in (0, 1)
    ]
    (own := tmp_path / "own.jsonl").write_text("\n".join(map(json.dumps, rows)))
    where = [own, "--videos", tiny.videos(), "--out", out, "--from", tiny.trained("vadd")]
    done = cliptell("train", *where, "--set", "train.max_steps=1")
    assert "a part of it is held out" in done.err and "On 1 held-out clip:" in done.out


def test_fine_tuning_cannot_change_the_network(own, out):
    where = [own, "--videos", tiny.videos(), "--out", out, "--from", tiny.trained("vadd")]
    assert "vadd.hidden" in cliptell("train", *where, "--set", "vadd.hidden=8", status=2).error
    assert "not both" in cliptell("train", *where, "--preset", "d2", status=2).error
    assert not out.exists()


@pytest.mark.parametrize("kind", ["SiglipModel", "ViTForImageClassification"])
def test_end_to_end_training_changes_the_vit_and_its_folder_stands_alone(own, tmp_path, kind):
    original = shutil.copytree(tiny.encoder(kind), tmp_path / "original")
    changes = {"encoder.name": str(original), "encoder.size": 48, "train.accumulation": 2}
    changes |= {"train.max_steps": 2, "scst.epochs": 1, "d2.syntax_aware": kind == "SiglipModel"}
    train(own, tmp_path / "first", preset="d2-paper", changes=changes)
    assert [record["step"] for record in read_log(tmp_path / "first/run")][-1] == 4

    def change(name):
        (before,) = [t for k, t in load_file(original / "model.safetensors").items() if name in k]
        after = load_file(tmp_path / "first/encoder/model.safetensors")
        return np.abs(next(t for key, t in after.items() if name in key) - before).max()

    # Adam's steps are about the rate, of which the encoder has a tenth.
    patches = "patch_embedding.weight" if kind == "SiglipModel" else "projection.weight"
    assert 0.0005 < change(patches) < 0.0025
    shutil.rmtree(original)
    model = (tmp_path / "first").rename(tmp_path / "moved")
    (fast,), (exact,) = (describe(model, 0, runtime=runtime) for runtime in ("onnx", "torch"))
    assert fast.text and exact.text
    np.testing.assert_allclose(fast.embeddings, exact.embeddings, atol=0.2)

    if kind == "SiglipModel":
        for end_to_end in (False, True):
            child = tmp_path / f"child-{end_to_end}"
            where = [own, "--videos", tiny.videos(), "--out", child, "--from", model, "--epochs", 1]
            more = ["--set", "train.max_steps=1", "--set", f"train.end_to_end={end_to_end}"]
            cliptell("train", *where, *more)
            assert describe(child, 0, runtime="torch")[0].text
            tuned = [(f / "encoder/model.safetensors").read_bytes() for f in (model, child)]
            assert (tuned[0] != tuned[1]) == end_to_end


def test_the_last_blocks_train_from_cached_activations(own, out, monkeypatch):
    changes = {"train.end_to_end": True, "train.encoder_blocks": 1}
    train(own, out, changes=changes)
    monkeypatch.delattr("cliptell.models.backbones.FirstBlocks")
    assert "resuming" in train(own, out, "--resume", "--epochs=2", changes=changes).err

    before = load_file(f"{tiny.encoder()}/model.safetensors")
    after = load_file(out / "encoder/model.safetensors")
    after = {f"vision_model.{key.removeprefix('vision_model.')}": t for key, t in after.items()}
    changed = {key for key, tensor in after.items() if (tensor != before[key]).any()}
    parts = {re.match(r"vision_model\.(encoder\.layers\.\d|\w+)", key)[1] for key in changed}
    assert parts == {"encoder.layers.1", "post_layernorm", "head"}
    assert not any(
        "layers.0.self_attn" in key and "backbone" in key
        for key in load_file(out / "run/checkpoint.safetensors")
    )
    assert describe(out, 0)[0].text
    assert str(tiny.home("")) not in (out / "README.md").read_text()


@pytest.mark.parametrize("family", ["VideoMAE", "Timesformer", "Vivit"])
def test_vadd_paper_trains_and_captions_with_a_motion_model(tmp_path, out, family):
    own = tiny.annotate(tmp_path / "own.jsonl", [[text] * 2 for text in CAPTIONS[:3]])
    networks = {"encoder.name": tiny.resnet(), "encoder.motion.name": tiny.motion(family)}
    train(own, out, preset="vadd-paper", changes=networks)
    (said,) = describe(out, 0)
    assert said.text and said.embeddings.shape == (4, 12 + 16)


def test_imported_npy_hdf5_and_safetensors_features_train_the_same_model(own, tmp_path):
    features = {clip: np.float32(rows[:, :20]) for clip, rows in tiny.clip_features(7).items()}
    save_file(features, tmp_path / "safetensors")
    (tmp_path / "npy").mkdir()
    with h5py.File(tmp_path / "hdf5", "w") as file:
        for clip, rows in features.items():
            file[clip] = rows
            np.save(tmp_path / "npy" / clip, rows)
    digests = set()
    for name in ("safetensors", "npy", "hdf5"):
        done = train(own, model := tmp_path / f"from-{name}", "--features", tmp_path / name)
        assert "imported features only" in done.err and "skipped 1 annotated" in done.err
        digests.add(load_bundle(model).digest)
    assert len(digests) == 1 and "cliptell evaluate" in done.out

    evaluate = ["evaluate", own, "--model", model, "--features", tmp_path / "npy", "--json"]
    assert json.loads(cliptell(*evaluate, "--no-meteor").out)["clips"] == 7
    refusal = cliptell("caption", tiny.videos() / "clip0.mp4", "--model", model, status=2)
    assert "cannot read video" in refusal.error


def test_imported_features_need_no_motion_model(own, out, tmp_path):
    changes = {"encoder.motion.name": str(tmp_path), "text.min_count": 1}
    train(own, out, "--features", tiny.dataset()[1], preset="vadd-paper", changes=changes)
    encoder = load_bundle(out).config.encoder
    assert (encoder.name, encoder.motion) == ("", None)


def test_test_clips_and_held_out_folders_are_never_learned(tmp_path, out):
    own = tiny.annotate(tmp_path / "own.jsonl", splits=["test", "val", *["train"] * 6])
    rows = {"clip0": "bike", "clip1": "onion", "clip2": "snow", "elsewhere": "a yak drinks milk"}
    (text := tmp_path / "text.json").write_text(json.dumps({k: [v] for k, v in rows.items()}))
    (tmp_path / "check").mkdir()
    shutil.copy(tiny.videos() / "clip2.mp4", tmp_path / "check")
    done = train(own, out, "--text", text, "--hold-out", tmp_path / "check")
    assert "5 clips and 1 without video" in done.err
    tokens = set(load_bundle(out).vocabulary.tokens)
    assert "yak" in tokens and not tokens & {"bike", "onion", "snow"}


@pytest.mark.parametrize("preset", ["d2", "vadd"])
@pytest.mark.parametrize(
    "captions",
    [
        CAPTIONS[:2],
        ["a", "it is"],
        ["一个男人在切洋葱。", "Кошка пьёт молоко", "?!", ["🐈", "cat"]],
    ],
    ids=["two-clips", "nothing-to-name", "other-scripts"],
)
def test_tiny_datasets_train(tmp_path, out, preset, captions):
    own = tiny.annotate(tmp_path / "own.jsonl", captions)
    train(own, out, preset=preset, changes={"hint_width": 8, "scst.epochs": 1})
    (said,) = describe(out, 0, runtime="torch")
    assert said.text and 0 <= said.confidence <= 1


@pytest.mark.parametrize(
    ("captions", "changes", "cause"),
    [
        (CAPTIONS[:1], {}, "needs at least one of each"),
        (["...", "?!", "-"], {}, "none of its captions has a word"),
        (["one", "two", "three"], {"text.min_count": 2}, "no word is used 2 times"),
    ],
)
def test_a_dataset_with_nothing_to_learn_gets_one_line(tmp_path, out, captions, changes, cause):
    own = tiny.annotate(tmp_path / "own.jsonl", captions)
    error = train(own, out, changes=changes, status=1).error
    assert "own.jsonl" in error and cause in error
    train(tiny.annotate(own), out)  # the failure leaves nothing in the way


@pytest.mark.parametrize("end_to_end", [False, True])
def test_bad_and_absent_videos_are_skipped_and_one_frame_is_enough(own, tmp_path, out, end_to_end):
    videos = tmp_path / "videos"
    write_video(videos / "clip0.mp4", scene(0, 1))
    Image.fromarray(scene(1, 1)[0]).save(videos / "clip1.png")
    shutil.copy(tiny.videos() / "clip2.mp4", videos)
    (videos / "clip3.mp4").write_text("not a video")
    done = train(own, out, videos=videos, changes={"train.end_to_end": end_to_end})
    assert re.search(r"warning: skipped .*clip3\.mp4", done.err) and "found 4 of 8" in done.err
    assert "training on 2 clips, validating on 1" in done.err


def test_more_epochs_carry_on_a_finished_run(own, out):
    tuning = {"language.epochs": 3}
    train(own, out, "--epochs", 1, preset="d2", changes=tuning)
    first = load_bundle(out).digest
    assert "--resume" in train(own, out, "--epochs", 2, preset="d2", changes=tuning, status=2).error
    assert load_bundle(out).digest == first
    done = train(own, out, "--epochs", 2, "--resume", preset="d2", changes=tuning)
    assert "resuming from step 2" in done.err and "GPT-2" not in done.err
    assert [r["epoch"] for r in read_log(out / "run") if "CIDEr" in r] == [1, 2]

    tiny.annotate(own, CAPTIONS[::-1])
    assert "captions have changed" in train(own, out, "--resume", preset="d2", status=2).error


def test_out_never_overwrites_what_is_there(own, tmp_path, out):
    before = own.read_bytes()
    assert "own.jsonl: cannot be written" in train(own, own, status=1).error
    for more in ([], ["--resume"]):
        assert "is not empty" in train(own, tmp_path, *more, status=2).error
    assert own.read_bytes() == before and list(tmp_path.iterdir()) == [own]
    out.mkdir()
    (out / ".DS_Store").touch()
    train(own, out)


def test_the_last_line_names_the_new_model_and_not_a_bundled_one(own, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "--model ./d2 " in train(own, "d2").out
    assert load_bundle(tmp_path / "d2").config.architecture == "vadd"


def test_set_overrides_the_file_which_overrides_the_preset(own, tmp_path, out):
    (config := tmp_path / "mine.toml").write_text("[vadd]\nhidden = 4\nvisual_aware = false\n")
    train(own, out, "--config", config)
    vadd = load_bundle(out).config.vadd
    assert (vadd.hidden, vadd.visual_aware) == (tiny.SMALL["vadd.hidden"], False)


def test_wrong_usage_gets_one_line_before_any_work(own, tmp_path, out):
    (config := tmp_path / "mine.toml").write_text("[train]\nepoch = 4\n")
    assert (
        "mine.toml: unknown key train.epoch" in train(own, out, "--config", config, status=2).error
    )
    assert "unknown key d2.wdith" in train(own, out, "--set", "d2.wdith=8", status=2).error
    assert "unknown preset" in train(own, out, preset="d3", status=2).error
    assert "unknown device" in train(own, out, "--device", "tpu", status=2).error
    assert "--videos" in cliptell("train", own, "--out", out, status=2).error
    assert not out.exists()
