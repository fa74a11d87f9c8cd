"""The manual's links lead somewhere, it shows what there is, and its examples run as printed."""

import inspect
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import cliptell
from cliptell import cli
from tests.clips import scene, write_video

ROOT = Path(__file__).parents[1]
MANUAL = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")])
PAGES = [*MANUAL, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("src/**/README.md"))]
TEXT = "\n".join(page.read_text(encoding="utf-8") for page in MANUAL).replace("\\\n", "")
FLAG = r"(?<![\w-])--[a-z][\w-]*"
COMMANDS = {
    name: [[*option.opts, *option.secondary_opts] for option in command.params]
    for name, command in typer.main.get_command(cli.app).commands.items()
}
"""The spellings of each command's options."""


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


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_has_the_flags_that_it_is_shown_with_and_each_is_shown(command):
    shown = re.findall(rf"cliptell {command}\b([^`|\n]*)", TEXT)
    assert shown
    spellings = {spelling for option in COMMANDS[command] for spelling in option}
    assert not set(re.findall(FLAG, " ".join(shown))) - spellings - {"--help"}
    mentioned = set(re.findall(FLAG, TEXT))
    flags = [option for option in COMMANDS[command] if option[0].startswith("-")]
    assert not [option[0] for option in flags if mentioned.isdisjoint(option)]


def test_a_flag_that_stands_alone_belongs_to_a_command_or_a_script():
    ours = {flag for options in COMMANDS.values() for option in options for flag in option}
    for script in ROOT.glob("benchmarks/**/*.py"):
        ours |= set(re.findall(FLAG, script.read_text(encoding="utf-8")))
    assert not set(re.findall(f"`({FLAG})", TEXT)) - ours - {"--help", "--version", "--multi_gpu"}


def test_the_routes_are_those_that_are_shown():
    from tests.server.service import serving

    def plain(path):
        return re.sub(r"\{\w+\}", "{}", path)

    with serving() as client:
        paths = client.get("/openapi.json").json()["paths"]
    served = {(method.upper(), plain(path)) for path in paths for method in paths[path]}
    shown = re.findall(r"`(GET|PUT|POST|PATCH|DELETE) (/v1[\w/{}]*)", TEXT)
    assert not {(method, plain(path)) for method, path in shown} - served
    assert not [path for _, path in served if path not in plain(TEXT)]


def table(heading):
    """The first two cells of each row of the tables under that heading of `python.md`."""
    page = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    section = page.split(f"## {heading}\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| \[?`(.*?)`.*? \| (.*) \|$", section, re.MULTILINE)
    assert rows
    return rows


@pytest.mark.parametrize("kind", [cliptell.Captioner, cliptell.Archive])
def test_each_call_takes_the_arguments_that_it_is_shown_with(kind):
    for shown, _ in table(f"`{kind.__name__}`"):
        name, _, arguments = shown.partition("(")
        if not re.fullmatch(r"\w+", name):  # an option of `caption`
            name, arguments = "caption", shown
        called = inspect.signature(kind if name == kind.__name__ else getattr(kind, name))
        called.bind_partial(**dict.fromkeys(re.findall(r"(\w+)=", arguments)))


def test_the_public_names_and_their_fields_are_those_that_are_shown():
    assert set(re.findall(r"`(\w+)`", table("What is public")[0][1])) == set(cliptell.__all__)
    for name, fields in table("Results"):
        kind = getattr(cliptell, name)
        shown = re.findall(r"`([a-z_]+)`", re.sub(r"\(.*?\)", "", fields))
        assert not set(shown) - {*dir(kind), *kind.__match_args__}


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
