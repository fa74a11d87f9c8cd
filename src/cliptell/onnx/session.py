"""Runs graphs: each call on one core, so that callers can put several side by side.

Whole frames or clips in parallel need no synchronisation between operators, and the arithmetic
for one of them cannot depend on its companions or on the number of threads.
"""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from cliptell.errors import CliptellError


class GraphError(CliptellError):
    """ONNX Runtime refused a graph or its inputs."""


class Session:
    """One graph, which any number of threads may call at once.

    It loads in a thread of its own, beside other graphs. The first use waits for that.
    """

    def __init__(self, path: Path) -> None:
        onnxruntime = _runtime()
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.use_env_allocators", "1")
        options.intra_op_num_threads = 1
        options.log_severity_level = 4  # failures are raised, and need not be printed too
        loader, providers = ThreadPoolExecutor(1), ["CPUExecutionProvider"]
        self._loading = loader.submit(onnxruntime.InferenceSession, path, options, providers)
        loader.shutdown(wait=False)

    def loaded(self) -> Any:
        """ONNX Runtime's session. Raises `GraphError` if it refused the graph."""
        with _reported():
            return self._loading.result()

    @cached_property
    def inputs(self) -> dict[str, list[Any]]:
        return {each.name: each.shape for each in self.loaded().get_inputs()}

    @cached_property
    def outputs(self) -> dict[str, list[Any]]:
        return {each.name: each.shape for each in self.loaded().get_outputs()}

    def __call__(self, **inputs: NDArray[Any]) -> dict[str, NDArray[Any]]:
        session = self.loaded()
        with _reported():
            return dict(zip(self.outputs, session.run(None, inputs), strict=True))

    def in_place(self, buffers: Mapping[str, NDArray[Any]]) -> Callable[..., NDArray[Any]]:
        """Calls that update each buffer, the input NAME and the output next.NAME, with no copy.

        A call takes the other inputs and returns the graph's first output.
        """
        session = self.loaded()
        binding, first = session.io_binding(), next(iter(self.outputs))
        binding.bind_output(first)
        for name, array in buffers.items():
            place = ("cpu", 0, array.dtype, array.shape, array.ctypes.data)
            binding.bind_input(name, *place)
            binding.bind_output(f"next.{name}", *place)

        def call(_alive: object = buffers, **inputs: NDArray[Any]) -> NDArray[Any]:
            with _reported():
                for name, array in inputs.items():
                    binding.bind_cpu_input(name, array)
                binding.bind_output(first)  # again, since its shape may have changed
                session.run_with_iobinding(binding)
                return binding.get_outputs()[0].numpy().copy()

        return call


@cache
def _runtime() -> Any:
    """With one pool of working memory. Graphs take turns, so a pool for each would mostly idle."""
    import onnxruntime as ort

    ort.disable_telemetry_events()
    cpu = ort.OrtMemoryInfo(
        "Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
    )
    with suppress(RuntimeError):  # the program has registered one already, which serves as well
        ort.create_and_register_allocator(cpu, ort.OrtArenaCfg(0, -1, -1, -1))
    return ort


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors share no narrower base class
        raise GraphError(f"ONNX Runtime: {' '.join(str(error).split())}") from error
