import shutil

import huggingface_hub
import pytest
from huggingface_hub import constants

from cliptell.errors import InputError
from cliptell.storage.hub import DownloadError, fetch_file, fetch_folder, identify
from tests.hub import COMMIT, hub  # noqa: F401

NAME = "someone/model"


@pytest.fixture
def served(hub):  # noqa: F811
    hub.files = {"config.json": b"{}", "big.bin": bytes(2_000_000), "onnx/config.json": b"[]"}
    return hub


def test_only_what_matches_is_downloaded_once_and_its_size_is_said(served, caplog):
    caplog.set_level("INFO", "cliptell")
    folder = fetch_folder(NAME, None, ["*.json", "big.bin", "absent.txt"])
    assert sorted(path.name for path in folder.iterdir()) == ["big.bin", "config.json"]
    served.sent.clear()
    assert fetch_folder(NAME, None, ["*.json", "big.bin", "absent.txt"]) == folder
    assert identify(NAME, None) == COMMIT
    assert not served.sent
    assert [r.message for r in caplog.records if r.name.startswith("cliptell")] == [
        f"Downloading {NAME}, once: 2 MB"
    ]


def test_a_file_in_a_subfolder_comes_when_it_is_named(served):
    assert fetch_file(NAME, None, "onnx/config.json").read_bytes() == b"[]"


def test_a_file_that_the_model_lacks_is_named(served):
    with pytest.raises(InputError, match=rf"{NAME}/absent\.txt: no such file"):
        fetch_file(NAME, None, "absent.txt")


@pytest.mark.parametrize(("status", "words"), [(401, "HF_TOKEN"), (403, "403"), (404, "404")])
def test_a_failed_download_is_explained_and_tried_again(served, status, words):
    served.status = status
    with pytest.raises(DownloadError, match=f"^{NAME}: .*{words}.*$"):
        fetch_file(NAME, None, "config.json")
    served.status = None
    assert fetch_file(NAME, None, "config.json").read_bytes() == b"{}"


def test_offline_it_uses_what_any_client_has_cached_and_says_how_to_get_the_rest(
    served, monkeypatch
):
    folder = fetch_file(NAME, None, "config.json").parent
    shutil.rmtree(folder.parents[1] / "trees")  # which only some clients write
    served.sent.clear()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert fetch_folder(NAME, None, ["*.json"]) == folder
    with pytest.raises(DownloadError, match=f"^{NAME}: cannot be downloaded: .* with a network"):
        fetch_file(NAME, None, "big.bin")
    assert not served.sent


def test_a_path_that_does_not_exist_is_not_sent_to_the_hub(served, tmp_path):
    with pytest.raises(DownloadError, match="neither a folder nor a Hub id"):
        fetch_file(str(tmp_path / "absent"), None, "config.json")
    assert not served.sent


def test_a_blocked_xet_host_gets_the_way_round_it(served, monkeypatch):
    def blocked(*arguments, **options):
        raise RuntimeError("CAS service error\nand much more")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", blocked)
    with pytest.raises(DownloadError, match=r"CAS service error; .*HF_HUB_DISABLE_XET=1$"):
        fetch_file(NAME, None, "config.json")
