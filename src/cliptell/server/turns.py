"""One model for many threads. Clips that wait for it at the same time go in as one batch."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice

from cliptell.describers.protocols import Describer, Description
from cliptell.video.clip import Clip


@dataclass(frozen=True, eq=False)
class _Call:
    clips: Sequence[Clip]
    explain: bool
    answer: Future[list[Description]] = field(default_factory=Future)


@dataclass(frozen=True)
class LazyModel:
    """A model that is loaded for the first video, so that browsing needs none."""

    name: str
    load: Callable[[], Describer]


class SharedModel:
    def __init__(self, model: Describer | LazyModel) -> None:
        self.name = model.name
        self._model = model
        self._loading = threading.Lock()
        self._waiting: list[_Call] = []
        self._lock = threading.Lock()
        self._thread = ThreadPoolExecutor(1, "cliptell-model")

    @property
    def describer(self) -> Describer:
        with self._loading:
            if isinstance(self._model, LazyModel):
                self._model = self._model.load()
            return self._model

    def describe(self, clips: Sequence[Clip], explain: bool) -> list[Description]:
        """Wait for a turn at the model, and then for its answer."""
        call = _Call(clips, explain)
        with self._lock:
            self._waiting.append(call)
        self._thread.submit(self._answer_all)
        return call.answer.result()

    def close(self) -> None:
        self._thread.shutdown(wait=False)

    def _answer_all(self) -> None:
        with self._lock:
            waiting, self._waiting = self._waiting, []
        for explain in (False, True):
            if calls := [call for call in waiting if call.explain == explain]:
                self._answer(calls)

    def _answer(self, calls: list[_Call]) -> None:
        clips = [clip for call in calls for clip in call.clips]
        try:
            descriptions = iter(self.describer.describe(clips, explain=calls[0].explain))
        except Exception as error:
            if len(calls) == 1:
                calls[0].answer.set_exception(error)
            else:
                # One clip's trouble must not fail the strangers in its batch.
                for call in calls:
                    self._answer([call])
        else:
            for call in calls:
                call.answer.set_result(list(islice(descriptions, len(call.clips))))
