import json
import shutil

import pytest

from cliptell.describers.loading import expected_sampling, find_bundle, load_describer, load_trained
from cliptell.describers.options import ModelOptions
from cliptell.errors import CliptellError, InputError, UsageError
from cliptell.storage.model_folder import BUNDLED
from tests import tiny
from tests.hub import hub  # noqa: F401
from tests.tiny import no_curves, own_cache  # noqa: F401


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(tiny.trained("vadd"), tmp_path / "model")


def test_a_bundled_name_wins_over_a_folder_unless_it_is_written_as_a_path(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    monkeypatch.setenv("HOME", str(folder.parent))
    folder = folder.rename(folder.with_name("d2"))
    assert find_bundle("d2") == BUNDLED / "d2"
    assert find_bundle("./d2").resolve() == find_bundle("~/d2") == folder


def test_a_hub_model_is_downloaded_without_its_run_and_then_needs_no_hub(folder, hub):  # noqa: F811
    hub.serve(folder)
    digest = load_trained(str(folder)).digest
    assert load_trained("someone/captioner").digest == digest
    assert not any("checkpoint" in path for path in hub.sent)
    hub.sent.clear()
    assert load_trained("someone/captioner").digest == digest
    assert not hub.sent


def test_a_default_that_cannot_be_downloaded_is_an_error_though_the_small_model_is_here(
    folder, monkeypatch
):
    folder.rename(folder.with_name("d2"))
    config = shutil.copytree(BUNDLED / "d2-vl", folder.with_name("d2-vl")) / "config.json"
    config.write_text(config.read_text().replace("google/siglip", "someone/absent"))
    monkeypatch.setattr("cliptell.storage.model_folder.BUNDLED", folder.parent)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(CliptellError, match=r"cannot be downloaded: .* with a network"):
        load_describer(ModelOptions())
    assert load_describer(ModelOptions(), from_video=False).name == "d2"


@pytest.mark.parametrize("name", ["d3", "./absent", "a/b/c", "~no-one-at-all", "x" * 300, "a\0"])
def test_a_name_that_is_no_model_is_refused_without_the_hub(name):
    with pytest.raises(UsageError, match="no such model"):
        load_describer(ModelOptions(name))
    assert expected_sampling(ModelOptions(name)) is None


def test_a_folder_that_is_no_model_says_what_it_lacks(folder, tmp_path):
    with pytest.raises(InputError, match=r"has no config\.json"):
        load_describer(ModelOptions(str(tmp_path)))
    with pytest.raises(UsageError, match="not a cliptell model"):
        load_trained(tiny.resnet())
    with pytest.raises(UsageError, match="--prompt"):
        load_describer(ModelOptions(str(folder), prompt="What happens?"))


@pytest.mark.parametrize("options", [{}, {"profile": "fast"}, {"frames": 9}])
def test_the_sampling_is_known_before_the_model_loads(options):
    options = ModelOptions(str(tiny.trained("vadd")), **options)
    assert expected_sampling(options) == load_describer(options).sampling


@pytest.mark.parametrize("runtime", ["onnx", "torch"])
@pytest.mark.parametrize("change", [{"hidden": 8}, {"dual_stream": False}])
def test_weights_that_do_not_fit_the_configuration_never_run(folder, runtime, change):
    manifest = json.loads((folder / "config.json").read_text())
    manifest["model"]["vadd"] |= change
    (folder / "config.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=r"weights\.safetensors: "):
        load_describer(ModelOptions(str(folder), runtime=runtime))
