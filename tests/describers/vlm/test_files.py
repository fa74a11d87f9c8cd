import huggingface_hub
import pytest

from cliptell.describers.vlm.files import read_config
from cliptell.errors import CliptellError


def test_a_blocked_xet_host_gets_the_way_round_it(monkeypatch):
    def blocked(*arguments, **options):
        raise RuntimeError("CAS service error\nand much more")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", blocked)
    with pytest.raises(CliptellError, match=r"CAS service error; .*HF_HUB_DISABLE_XET=1$"):
        read_config("some/model")
