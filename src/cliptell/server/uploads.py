"""A multipart request, streamed to one temporary file under a size limit.

Starlette's own parser would spool to a nameless file, which a decoding process cannot open.
"""

import asyncio
import re
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.exceptions import HTTPException
from starlette.requests import Request

from cliptell.server.guard import BODY_LIMIT
from cliptell.server.settings import Settings

_PREFIX = "cliptell-scratch-"
_FORM_BYTES = 64_000
"""Room for all of a form but its file."""
_NAME_LENGTH = 255
_HOW_TO = "send the video as the multipart field 'file' (with curl: -F file=@clip.mp4)"


class Scratch:
    """A temporary folder, whose lock says that it is in use."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
        self._lock = FileLock(self.folder / ".lock", thread_local=False)
        with suppress(OSError):
            self._lock.acquire(timeout=0)

    def remove(self) -> None:
        self._lock.release()
        shutil.rmtree(self.folder, ignore_errors=True)


def remove_orphans() -> None:
    """Delete the files of a service that was killed, and leave those of one that runs."""
    for lock in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/.lock"):
        with suppress(OSError):
            FileLock(lock).acquire(timeout=0).lock.release()
            shutil.rmtree(lock.parent)


class Upload(Scratch):
    """The client's `name` for the file is a label, and never part of its path."""

    def __init__(self, name: str) -> None:
        super().__init__()
        # The decoder takes the extension as a hint for formats that have no header.
        suffix = re.search(r"\.[A-Za-z0-9]{1,8}\Z", name)
        self.name, self.path = name, self.folder / f"upload{suffix[0] if suffix else ''}"
        self.stream = self.path.open("wb")

    def remove(self) -> None:
        with suppress(OSError):
            self.stream.close()
        super().remove()


class FormReader:
    """Reads one request. Creating it refuses whatever the headers alone rule out."""

    def __init__(self, request: Request, settings: Settings) -> None:
        self.upload: Upload | None = None
        self._request = request
        self._settings = settings
        self._fields: dict[str, bytearray] = {}
        self._headers: list[tuple[bytearray, bytearray]] = []
        self._part = ""
        self._file_bytes = 0
        self._complete = False

        kind, options = parse_options_header(request.headers.get("content-type"))
        if kind != b"multipart/form-data":
            raise HTTPException(415, _HOW_TO)
        request.scope[BODY_LIMIT] = None
        self._boundary = options.get(b"boundary", b"")
        self._check_size(int(request.headers.get("content-length", 0)) - _FORM_BYTES)

    async def read(self) -> dict[str, str]:
        """Fill `upload` and return the other fields. Even on failure, remove `upload` after."""
        try:
            await self._parse()
        except FormParserError:
            raise HTTPException(400, "the multipart form is malformed") from None
        except OSError as error:
            raise HTTPException(507, f"the upload cannot be stored: {error.strerror}") from None
        if not self._complete:
            raise HTTPException(400, "the multipart form is cut short")
        if self.upload is None:
            raise HTTPException(422, f"there is no file: {_HOW_TO}")
        return {name: value.decode(errors="replace") for name, value in self._fields.items()}

    async def _parse(self) -> None:
        parser = MultipartParser(
            self._boundary,
            {
                "on_part_begin": self._headers.clear,
                "on_header_begin": lambda: self._headers.append((bytearray(), bytearray())),
                "on_header_field": lambda data, i, j: self._headers[-1][0].extend(data[i:j]),
                "on_header_value": lambda data, i, j: self._headers[-1][1].extend(data[i:j]),
                "on_headers_finished": self._begin_part,
                "on_part_data": self._store,
                "on_end": self._end,
            },
        )
        received = 0
        async for chunk in self._request.stream():
            await asyncio.to_thread(parser.write, chunk)
            received += len(chunk)
            if received - self._file_bytes > _FORM_BYTES:
                raise HTTPException(413, f"the form's other fields are too large: {_HOW_TO}")

    def _begin_part(self) -> None:
        headers = {bytes(name.lower()): bytes(value) for name, value in self._headers}
        _, options = parse_options_header(headers.get(b"content-disposition"))
        self._part = options.get(b"name", b"").decode(errors="replace")
        if self._part != "file":
            self._fields[self._part] = bytearray()
        elif self.upload:
            raise HTTPException(422, "send one file in each request")
        elif b"filename" not in options:
            raise HTTPException(422, f"'file' is text, and no path or URL is opened: {_HOW_TO}")
        else:
            self.upload = Upload(_label(options[b"filename"]))

    def _store(self, data: bytes, start: int, end: int) -> None:
        if self.upload and self._part == "file":
            self._file_bytes += end - start
            self._check_size(self._file_bytes)
            self.upload.stream.write(data[start:end])
        else:
            self._fields[self._part] += data[start:end]

    def _end(self) -> None:
        if self.upload:
            self.upload.stream.flush()
        self._complete = True

    def _check_size(self, size: int) -> None:
        if size > self._settings.max_upload_bytes:
            limit = self._settings.max_upload_mb
            raise HTTPException(413, f"the upload is over this service's limit of {limit:g} MB")


def _label(filename: bytes) -> str:
    # Browsers and curl send a quotation mark as %22.
    name = filename.decode(errors="replace").replace("%22", '"')
    return name.rpartition("/")[2][-_NAME_LENGTH:] or "upload"
