import runpy

import pytest

from cliptell.metrics import identified, identify
from tests.metrics.corpus import REFERENCES, published


def test_a_specific_caption_identifies_its_clip_and_a_safe_one_does_not():
    specific = {"bike": "a bike", "dog": "a ball", "piano": "a piano", "cafe": "a bike"}
    assert identified(specific, REFERENCES) == 75
    assert identified(dict.fromkeys(REFERENCES, "a thing happens"), REFERENCES) == 0


def test_a_tie_is_a_miss_and_a_lone_reference_counts():
    references = {"a": ["red fox den"], "b": ["den fox red"], "c": ["blue sky"], "d": ["\u4f60"]}
    assert identified({"a": "red fox", "b": "den", "c": "sky", "d": ""}, references) == 25


@pytest.mark.parametrize("rivals_at_once", [4096, 64])
def test_equals_the_shared_tool(shared, monkeypatch, rivals_at_once):
    monkeypatch.setattr(identify, "_RIVALS_AT_ONCE", rivals_at_once)
    tool = runpy.run_path(str(shared / "tools/identifies_clip.py"))["identified"]
    captions, references, _ = published(shared, "vatex_human")
    captions = dict(list(captions.items())[:300])
    assert identified(captions, references) == pytest.approx(tool(captions, references))
