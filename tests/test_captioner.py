import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice, repeat
from pathlib import Path

import psutil
import pytest

from cliptell import Captioner, Result, Segment
from cliptell.describers.protocols import Description
from cliptell.errors import InputError, UsageError
from cliptell.video.pool import Decoders, decoding_task
from tests.clips import scene
from tests.fakes import FakeDescriber, caption_of, write_colours

COLOURS = ("red", "green", "blue")


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    return [write_colours(folder / f"{colour}.mp4", colour) for colour in COLOURS]


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    path = tmp_path_factory.mktemp("film") / "film.mp4"
    return write_colours(path, "red", "black", "black", "black", "blue", "blue", seconds=2)


@pytest.fixture(scope="module")
def decoders():
    decoders = Decoders(width=2)
    yield decoders
    decoders.close()


@pytest.fixture
def captioner(decoders):
    return Captioner(FakeDescriber(), decoders)


def children():
    return set(psutil.Process().children())


def test_a_clip_is_one_segment(captioner, clips):
    result = captioner.caption(clips[0], explain=True)
    text = "A red scene."
    picture = {"width": 64, "height": 48, "frame_rate": 5}
    segments = (Segment(0, 1, text, 0.75),)
    assert result == Result(str(clips[0]), 1.0, text, segments, "fake", **picture)
    (segment,) = result.segments
    assert [word.text for word in segment.words] == text.split()
    assert len(segment.embeddings) == len(segment.frame_times) == 4


def test_spans(captioner, film):
    assert captioner.caption(film, span=(8, 12)).caption == "A blue scene."
    assert captioner.caption(film, span=(3, 7)).caption == "A black screen."
    assert captioner.describer.batches == [1]


def test_a_timeline_is_summed_up_by_its_longest_caption(captioner, film):
    *segments, result = captioner.stream(film)
    assert [segment.end for segment in segments] == [2, 8, 12]
    assert (result.caption, result.segments) == ("A blue scene.", tuple(segments))
    assert list(captioner.caption_many([film, film], timeline=True)) == [result, result]


def test_a_video_longer_than_a_minute_gets_a_timeline_unless_told_not_to(captioner, tmp_path):
    minute = write_colours(tmp_path / "minute.mp4", "red", "blue", seconds=30, rate=1)
    longer = write_colours(tmp_path / "longer.mp4", "red", "blue", seconds=31, rate=1)
    assert len(captioner.caption(minute).segments) == 1
    assert [segment.end for segment in captioner.caption(longer).segments] == [31, 62]
    assert len(captioner.caption(longer.read_bytes()).segments) == 2
    assert len(captioner.caption(longer, timeline=False).segments) == 1
    assert len(captioner.caption(longer, span=(0, 62)).segments) == 1
    assert len(captioner.caption(scene(0, 70), frame_rate=1).segments) == 1


def test_short_clips_are_batched_around_a_timeline(captioner, clips, tmp_path, monkeypatch):
    monkeypatch.setattr("cliptell.captioner._SECONDS_TO_JOIN", 60)
    longer = write_colours(tmp_path / "longer.mp4", "red", "blue", seconds=31, rate=1)
    files = [*clips, longer, *clips]
    results = list(captioner.caption_many(files))
    assert [result.file for result in results] == list(map(str, files))
    assert [len(result.segments) for result in results] == [1, 1, 1, 2, 1, 1, 1]
    assert captioner.describer.batches[0] == captioner.describer.batches[-1] == 3


def test_many_are_in_order_with_failures_as_rows(captioner, clips):
    files = [*clips, "absent.mp4", *clips * 4]
    results = list(captioner.caption_many(iter(files)))
    assert max(captioner.describer.batches) <= 4
    assert [result.file for result in results] == list(map(str, files))
    with pytest.raises(InputError) as raised:
        captioner.caption("absent.mp4")
    assert results.pop(3) == Result.failed("absent.mp4", "fake", str(raised.value))
    assert results == [captioner.caption(clip) for clip in clips] * 5


def test_many_is_lazy_and_may_be_abandoned(captioner, clips):
    taken = count()
    results = captioner.caption_many(clips[0] for _ in taken)
    assert next(results).caption == "A red scene."
    assert next(taken) < 20
    results.close()
    assert captioner.caption(clips[1]).caption == "A green scene."


def test_one_path_is_not_a_list(captioner):
    with pytest.raises(UsageError):
        next(captioner.caption_many("clip.mp4"))


@pytest.mark.parametrize("timeline", [False, True])
def test_a_failure_of_the_model_names_the_file(captioner, clips, timeline):
    captioner.describer.describe = lambda clips, **_: [Description("", error="no answer")]
    with pytest.raises(InputError, match=r"red\.mp4: .*no answer"):
        captioner.caption(clips[0], timeline=timeline)
    (result,) = captioner.caption_many(clips[:1], timeline=timeline)
    assert result.error.endswith("no answer")


def test_threads_share_a_captioner(captioner, clips):
    with ThreadPoolExecutor(3) as pool:
        results = pool.map(lambda clip: list(captioner.caption_many([clip])), clips * 3)
        assert [result.caption for (result,) in results] == list(map(caption_of, COLOURS)) * 3


def test_relative_paths_follow_the_current_folder(captioner, clips, monkeypatch):
    captioner.caption(clips[0])
    monkeypatch.chdir(clips[0].parent)
    assert captioner.caption("blue.mp4").caption == "A blue scene."


@pytest.mark.parametrize("guess", [0, 1])
def test_a_guess_at_the_first_file_changes_nothing(clips, guess):
    decoders = Decoders(width=1)
    decoders.anticipate(decoding_task(str(clips[guess]), FakeDescriber().sampling, False))
    with Captioner(FakeDescriber(), decoders) as captioner:
        results = captioner.caption_many([clips[0], clips[0], clips[2]])
        assert [result.caption.split()[1] for result in results] == ["red", "red", "blue"]


def test_workers_stay_flat_are_replaced_and_end_with_the_captioner(clips):
    others = children()
    captioner = Captioner(FakeDescriber(), Decoders(width=1))
    open_files = []
    for number in (10, 100):
        assert not any(r.error for r in captioner.caption_many(islice(repeat(clips[0]), number)))
        (worker,) = children() - others
        open_files.append(worker.num_fds())
    assert open_files[0] == open_files[1]
    worker.kill()
    assert captioner.caption(clips[1]).caption == "A green scene."
    del captioner
    gc.collect()
    assert children() <= others


def test_a_script_needs_no_main_guard(clips, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys\n"
        "from cliptell import Captioner\n"
        "from tests.fakes import FakeDescriber\n"
        "print('once')\n"
        "captioner = Captioner(FakeDescriber())\n"
        "print(*(result.caption for result in captioner.caption_many(sys.argv[1:])))\n"
    )
    done = subprocess.run(
        [sys.executable, "-W", "error", script, clips[0]],
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    assert (done.stdout, done.stderr) == ("once\nA red scene.\n", "")
