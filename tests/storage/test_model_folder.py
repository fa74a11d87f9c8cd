import gzip
import json
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import save, save_file

from cliptell.config import ModelConfig
from cliptell.errors import InputError
from cliptell.storage import model_folder
from cliptell.storage.model_folder import Manifest, load_bundle, write_bundle
from cliptell.text.trigrams import Trigrams
from cliptell.text.vocabulary import MARKERS, Vocabulary

VOCABULARY = Vocabulary((*MARKERS, "Ġdog", "Ġé"), (0, 0, 0, 0, 7, 9), (0, 0, 0, 0, 1.5, 2))
WEIGHTS = {"embedding.weight": np.ones((6, 2), np.float16), "output.bias": np.zeros(6, np.float16)}
TUNING = {"ln_f.bias": np.ones(3, np.float32)}
TRIGRAMS = Trigrams.of([(1, 4, 5, 2)])


@pytest.fixture
def folder(tmp_path):
    manifest = Manifest(model=ModelConfig(), feature_width=8)
    vocabulary = replace(VOCABULARY, trigrams=TRIGRAMS)
    write_bundle(tmp_path, manifest, vocabulary, WEIGHTS, TUNING, "A card")
    return tmp_path


def change(path, **values):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | values))


def test_what_is_written_is_read_back(folder):
    bundle = load_bundle(folder)
    assert (bundle.config, bundle.vocabulary) == (ModelConfig(), VOCABULARY)
    np.testing.assert_equal((dict(bundle.weights), dict(bundle.syntax_weights)), (WEIGHTS, TUNING))
    np.testing.assert_equal(bundle.vocabulary.trigrams.rows, TRIGRAMS.rows)
    assert {*bundle.manifest.files, "config.json", "README.md"} == {
        f.name for f in folder.iterdir()
    }


def test_the_digest_follows_the_weights_and_settings_but_not_the_card(folder):
    digests = [load_bundle(folder).digest]
    (folder / "README.md").write_text("Another card")
    assert load_bundle(folder).digest == digests[0]
    save_file({"ln_f.bias": np.zeros(3, np.float32)}, folder / "syntax.safetensors")
    digests.append(load_bundle(folder).digest)
    change(folder / "config.json", model={"best": {"beam": 2}})
    assert len({*digests, load_bundle(folder).digest}) == 3


def test_a_configuration_saved_by_an_editor_still_loads(folder):
    text = (folder / "config.json").read_text()
    (folder / "config.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load_bundle(folder).config == ModelConfig()


@pytest.mark.parametrize(
    "name",
    [
        "config.json",
        "vocabulary.json",
        "weights.safetensors",
        "syntax.safetensors",
        "trigrams.safetensors.gz",
    ],
)
@pytest.mark.parametrize("kept", [None, 0, -5])
def test_a_missing_empty_or_truncated_file_is_named(folder, name, kept):
    content = (folder / name).read_bytes()
    (folder / name).unlink()
    if kept is not None:
        (folder / name).write_bytes(content[:kept])
    with pytest.raises(InputError, match=f"{name}: "):
        load_bundle(folder)


@pytest.mark.parametrize(
    ("tensors", "cause"),
    [
        ({"output.bias": None}, "output.bias is missing"),
        ({"output.bias": np.zeros(5)}, r"is \(5,\), not \(6,\)"),
        ({"output.bias": np.full(6, np.nan)}, "not finite"),
        ({"extra": np.zeros(1)}, "extra does not belong"),
    ],
)
def test_weights_load_strictly(folder, tensors, cause):
    tensors = {name: t for name, t in (WEIGHTS | tensors).items() if t is not None}
    save_file(tensors, folder / "weights.safetensors")
    with pytest.raises(InputError, match=cause):
        load_bundle(folder)


@pytest.mark.parametrize(
    ("tensors", "cause"),
    [
        ({"trigrams": np.uint8([[1], [4], [6]])}, "the model's 6 tokens"),
        ({"trigrams": np.uint8([1, 4, 5])}, "does not hold trigrams"),
        ({"trigrams": np.int8([[1], [4], [-1]])}, "does not hold trigrams"),
        ({"bigrams": np.uint8([[1], [4]])}, "damaged"),
        ({"trigrams": np.ones((3, 2**19), np.uint8)}, "more than 1 MB"),
    ],
)
def test_trigrams_load_strictly(folder, monkeypatch, tensors, cause):
    monkeypatch.setattr(model_folder, "MAX_TRIGRAM_BYTES", 2**20)
    (folder / "trigrams.safetensors.gz").write_bytes(gzip.compress(save(tensors)))
    with pytest.raises(InputError, match=f"trigrams.safetensors.gz: .*{cause}"):
        load_bundle(folder)


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("config", {"format_version": 2, "unheard_of": 1}, "format 2 is newer"),
        ("config", {"format_version": None}, "not a cliptell model"),
        ("config", {"model": {"d2": {"depth": 1}}}, "unknown key model.d2.depth"),
        ("config", {"tensors": {"../weights.safetensors": {}}}, "does not list"),
        ("config", {"calibration": {"best": [1, 2]}}, "3 coefficients"),
        ("vocabulary", {"tokens": list("abcdef")}, "markers"),
        ("vocabulary", {"gpt_ids": [1]}, "differ in length"),
        ("vocabulary", {"gpt_ids": None}, "needs gpt_ids"),
        ("vocabulary", {"tokens": MARKERS, "gpt_ids": [0] * 4, "rarity": []}, "weights for 6"),
    ],
)
def test_settings_that_make_no_sense_are_refused(folder, name, values, cause):
    change(folder / f"{name}.json", **values)
    with pytest.raises(InputError, match=f"{name}.json: .*{cause}"):
        load_bundle(folder)
