"""The same `Captioner` on Ray Data. Actors caption; only the driver writes."""

import logging
import math
import os
import pickle
import socket
import sys
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

from cliptell.archive.plan import ModelInfo
from cliptell.captioner import Captioner
from cliptell.cpu import available_cores
from cliptell.describers import loading
from cliptell.describers.options import ModelOptions
from cliptell.describers.protocols import Describer
from cliptell.errors import CliptellError, UsageError, require_extra
from cliptell.results import Result
from cliptell.video.pool import Decoders

Loader = Callable[[ModelOptions], Describer]

_FILES_A_BLOCK = 8
"""A block's rows arrive together, and a lost worker's block is done again."""
_MOST_BLOCKS = 20_000
_ACTORS_A_MACHINE = 8
"""By default, on a local Ray: each holds a copy of the model."""


@contextmanager
def ray_engine(
    address: str,
    options: ModelOptions,
    *,
    workers: int | None,
    timeout: float | None,
) -> Iterator["RayEngine"]:
    """Join the cluster at `address`, or start one for this run if that is "local"."""
    require_extra("ray", "--ray", "ray", "pyarrow", "pandas")
    if address == "local":
        cores = available_cores()
        workers = workers or min(max(1, cores // (options.threads or 1)), _ACTORS_A_MACHINE)
        options = replace(options, threads=options.threads or max(1, cores // workers))
        session = local_ray(workers * (options.threads or 1))
    else:
        options = replace(options, threads=options.threads or 1)
        session = _joined(address)
    # Ray reports lost workers on standard output, where they would get among the results.
    with redirect_stdout(sys.stdout if sys.stdout.isatty() else sys.stderr), session, _explained():
        yield RayEngine(options, workers, timeout)


@contextmanager
def local_ray(cpus: int) -> Iterator[str]:
    """A Ray that listens on loopback and contacts nothing. Yields its address."""
    # Despite its name, this is the switch for loopback on Linux too. It is read on import.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    os.environ.setdefault("RAY_worker_niceness", "0")
    ray = _import_ray()
    # Even with the dashboard and usage statistics off, Ray starts an API server whose one job
    # is to ask the cloud metadata addresses where it is running. There is no option against it,
    # so pyproject.toml allows only the releases of Ray on which this patch has been tested.
    with (
        mock.patch("ray._private.node.Node.start_api_server"),
        mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
    ):
        context = ray.init(
            "local",
            num_cpus=cpus,
            object_store_memory=2**29,
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
        )
    try:
        yield context.address_info["gcs_address"]
    finally:
        ray.shutdown()


@contextmanager
def _joined(address: str) -> Iterator[str]:
    if address != "auto":
        _knock(address)
    ray = _import_ray()
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise CliptellError(f"cannot join Ray at {address}: {_gist(error)}") from error
    try:
        yield address
    finally:
        ray.shutdown()


def _knock(address: str) -> None:
    """Fail at once where Ray would go on trying for minutes."""
    try:
        parts = urlsplit(f"//{address}")
        if "/" in address or not (parts.hostname and parts.port):
            raise ValueError(address)
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()
    except ValueError:
        raise UsageError(f"--ray takes auto or the head's HOST:PORT, not {address!r}") from None
    except OSError as error:
        raise CliptellError(f"no Ray answers at {address}: {error.strerror or error}") from error


def _import_ray() -> Any:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ.setdefault("RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO", "0")
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    import ray
    import ray.data

    return ray


@contextmanager
def _explained() -> Iterator[None]:
    from ray.exceptions import RayError

    try:
        yield
    except RayError as error:
        raise CliptellError(f"Ray failed: {_gist(error)}") from error


def _gist(error: BaseException) -> str:
    lines = str(getattr(error, "cause", None) or error).strip().splitlines()
    return lines[-1] if lines else type(error).__name__


class RayEngine:
    def __init__(self, options: ModelOptions, workers: int | None, timeout: float | None) -> None:
        import ray

        if options.device == "auto":  # Ray leaves GPUs visible to an actor that asks for none.
            options = replace(options, device="cpu")
        self._setup = (loading.load_describer, options, str(Path.cwd()))
        self._timeout = timeout
        self._needs: dict[str, Any] = {
            "num_cpus": options.threads or 1,
            "num_gpus": int(options.device == "cuda"),
        }
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        room = sum(
            min(
                int(node.get(kind, 0) // amount)
                for kind, amount in zip(("CPU", "GPU"), self._needs.values(), strict=True)
                if amount
            )
            for node in nodes
        )
        if not room:
            wanted = "{num_cpus} CPUs and {num_gpus} GPUs".format(**self._needs)
            raise UsageError(f"no node of the Ray cluster has {wanted} for a worker")
        self._workers = workers or room
        self._starters = min(self._workers, room)
        # A worker loads the model, as the driver may lack its device. This also fills the cache.
        outcome = ray.get(ray.remote(_identify).options(**self._needs).remote(*self._setup))
        if isinstance(outcome, CliptellError):
            raise outcome
        self.describer: ModelInfo = outcome

    def caption_many(
        self, files: Sequence[str], *, timeline: bool | None, watchers: Mapping[str, Any]
    ) -> Generator[Result, None, None]:
        if not files:
            return
        import ray.data

        _configure(ray.data.DataContext.get_current())
        size = 1 if timeline else min(_FILES_A_BLOCK, len(files) // (4 * self._workers))
        blocks = min(math.ceil(len(files) / max(size, 1)), _MOST_BLOCKS)
        # Bytes, because Arrow's strings cannot hold a name that is not UTF-8.
        items = [{"file": os.fsencode(file)} for file in files]
        pool = ray.data.ActorPoolStrategy(
            min_size=1,
            initial_size=min(self._starters, blocks),
            max_size=min(self._workers, blocks),
        )
        # Ray Data restarts a lost actor, and retries its blocks, without limit.
        dataset: Any = ray.data.from_items(items, override_num_blocks=blocks).map_batches(
            CaptionActor,
            fn_constructor_args=(*self._setup, timeline, dict(watchers), self._timeout),
            batch_size=None,
            batch_format="pyarrow",
            compute=pool,
            **self._needs,
        )
        for batch in dataset.iter_batches(
            batch_size=None, batch_format="pyarrow", prefetch_batches=0
        ):
            for data in batch["outcome"].to_pylist():
                outcome = pickle.loads(data)  # Our own actor's, by the channel that Ray trusts.
                if isinstance(outcome, CliptellError):
                    raise outcome
                yield outcome


def _configure(context: Any) -> None:
    context.execution_options.preserve_order = True
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)


def _load(load: Loader, options: ModelOptions, folder: str) -> Describer | CliptellError:
    """A user's mistake travels as a value, so that it arrives without Ray's traceback."""
    with suppress(OSError):
        os.chdir(folder)  # Relative paths then mean what they mean to the driver.
    try:
        return load(options)
    except CliptellError as error:
        return error


def _identify(load: Loader, options: ModelOptions, folder: str) -> ModelInfo | CliptellError:
    describer = _load(load, options, folder)
    if isinstance(describer, CliptellError):
        return describer
    return ModelInfo(describer.name, describer.fingerprint, describer.embedding_space)


class CaptionActor:
    """Loads the model once, then turns blocks of file names into blocks of results."""

    def __init__(
        self,
        load: Loader,
        options: ModelOptions,
        folder: str,
        timeline: bool | None,
        watchers: Mapping[str, Any],
        timeout: float | None,
    ) -> None:
        self._describer = _load(load, options, folder)
        self._decoders = Decoders(timeout, width=1)
        self._timeline, self._watchers = timeline, watchers

    def __call__(self, block: Any) -> Any:
        import pyarrow

        files = map(os.fsdecode, block["file"].to_pylist())
        outcomes: list[Result | CliptellError] = []
        try:
            if isinstance(self._describer, CliptellError):
                raise self._describer
            captioner = Captioner(self._describer, self._decoders)
            outcomes += captioner.caption_many(
                files, timeline=self._timeline, watchers=self._watchers
            )
        except CliptellError as error:
            outcomes.append(error)
        return pyarrow.table({"outcome": [pickle.dumps(outcome) for outcome in outcomes]})
