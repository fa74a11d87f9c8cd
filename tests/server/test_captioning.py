from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from cliptell.server.captioning import SharedModel
from tests.server.service import GatedDescriber, wait_until


class Echo(GatedDescriber):
    def _describe(self, clip, explain):
        if clip == "poison":
            raise ValueError(clip)
        return clip, explain


def ask_while_busy(calls):
    """Make all `calls` while the model works on another; return their futures and its batches."""
    echo = Echo()
    with closing(SharedModel(lambda: echo)) as model, ThreadPoolExecutor(1 + len(calls)) as threads:
        threads.submit(model.describe, ["first"], False)
        wait_until(lambda: echo.calls)
        futures = [threads.submit(model.describe, *call) for call in calls]
        wait_until(lambda: len(model._waiting) == len(calls))
        echo.open()
    return futures, echo.batches[1:]


def test_waiting_clips_share_a_batch_and_get_their_own_answers():
    futures, batches = ask_while_busy([(["a", "b"], False), (["c"], True), (["d"], False)])
    assert [future.result() for future in futures] == [
        [("a", False), ("b", False)],
        [("c", True)],
        [("d", False)],
    ]
    assert batches == [3, 1]


def test_a_clip_that_breaks_the_model_fails_alone():
    (good, bad), _ = ask_while_busy([(["a"], False), (["poison"], False)])
    assert good.result() == [("a", False)]
    with pytest.raises(ValueError, match="poison"):
        bad.result()
