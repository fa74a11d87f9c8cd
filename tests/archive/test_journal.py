import json
import os
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cliptell.archive.journal import Journal
from cliptell.archive.search.store import EmbeddingStore
from cliptell.archive.state import Maker
from cliptell.errors import InputError, UsageError
from cliptell.results import Result, Segment
from cliptell.storage.result_files import read_rows

MAKER = Maker("d2", "weights-1", ("encoder", "main"))
FILES = ["a.mp4", "bad.mp4", 'c,\n"é".mp4']


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    for file in FILES:
        Path(file).write_text(f"says {file[0]}")


def caption(file):
    if "bad" in file:
        return Result.failed(file, "d2", f"{file}: broken")
    text = Path(file).read_text()
    vectors = np.eye(16, dtype=np.float32)[[len(text)]]
    segments = tuple(Segment(n, n + 1, text, 0.5, (n,), (), vectors) for n in (0.0, 1.0))
    return Result(file, 2.0, text, segments, "d2")


def run(output="r.jsonl", files=FILES, maker=MAKER, timeline=True, **options):
    """The files that had to be done."""
    with closing(Journal(Path(output), Path(output).suffix[1:], maker, timeline)) as journal:
        todo = journal.resume(files, **options).todo
        for file in todo:
            journal.add(caption(file))
    return todo


def results(output="r.jsonl"):
    return sorted((row.result for row in read_rows(Path(output))), key=lambda row: row.file)


@pytest.mark.parametrize("output", [Path("r.jsonl"), Path("r.csv")])
def test_a_cut_at_any_byte_is_carried_on(output):
    run(output)
    whole = output.read_bytes()
    ends = [row.end for row in read_rows(output)]
    for length in range(len(whole) + 1):
        output.write_bytes(whole[:length])
        assert len(run(output)) <= sum(end > length for end in ends)
        assert output.read_bytes() == whole


@pytest.mark.parametrize("output", [Path("r.jsonl"), Path("r.csv")])
@pytest.mark.parametrize(
    "save",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data + b"\n\n",
        lambda data: data + b"\0" * 100,
    ],
)
def test_an_editor_or_a_power_cut_loses_nothing(output, save):
    run(output, FILES[:1])
    output.write_bytes(save(output.read_bytes()))
    assert run(output) == FILES[1:]
    assert results(output) == list(map(caption, FILES))


def test_only_changed_files_and_wanted_failures_are_redone():
    run()
    assert run() == []
    assert run(retry_failed=True) == ["bad.mp4"]
    Path("a.mp4").write_text("says more")
    assert run() == ["a.mp4"]
    assert results() == list(map(caption, FILES))


def test_rows_of_other_and_vanished_files_are_kept():
    run()
    expected = results()
    Path("a.mp4").unlink()
    assert run(files=["a.mp4", "bad.mp4"], retry_failed=True) == ["bad.mp4"]
    assert results() == expected


def test_another_spelling_is_the_same_file(tmp_path, monkeypatch):
    run()
    assert run(files=["./a.mp4"]) == run(files=[str(tmp_path / "a.mp4")]) == []
    Path("other").mkdir()
    monkeypatch.chdir("other")
    assert run("../r.jsonl", ["../a.mp4"]) == []
    Path("a.mp4").write_text("a namesake")
    assert run("../r.jsonl", ["a.mp4"]) == [str(tmp_path / "other/a.mp4")]
    assert run("../r.jsonl", ["a.mp4"]) == []
    assert len(results("../r.jsonl")) == 4


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"maker": replace(MAKER, name="vadd")}, "model d2, not vadd"),
        ({"maker": replace(MAKER, fingerprint="weights-2")}, "other weights or options"),
        ({"timeline": False}, "with --timeline"),
    ],
)
def test_another_model_is_refused(change, reason):
    run()
    before = Path("r.jsonl").read_bytes()
    with pytest.raises(UsageError, match=reason):
        run(**change)
    assert Path("r.jsonl").read_bytes() == before
    assert run(**change, overwrite=True) == FILES


@pytest.mark.parametrize("output", [Path("r.jsonl"), Path("r.csv")])
@pytest.mark.parametrize(
    "content",
    [
        b"my notes",
        b"file,text\na.mp4,mine\n",
        b'{"file": "a.mp4", "label": 3}',
        b'{"file": "a.mp4\n{"file": "b.mp4"}\n',
        b'{\n  "pretty": 1\n}\n',
        b"[" * 100_000,
        b"\0\0\0\x18ftypmp42\xff\xfe",
        b"\0" * 100,
    ],
    ids=range(8),
)
def test_an_unrelated_file_is_refused(output, content):
    output.write_bytes(content)
    with pytest.raises(UsageError, match="--overwrite"):
        run(output)
    assert output.read_bytes() == content


def test_rows_without_their_record_are_adopted(caplog):
    run()
    Path(".r.jsonl.cliptell").unlink()
    os.utime("a.mp4", (2e9, 2e9))
    assert run() == ["a.mp4"]
    assert "not recorded" in caplog.text
    assert run() == []


def test_a_newer_or_damaged_record_is_named():
    run()
    record = Path(".r.jsonl.cliptell")
    record.write_text(json.dumps({"version": 2}))
    with pytest.raises(UsageError, match="newer cliptell"):
        run()
    record.write_text("{")
    with pytest.raises(InputError, match="delete it"):
        run()


def test_embeddings_are_caught_up_and_never_lag():
    def kept():
        with closing(EmbeddingStore(Path("r.jsonl.embeddings"))) as store:
            return {frames.file: frames.vectors.argmax() for frames in store}

    run()
    assert run(keep_embeddings=True) == [FILES[0], FILES[2]]
    assert run(keep_embeddings=True) == []
    Path("a.mp4").write_text("says more")
    run()
    assert kept() == {"a.mp4": len("says more"), FILES[2]: len("says c")}
    Path("r.jsonl").unlink()
    run()
    assert not Path("r.jsonl.embeddings").exists()
