"""Runs graphs: each call on one core, and several calls side by side.

Whole frames or clips in parallel need no synchronisation between operators, and the arithmetic
for one of them cannot depend on its companions or on the number of threads.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from numpy.typing import NDArray

from cliptell.cpu import available_cores

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class Session:
    """One graph, which any number of threads may call at once."""

    def __init__(self, path: Path) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self.inputs: dict[str, list[Any]] = {i.name: i.shape for i in self._session.get_inputs()}
        self.outputs: dict[str, list[Any]] = {o.name: o.shape for o in self._session.get_outputs()}

    def __call__(self, **inputs: NDArray[Any]) -> dict[str, NDArray[Any]]:
        return dict(zip(self.outputs, self._session.run(None, inputs), strict=True))


def side_by_side(
    work: Callable[[Item], Outcome], items: Iterable[Item], threads: int | None
) -> list[Outcome]:
    """`work` for each item, in order. By default, on all the cores that the quota allows."""
    items = list(items)
    threads = min(threads or available_cores(), len(items))
    if threads <= 1:
        return [work(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))
