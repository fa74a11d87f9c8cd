"""Runs graphs: each call on one core, so that callers can put several side by side.

Whole frames or clips in parallel need no synchronisation between operators, and the arithmetic
for one of them cannot depend on its companions or on the number of threads.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from cliptell.errors import CliptellError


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
