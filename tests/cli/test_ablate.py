import re

from cliptell.storage.model_folder import load_bundle
from cliptell.training import ablations
from cliptell.training.journal import read_log
from tests import tiny
from tests.tiny import cliptell, no_curves, own_cache  # noqa: F401

FIGURES = r"( \d+\.\d \|){3}"
CHANGE = r" [+-]\d+\.\d \([+-]\d+\.\d to [+-]\d+\.\d\) \|"


def ablate(out, *more, status=0):
    annotations, features = tiny.dataset()
    # Each variant decides for itself whether it has a self-critical stage.
    pairs = zip(*[iter(tiny.flags(tiny.IMPORTED))] * 2, strict=True)
    flags = [part for pair in pairs if not pair[1].startswith("scst.epochs") for part in pair]
    where = [annotations, "--features", features, "--out", out]
    return cliptell("ablate", *where, *flags, *more, status=status)


def test_the_tables_are_trained_scored_and_kept(tmp_path, monkeypatch):
    tables = ["--table", "d2", "--table", "vadd", "--table", "gamma"]
    printed = ablate(tmp_path, *tables).out
    for name in tables[1::2]:
        table = (tmp_path / f"{name}.md").read_text(encoding="utf-8")
        assert table in printed
        for index, (row, line) in enumerate(
            zip(ablations.TABLES[name], table.splitlines()[2:], strict=True)
        ):
            change = CHANGE if index else r"  \|"
            assert re.fullmatch(rf"\| {re.escape(row.label)} \|{FIGURES}{change}", line)

    assert not load_bundle(tmp_path / "d2-baseline").config.d2.residual_attention
    assert not load_bundle(tmp_path / "vadd-va").config.vadd.dual_stream
    assert {r["stage"] for r in read_log(tmp_path / "d2-full-scst/run")} == {"self-critical"}

    monkeypatch.delattr(ablations, "train")
    assert ablate(tmp_path, *tables).out == printed
    assert "other settings" in ablate(tmp_path, "--set", "train.seed=1", status=2).error


def test_the_backbones_table_runs_from_videos(tmp_path, monkeypatch):
    monkeypatch.setitem(ablations.TABLES, "backbones", ablations.TABLES["backbones"][1:])
    own = tiny.annotate(tmp_path / "own.jsonl", splits=["train"] * 5 + ["val"] + ["test"] * 2)
    where = [own, "--videos", tiny.videos(), "--out", tmp_path / "out", "--table", "backbones"]
    printed = cliptell("ablate", *where, *tiny.flags({"encoder.name": tiny.resnet()})).out
    assert re.search(rf"\| ResNet \|{FIGURES}{CHANGE}", printed)


def test_mistakes_get_one_line_before_any_training(tmp_path, monkeypatch):
    out, own = tmp_path / "out", tiny.annotate(tmp_path / "own.jsonl")
    assert "choose from" in ablate(out, "--table", "d2", "--table", "d3", status=2).error
    assert "only --videos" in ablate(out, "--table", "backbones", status=2).error
    assert "unknown key" in ablate(out, "--set", "d2.wdith=8", status=2).error
    assert "no test split" in ablate(out, "--test", own, status=1).error
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert "one process" in ablate(out, status=2).error
    assert not out.exists()
