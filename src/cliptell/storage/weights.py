"""The tensors of one part of a model, without downloading the other parts."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from cliptell.config import PINNED
from cliptell.errors import InputError
from cliptell.storage.cache import cached
from cliptell.storage.hub import DownloadError, download_error, find_file, identify
from cliptell.storage.tensors import Slot, Tensors, packed_header, read_layout

logger = logging.getLogger(__name__)

WEIGHTS = "model.safetensors"

# `Tensors.digest` by commit and prefix. The Hub publishes hashes of whole files only.
DIGESTS = {
    (PINNED["google/siglip-base-patch16-224"], "vision_model."): (
        "bb5d775a22a9d58c55c88797489df6e230b368c6b4dbf136424e641fb7bfeeb1"
    ),
    (PINNED["google/siglip-base-patch16-224"], "text_model."): (
        "6959c9c65ca0a6877a86e42cc7d48f9b3ce741f6e68e56fe4ac1dd272501603c"
    ),
    (PINNED["distilbert/distilgpt2"], ""): (
        "562280b3f85911ded2fc8635de03d710f27393594365576204ba16d66a96f9d6"
    ),
    (PINNED["openai-community/gpt2"], ""): (
        "2a9c2c4b45805108876073d8d954f6df626247cbb818b143693de8b1a7b78484"
    ),
}

_ATTEMPTS = 3
_TIMEOUT_SECONDS = 60


def fetch_tensors(name: str, revision: str | None, prefix: str = "") -> Tensors:
    """The tensors whose names start with `prefix`, checked against `DIGESTS` if listed there.

    They come from the model's folder, or the Hub's cache, or else by ranges into our cache.
    """

    def wanted(tensor: str) -> bool:
        # GPT-2's files store a causal mask for each layer, which is not a weight.
        return tensor.startswith(prefix) and not tensor.endswith(".attn.bias")

    if Path(name).is_dir():
        return Tensors(Path(name, WEIGHTS), wanted)
    commit = identify(name, revision)

    def verified(path: Path) -> Tensors:
        tensors = Tensors(path, wanted)
        expected = DIGESTS.get((commit, prefix))
        if expected is not None and tensors.digest() != expected:
            raise InputError(path, "does not have the expected checksum")
        return tensors

    def download(folder: Path) -> None:
        remote = _Remote(name, commit)
        try:
            remote.save_tensors(folder / WEIGHTS, wanted)
            verified(folder / WEIGHTS)
        except (_RangesFailedError, InputError) as error:
            logger.info("%s: a partial download failed (%s)", name, getattr(error, "cause", error))
            try:
                remote.save_whole(folder / WEIGHTS)
                verified(folder / WEIGHTS)
            except InputError as error:
                raise DownloadError(f"{name}: the download of {WEIGHTS} {error.cause}") from error

    if path := find_file(name, commit, WEIGHTS):
        try:
            return verified(path)
        except InputError as error:
            logger.warning("%s, so it is not used", error)
    return Tensors(cached("weights", [name, commit, prefix], download) / WEIGHTS, wanted)


class _RangesFailedError(Exception):
    """The server, or a proxy, does not answer range requests properly."""


class _Remote:
    """A model's weights on the Hub."""

    def __init__(self, name: str, commit: str) -> None:
        self._name = name
        self._commit = commit

    def save_tensors(self, path: Path, wanted: Callable[[str], bool]) -> None:
        try:
            layout = read_layout(lambda start, end: b"".join(self._range(start, end)))
        except ValueError as error:
            raise _RangesFailedError(error) from error
        slots = {name: slot for name, slot in layout.items() if wanted(name)}
        runs = _runs(slots.values())
        with path.open("wb") as stream:
            stream.write(packed_header(slots))
            with self._writing(stream, sum(end - start for start, end in runs)) as write:
                for start, end in runs:
                    for chunk in self._range(start, end):
                        write(chunk)

    def save_whole(self, path: Path) -> None:
        with path.open("wb") as stream, self._writing(stream, None) as write:
            for chunk in self._get(None):
                write(chunk)

    def _range(self, start: int, end: int) -> Iterator[bytes]:
        """Carries on after a broken connection, until several in a row bring nothing."""
        failures = 0
        while start < end:
            failure: Exception = _RangesFailedError("the answer was too short")
            try:
                for chunk in self._get(f"{start}-{end - 1}"):
                    yield chunk[: max(end - start, 0)]
                    start, failures = start + len(chunk), 0
            except DownloadError as error:
                failure = error
            failures += 1
            if start < end and failures == _ATTEMPTS:
                raise failure

    def _get(self, span: str | None) -> Iterator[bytes]:
        from huggingface_hub import get_session, hf_hub_url
        from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

        try:
            headers = build_hf_headers() | {"Accept-Encoding": "identity"}
            with get_session().stream(
                "GET",
                hf_hub_url(self._name, WEIGHTS, revision=self._commit),
                headers=headers | ({"Range": f"bytes={span}"} if span else {}),
                follow_redirects=True,
                timeout=_TIMEOUT_SECONDS,
            ) as response:
                status, sent = response.status_code, response.headers.get("Content-Range", "")
                if span and status < 500 and not sent.startswith(f"bytes {span}/"):
                    raise _RangesFailedError(f"HTTP {status} without the range")
                if not response.is_success:
                    raise ConnectionError(f"HTTP {status} {response.reason_phrase}")
                yield from response.iter_bytes()
        except _RangesFailedError:
            raise
        except Exception as error:  # the client's failures share no narrower base class
            raise download_error(self._name, WEIGHTS, error) from error

    @contextmanager
    def _writing(self, stream: BinaryIO, size: int | None) -> Iterator[Callable[[bytes], None]]:
        """`stream.write`, with a bar on a terminal."""
        from rich import progress
        from rich.console import Console

        amount = "all" if size is None else f"{size / 1e6:.0f} MB"
        logger.info("Downloading %s of %s, once", amount, self._name)
        with progress.Progress(
            progress.BarColumn(),
            progress.DownloadColumn(),
            progress.TransferSpeedColumn(),
            progress.TimeRemainingColumn(),
            console=Console(stderr=True),
            disable=not sys.stderr.isatty(),
            transient=True,
            redirect_stdout=False,
        ) as bars:
            bar = bars.add_task(self._name, total=size)
            yield lambda chunk: bars.advance(bar, stream.write(chunk))


def _runs(slots: Iterable[Slot]) -> list[tuple[int, int]]:
    """The byte ranges of slots in file order, with neighbours joined."""
    runs: list[tuple[int, int]] = []
    for slot in slots:
        start = runs.pop()[0] if runs and runs[-1][1] == slot.start else slot.start
        runs.append((start, slot.end))
    return runs
