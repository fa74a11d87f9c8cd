"""The manual's links lead somewhere, it shows all that there is, and its examples run."""

import inspect
import json
import re
import shlex
import shutil
import subprocess
import tomllib
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import typer
from PIL import Image, ImageDraw, ImageFont

import cliptell
from cliptell import cli
from cliptell.describers import loading
from cliptell.describers.protocols import Description
from cliptell.onnx import text
from cliptell.video.clip import Sampling
from tests import tiny
from tests.clips import filmed, scene, staged, write_video
from tests.fakes import FakeDescriber, FakeTextEncoder
from tests.server.service import serving

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [*MANUAL, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("src/**/README.md"))]
COMMANDS = typer.main.get_command(cli.app).commands
FLAG = r"(?<![\w-])--[a-z][\w-]*"


def read(page):
    return (ROOT / page).read_text(encoding="utf-8").replace("\\\n", "")


TEXT = "\n".join(map(read, MANUAL))


def by_name(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def section(page, heading):
    """Up to the next heading of any level."""
    return re.split(r"\n#+ ", read(page).split(f"# {heading}\n")[1])[0]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", read(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@by_name(PAGES)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", read(page)):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page_and_the_code_names_no_other():
    pages = {page.name for page in ROOT.glob("docs/*.md")}
    assert set(re.findall(r"docs/([\w-]+\.md)", section("README.md", "Manual"))) == pages
    for file in [*ROOT.glob("src/**/*.py"), *ROOT.glob("benchmarks/*.py")]:
        assert set(re.findall(r"docs/([\w-]+\.md)", read(file))) <= pages, file


def test_the_readmes_figures_are_on_the_page_of_results():
    def figures(text):
        return set(re.findall(r"\d+%|\d+\.\d+", text))

    assert figures(section("README.md", "How good, how fast")) <= figures(read("docs/results.md"))


def test_the_files_that_are_named_exist():
    files = [
        f"/{file.relative_to(ROOT).as_posix()}"
        for folder in ("src", "tests", "benchmarks", "scripts")
        for file in (ROOT / folder).rglob("*.py")
    ]
    named = set(re.findall(r"`([\w/]+\.py)\b", TEXT))
    assert not [name for name in named if not any(file.endswith(f"/{name}") for file in files)]


def spellings(command):
    """Those of each of its flags."""
    flags = [[*flag.opts, *flag.secondary_opts] for flag in COMMANDS[command].params]
    return [names for names in flags if names[0].startswith("-")]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_and_each_of_its_flags_is_shown(command):
    assert f"\ncliptell {command} " in TEXT
    mentioned = set(re.findall(FLAG, TEXT))
    assert not [names[0] for names in spellings(command) if mentioned.isdisjoint(names)]


def test_a_flag_that_is_named_belongs_to_a_command_or_a_script():
    ours = {name for command in COMMANDS for names in spellings(command) for name in names}
    for script in ROOT.glob("benchmarks/*.py"):
        ours |= set(re.findall(FLAG, read(script)))
    prose = re.sub(r"```.*?```", "", TEXT, flags=re.DOTALL)
    assert not set(re.findall(FLAG, prose)) - ours - {"--help", "--version"}


def test_the_routes_are_those_that_are_shown():
    def plain(routes):
        return {(method.upper(), re.sub(r"\{\w+\}", "{}", path)) for method, path in routes}

    with serving() as client:
        paths = client.get("/openapi.json").json()["paths"]
    shown = re.findall(r"`(GET|PUT|POST|PATCH|DELETE) (/[\w/{}]*)`", TEXT)
    assert plain(shown) == plain((method, path) for path in paths for method in paths[path])


def table(heading):
    """The two cells of each row of the table under that heading of `python.md`."""
    rows = re.findall(r"^\| `(.*?)` \| (.*) \|$", section("docs/python.md", heading), re.MULTILINE)
    assert rows
    return rows


@pytest.mark.parametrize("kind", [cliptell.Captioner, cliptell.Archive])
def test_each_call_takes_the_arguments_that_it_is_shown_with(kind):
    for shown, _ in table(f"`{kind.__name__}`"):
        name, _, arguments = shown.partition("(")
        called = inspect.signature(kind if name == kind.__name__ else getattr(kind, name))
        called.bind_partial(**dict.fromkeys(re.findall(r"(\w+)=", arguments)))


def test_the_public_names_and_their_fields_are_those_that_are_shown():
    public = re.search(r"`cliptell` has (.*?)\.\n", TEXT, re.DOTALL)[1]
    assert set(re.findall(r"`(\w+)`", public)) == set(cliptell.__all__)
    hit = re.findall(r"^\| (`.*?) \|", section("docs/formats.md", "Search hits"), re.MULTILINE)
    for name, fields in [*table("Results"), ("Hit", " ".join(hit))]:
        kind = getattr(cliptell, name)
        shown = re.findall(r"`([a-z_]+)`", re.sub(r"\(.*?\)", "", fields))
        assert not set(shown) - {*dir(kind), *kind.__match_args__}


def examples(text):
    """Each command as its words, and each block of Python as its source, in the page's order."""
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            yield block
        else:
            yield from (shlex.split(line, comments=True) for line in block.splitlines())


@by_name(MANUAL)
def test_every_command_is_well_formed(page):
    """This is all that is checked of those that need a data set, a GPU or a network."""
    extras = tomllib.loads(read("pyproject.toml"))["project"]["optional-dependencies"]
    for example in examples(read(page)):
        match example:
            case ["pip", "install", package]:
                assert set(re.findall(r"\w+", package)) <= set(extras)
            case ["make", target, *_]:
                assert f"\n{target}:" in read("Makefile")
            case ["curl", *_] | str():
                pass
            case _:
                name, *arguments = example[example.index("cliptell") + 1 :]
                COMMANDS[name].make_context(name, arguments)


class SeesACat(FakeDescriber):
    def _describe(self, clip, explain):
        seen = super()._describe(clip, explain)
        return Description("A cat is standing in a hall.", 0.75, seen.embeddings, seen.words)


@pytest.fixture
def follow(tmp_path, monkeypatch, capsys):
    """Runs a text's examples in a folder that has `clip.mp4` and `videos/`, and gives their output.

    A stand-in takes the place of every model but those that the examples train.
    """
    monkeypatch.chdir(tmp_path)
    write_video("videos/first.mp4", scene(1, 10), rate=5)
    write_video("clip.mp4", scene(2, 10), rate=5)
    load, load_encoder = loading.load_describer, text.load_text_encoder

    def load_stand_in(options, **more):
        if Path(options.model).is_dir():
            return load(options, **more)
        return SeesACat(options.model_name, sampling=Sampling(4, 32, motion=True))

    def load_its_encoder(name, *more, **options):
        is_real = name != SeesACat.embedding_space[0]
        return load_encoder(name, *more, **options) if is_real else FakeTextEncoder()

    monkeypatch.setattr(loading, "load_describer", load_stand_in)
    monkeypatch.setattr(loading, "expected_sampling", lambda options: None)
    monkeypatch.setattr(text, "load_text_encoder", load_its_encoder)

    def run(text):
        names = {}
        with ExitStack() as services:
            for example in examples(text):
                match example:
                    case str():
                        exec(example, names)
                    case ["cliptell", "serve", source]:
                        service = services.enter_context(serving(SeesACat(), Path(source)))
                    case ["cliptell", *arguments]:
                        assert not cli.app(arguments, standalone_mode=False), example
                    case ["curl", *arguments, address]:
                        address = address.replace("http://127.0.0.1:8000", service.url)
                        command = ["curl", "--fail", "--noproxy", "*", *arguments, address]
                        print(subprocess.check_output(command, text=True))
        return capsys.readouterr().out

    return run


def write_lecture(path):
    """Three slides of ten seconds, with subtitles beside them."""
    frames = []
    for title in ("Welcome", "Total cost", "Questions"):
        slide = Image.new("RGB", (320, 180), "white")
        ImageDraw.Draw(slide).text((20, 15), title, "black", ImageFont.load_default(26))
        frames += [np.asarray(slide)] * 20
    subtitles = write_video(path, frames, rate=2).with_suffix(".srt")
    subtitles.write_text("1\n00:00:01,000 --> 00:00:03,000\nGood morning to you all.\n")


def rows(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def test_the_readme(follow):
    write_lecture("talk.mp4")
    readme = re.sub(r"\ncliptell train .*", "", read("README.md"))  # as in the guide, below
    assert follow(readme).endswith("A cat is standing in a hall.\n")
    assert Path("talk.vtt").read_text().startswith("WEBVTT")
    assert list(Path("cats").glob("first-*.mp4"))


def test_captioning(follow):
    write_lecture("talk.mp4")
    follow(read("docs/caption.md"))
    (talk,) = rows("talk.jsonl")
    assert talk["speech"][0]["text"] == "Good morning to you all."
    assert 'titled "Welcome"' in talk["caption"]
    assert {"first.txt", "first.vtt"} < {file.name for file in Path("videos").iterdir()}
    parts = [row for part in Path().glob("part-?.jsonl") for row in rows(part)]
    assert [row["file"] for row in parts] == [row["file"] for row in rows("results.jsonl")]


def test_finding_and_exporting(follow):
    assert "videos/first.mp4" in follow(read("docs/library.md"))
    for export in (*Path("cats").glob("*.txt"), Path("sequence.otio"), Path("catalogue.html")):
        assert "A cat is standing" in export.read_text(encoding="utf-8")


def test_the_recipe_for_lectures(follow):
    write_lecture("lectures/talk.mp4")
    assert "00:00:10" in follow(section("docs/recipes.md", "Lectures"))
    chapters = Path("chapters/talk.chapters.txt").read_text()
    assert chapters == "0:00 Welcome\n0:10 Total cost\n0:20 Questions\n"
    assert "Good morning" in next(Path("transcripts").glob("*.srt")).read_text()


def test_the_recipe_for_a_fixed_camera(follow):
    outside, inside = (-0.13, 0.3, -0.01, 0.9), (0.45, 0.3, 0.57, 0.9)
    visit = staged((0, *outside), (10, *outside), (12, *inside), (15, *inside), rate=4)
    write_video("camera/door.mp4", visit, rate=4)
    assert "enters from the left" in follow(section("docs/recipes.md", "A fixed camera"))
    assert "enters from the left" in Path("events.csv").read_text("utf-8")


def test_the_recipe_for_a_data_set(follow):
    pan = filmed([(n / 50, 0, 1) for n in range(16)])
    write_video("footage/pan.mp4", pan, rate=8)
    write_video("footage/again.mp4", pan, rate=8, options={"crf": "26"})
    write_video("footage/still.mp4", filmed([(0, 0, 1)], seed=1) * 16, rate=8)
    follow(section("docs/recipes.md", "A data set"))
    (clip,) = rows("dataset/metadata.jsonl")
    assert (clip["source"], clip["text"]) == ("pan.mp4", "ohwx, A cat is standing in a hall.")


def test_the_recipe_for_a_family_archive(follow):
    for number, year in ((4821, 2019), (5000, 2021)):
        date = {"creation_time": f"{year}-07-14T12:00:00Z"}
        write_video(
            f"family/IMG_{number}.mp4",
            scene(number, 10),
            prepare=lambda stream, date=date: stream.container.metadata.update(date),
        )
    found = follow(section("docs/recipes.md", "A family archive"))
    assert re.findall(r"IMG_\d+(?=\.mp4)", found)[:2] == ["IMG_4821"] * 2
    assert set(re.findall(r"IMG_\d+", Path("2019.html").read_text("utf-8"))) == {"IMG_4821"}


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_python_and_http(follow):
    page = read("docs/python.md").split("### Serve other machines")[0]
    first, again, missing, *_, exported, upload, search = follow(page).splitlines()
    assert again.removeprefix("clip.mp4 ") in first
    assert "missing.mp4: no such file" in missing.lower()
    assert exported == "1 ()"
    assert json.loads(upload)["caption"] == "A cat is standing in a hall."
    assert json.loads(search)[0]["caption"] == "Our cat looks at the camera."


def test_other_models(follow):
    follow(read("docs/models.md"))
    assert rows("results.jsonl")[0]["model"] == "my-model"


def test_explaining(follow):
    follow(read("docs/how-it-works.md"))
    assert Image.open("why.png").format == "PNG"


def write_own_footage():
    captions = ["video,caption"]
    for number in range(1, 5):
        write_video(f"clips/dock-0{number}.mp4", scene(number, 1))
        captions.append(f"dock-0{number}.mp4,A zorblax drifts past the window.")
    Path("my.csv").write_text("\n".join(captions))


def test_scoring(follow, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda program: None)  # METEOR has tests of its own
    write_own_footage()
    assert "CIDEr" in follow(read("docs/evaluate.md"))
    assert "zorblax" in Path("report.html").read_text(encoding="utf-8")


@pytest.mark.hub
def test_the_guide_teaches_a_real_model_a_new_word(follow):
    write_own_footage()
    guide = section("docs/train.md", "Teach it your footage")
    out = follow(guide.replace("--from d2-vl", "--from d2 --epochs 1"))
    assert re.search(r"before:.*\n.*after:", out)
    assert len(re.findall(r"dock-0\d\.mp4: .*zorblax", out)) == 4


def test_distilling_and_training_from_scratch(follow, monkeypatch):
    monkeypatch.setenv("CLIPTELL_CACHE", str(tiny.home("cache")))
    write_own_footage()
    scratch = section("docs/train.md", "Train from scratch")
    follow(re.sub(r"--out \S+", lambda out: f"{out[0]} {shlex.join(tiny.flags())}", scratch))
    follow(section("docs/train.md", "With no captions").replace("--from d2", "--from my-model"))
    (row,) = rows("results.jsonl")
    assert (row["model"], row["error"]) == ("distilled", None)
