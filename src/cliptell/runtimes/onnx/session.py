"""Runs graphs: each call on one core, and several calls side by side.

Whole frames or clips in parallel need no synchronisation between operators, and the arithmetic
for one of them cannot depend on its companions or on the number of threads.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from numpy.typing import NDArray

from cliptell.cpu import available_cores
from cliptell.errors import CliptellError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class GraphError(CliptellError):
    """ONNX Runtime refused a graph or its inputs."""


class Session:
    """One graph, which any number of threads may call at once."""

    def __init__(self, path: Path) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4  # failures are raised, and need not be printed too
        with _reported():
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self.inputs: dict[str, list[Any]] = {i.name: i.shape for i in self._session.get_inputs()}
        self.outputs: dict[str, list[Any]] = {o.name: o.shape for o in self._session.get_outputs()}

    def __call__(self, **inputs: NDArray[Any]) -> dict[str, NDArray[Any]]:
        with _reported():
            return dict(zip(self.outputs, self._session.run(None, inputs), strict=True))


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors share no narrower base class
        raise GraphError(f"ONNX Runtime: {' '.join(str(error).split())}") from error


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
