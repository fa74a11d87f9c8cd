"""Opening one file and nothing else, and saying why when it holds no video."""

import io
import os
import stat
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from cliptell.errors import InputError

MAX_SIDE = 8192
"""The most pixels on either side of a frame: 8K."""

# Given to every decoder, so that a size which the header hides is never allocated either.
DECODER_OPTIONS = {"max_pixels": str(MAX_SIDE * MAX_SIDE)}

# PyAV 18, the last for Python 3.11, otherwise refuses a file with a tag that is not UTF-8.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__ < "19" else {}

# FFmpeg would draw these text files as a terminal shows them.
_TEXT_FORMATS = frozenset({"tty", "bin", "xbin", "adf", "idf"})
_NOT_FOOTAGE = Disposition.attached_pic | Disposition.timed_thumbnails


class MediaFile(io.FileIO):
    """A regular file. FFmpeg gets this, never a name that it might take for a URL or a pattern."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fspath(path)
        try:
            # Asked before opening, because opening a pipe waits for its writer.
            status = Path(path).stat()
            if stat.S_ISDIR(status.st_mode):
                raise self.refuse("is a folder, not a video")
            if not stat.S_ISREG(status.st_mode):
                raise self.refuse("is a pipe or a device; save the video to a file first")
            if status.st_size == 0:
                raise self.refuse("the file is empty")
            super().__init__(path)
        except FileNotFoundError:
            raise self.refuse("no such file") from None
        except OSError as error:
            raise self.refuse(f"cannot be read: {error.strerror}") from None
        except ValueError:
            raise self.refuse("is not a valid file name") from None
        self.name = "media"  # so that the content alone decides the format
        self.size = status.st_size

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        # Damaged files ask for impossible offsets; PyAV prints what a callback raises.
        try:
            return super().seek(offset, whence)
        except OSError:
            return -1

    def peek(self, count: int, offset: int = 0) -> bytes:
        """Read without moving the position, which a demuxer may be relying on."""
        position = self.tell()
        try:
            self.seek(offset)
            return self.read(count)
        except OSError as error:
            raise self.refuse(f"cannot be read: {error.strerror}") from None
        finally:
            self.seek(position)

    def refuse(self, cause: str) -> InputError:
        return InputError(self.path, cause)

    def check_size(self, width: int, height: int) -> None:
        if max(width, height) > MAX_SIDE:
            raise self.refuse(
                f"the picture is too large: {width}x{height}, "
                f"and the limit is {MAX_SIDE} pixels a side (8K)"
            )


def open_stream(file: MediaFile) -> tuple[InputContainer, VideoStream]:
    """The container, at its start, and its main video stream. The caller closes the container."""
    file.seek(0)
    try:
        container = av.open(
            file,
            "r",
            options=dict(DECODER_OPTIONS),
            container_options={"protocol_whitelist": "none"},  # playlists name other files
            **_ANY_TAGS,
        )
    except (av.FFmpegError, OSError, ValueError):
        raise file.refuse(why_unreadable(file)) from None
    try:
        return container, _main_stream(file, container)
    except BaseException:
        container.close()
        raise


def _main_stream(file: MediaFile, container: InputContainer) -> VideoStream:
    if container.format.name in _TEXT_FORMATS:
        raise file.refuse(why_unreadable(file))
    streams = [s for s in container.streams.video if not s.disposition & _NOT_FOOTAGE]
    if not streams:
        if container.streams.audio:
            raise file.refuse("has no video stream, only audio")
        raise file.refuse(why_unreadable(file, otherwise="has no video stream"))
    streams = [stream for stream in streams if stream.codec_context is not None]
    if not streams:
        raise file.refuse("its video codec is unknown or unsupported")
    stream = max(streams, key=_rank)
    file.check_size(stream.codec_context.width, stream.codec_context.height)
    return stream


def _rank(stream: VideoStream) -> tuple[bool, int]:
    codec = stream.codec_context
    return bool(stream.disposition & Disposition.default), codec.width * codec.height


def why_unreadable(
    file: MediaFile, otherwise: str = "is not a video or an image in any known format"
) -> str:
    """The cause, from the first bytes: FFmpeg says "Invalid data found" of all of these."""
    head = file.peek(1024)
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if head.startswith(b"\0\5\x16\7"):
        return "is macOS metadata (an AppleDouble file), not the video itself"
    if head[4:8] in (b"ftyp", b"mdat", b"moov", b"wide"):
        return (
            "its index (the moov box) is missing or damaged; "
            "the recording or download probably did not finish"
        )
    if head.startswith(b"\x1a\x45\xdf\xa3") or head[8:12] == b"AVI ":
        return "its header is damaged or cut short"
    if head.startswith((b"PK\3\4", b"\x1f\x8b", b"Rar!", b"7z\xbc\xaf")):
        return "is a compressed archive, not a video; unpack it first"
    if not head.strip(b"\0"):
        return "begins with nothing but zeros; the download or copy probably did not finish"
    if text.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer, not the video itself; run git lfs pull"
    if text.startswith((b"#extm3u", b"ffconcat")) or b"<mpd" in text:
        return "is a playlist, and the files that it names are never opened; pass them instead"
    if text.startswith((b"<!doctype html", b"<html")):
        return "is a web page (HTML text), not a video; the download probably failed"
    if all(byte >= 32 or byte in b"\t\n\r" for byte in head):
        return "is a text file, not a video"
    return otherwise
