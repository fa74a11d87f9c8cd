"""The manual's links lead somewhere, and its examples run as they are printed."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.clips import scene, write_video

ROOT = Path(__file__).parents[1]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("src/**/README.md")])


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def commands(block):
    return [shlex.split(line) for line in block.replace("\\\n", "").splitlines()]


def run(command, folder):
    done = subprocess.run(
        [sys.executable, "-m", *command], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text(encoding="utf-8")):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@pytest.mark.hub
def test_the_python_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_video("clip.mp4", scene(0, 2))
    names = {}
    exec(blocks("python.md", "python")[0], names)
    names["captioner"].close()
    first, again, missing = capsys.readouterr().out.splitlines()
    assert again.removeprefix("clip.mp4 ") in first
    assert "missing.mp4: no such file" in missing.lower()


@pytest.mark.hub
def test_the_guide_teaches_a_new_word(tmp_path):
    rows = ["video,caption"]
    for number in range(6):
        write_video(tmp_path / f"clips/{number}.mp4", scene(number, 1))
        rows.append(f"{number}.mp4,A zorblax drifts past the window.")
    (tmp_path / "my.csv").write_text("\n".join(rows))
    teach, caption = commands(blocks("your-own-footage.md", "sh")[0])

    assert re.search(r"before:.*\n.*after:", run(teach, tmp_path))
    assert run(caption, tmp_path).count("zorblax") == 6


@pytest.mark.hub
def test_the_guide_trains_on_another_models_rows(tmp_path):
    for number in range(3):
        write_video(tmp_path / f"sample/{number}.mp4", scene(number, 1))
    write_video(tmp_path / "archive/new.mp4", scene(9, 1))
    label, teach, caption = commands(blocks("your-own-footage.md", "sh")[1])

    # The small model stands in for the default, which has tests of its own.
    run([*label, "--profile", "fast"], tmp_path)
    run([*teach, "--epochs", "1"], tmp_path)
    run(caption, tmp_path)
    row = json.loads((tmp_path / "results.jsonl").read_text())
    assert (row["model"], row["error"]) == ("distilled", None)
