import os
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from cliptell.metrics import meteor, score, tokenize
from tests.metrics.corpus import CAPTIONS, PUBLISHED, REFERENCES, published

SHARED = Path(__file__).resolve().parents[3] / "shared"
ODD = {
    "empty": "",
    "lines": "a man\nrides\u2028a\rbike",
    "pipes": 'a ||| b <a b="|||\r"> c',
    "last": "a man rides a bike",
}
PERFECT = "2.0 2.0 0.0 0.0 2.0 2.0" + " 0.0" * 14 + " 1.0 2.0 2.0"


@pytest.fixture(scope="module")
def measures():
    """The real program on every case in one run, since it is slow to start; in a German locale."""
    cases = {"own": (CAPTIONS, REFERENCES), "odd": (ODD, dict.fromkeys(ODD, ("", ODD["last"])))}
    if (SHARED / "data").is_dir():
        cases |= {case: published(SHARED, case)[:2] for case in PUBLISHED}
    try:
        meteor._command()
    except meteor.MeteorError as error:
        pytest.skip(str(error))
    clips = [
        (tokenize(caption), [tokenize(text) for text in references[clip]])
        for captions, references in cases.values()
        for clip, caption in captions.items()
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LC_ALL", "de_DE.ISO-8859-1")
        patch.setenv("JAVA_TOOL_OPTIONS", "-Duser.language=de -Duser.country=DE")
        whole = meteor.meteor(*zip(*clips, strict=True))
    parts, rest = {}, whole.statistics
    for case, (captions, _) in cases.items():
        parts[case], rest = replace(whole, statistics=rest[: len(captions)]), rest[len(captions) :]
    return parts


@pytest.mark.parametrize("case", PUBLISHED)
def test_published_scores(shared, measures, case):
    assert measures[case].overall() == pytest.approx(published(shared, case)[2]["METEOR"], abs=1e-3)


def test_equals_pycocoevalcap_overall_and_for_each_clip(measures):
    assert measures["own"].overall() == pytest.approx(25.233692)
    assert measures["own"].per_clip() == pytest.approx([100, 13.745704, 13.622420, 37.508774, 0])


def test_odd_captions_leave_the_other_clips_aligned(measures):
    empty, lines, pipes, last = measures["odd"].per_clip()
    assert (empty, lines, last) == pytest.approx((0, 100, 100))
    assert pipes < 20


@pytest.fixture
def fake_java(tmp_path, monkeypatch):
    """Installs a Python script as the only `java`, and a jar in a folder that is read-only."""
    if os.name != "posix":
        pytest.skip("the stand-in is a script")
    install = tmp_path / "install"
    install.mkdir(mode=0o555)
    monkeypatch.chdir(install)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(meteor, "_find_jar", lambda: install / "meteor-1.5.jar")

    def write(code):
        java = tmp_path / "java"
        java.write_text(f"#!{sys.executable} -S\nimport os, sys, time\n{code}\n")
        java.chmod(0o755)

    yield write
    assert not list(install.iterdir())


def why_not(caplog):
    """Scores without METEOR; returns the one line that was logged."""
    scores = score(CAPTIONS, REFERENCES)
    assert scores["METEOR"] is None
    assert scores["CIDEr"] > 0
    assert "meteor:no" in scores.signature
    (message,) = caplog.messages
    assert "\n" not in message
    return message


def test_a_read_only_install_and_chatter_from_java_do_no_harm(fake_java):
    fake_java(f"print('[warning] 1.0 cores')\nfor _ in sys.stdin: print('{PERFECT}')")
    scores = score(CAPTIONS, REFERENCES)
    assert scores["METEOR"] == pytest.approx(100)
    assert scores.intervals()["METEOR"] == pytest.approx((100, 100))
    assert "meteor:1.5" in scores.signature


def test_without_java(fake_java, caplog):
    assert "Java on the PATH" in why_not(caplog)


def test_without_the_extra(monkeypatch, caplog):
    monkeypatch.setattr(meteor, "find_spec", lambda name: None)
    assert "pip install '.[meteor]'" in why_not(caplog)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (f"print('{PERFECT}', flush=True); os.kill(os.getpid(), 9)", "killed by signal 9"),
        ("sys.exit('Could not reserve enough space\\nmore')", "Could not reserve enough space"),
        (f"print('{PERFECT}')", "answered for 1 of 5 clips"),
    ],
)
def test_java_that_fails(fake_java, caplog, code, message):
    fake_java(code)
    assert message in why_not(caplog)


def test_java_that_hangs(fake_java, caplog, monkeypatch):
    monkeypatch.setattr(meteor, "_SILENCE_SECONDS", 0.2)
    fake_java("time.sleep(3600)")
    assert "no answer" in why_not(caplog)
