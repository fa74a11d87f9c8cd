"""Which video a file holds, so that a row follows it through moves, copies and new tags.

A *fingerprint* samples a file's bytes, and is quick. A *signature* hashes all its packets of
picture and sound, and nothing of its tags. It is read when a video is captioned, and later only
where the fingerprint leaves a doubt.
"""

import hashlib
import os
import stat
from collections.abc import Container, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Literal, NamedTuple

from cliptell.errors import InputError
from cliptell.rows.row import Row

_SAMPLES, _SAMPLE_BYTES = 5, 2**16
FULLY_SAMPLED = _SAMPLES * _SAMPLE_BYTES
"""The fingerprint of a file up to this size covers every byte."""
_FEWEST_PACKETS = 8
"""Videos that begin alike for less than this may only share a first picture."""

Change = Literal["retagged", "grown"]


class FileStat(NamedTuple):
    """What the file system says of a file. While that stays the same, so does the content."""

    size: int
    modified: int
    changed: int
    """Both times are in nanoseconds. Unlike `modified`, this one cannot be copied or set."""


class Location(NamedTuple):
    """Where a row's video was last seen, and what it was like."""

    path: str
    """From the results file's folder, so that the two can move together."""
    folder: str
    """Where that folder was, in case the results have moved alone."""
    fingerprint: str
    """Empty for a video that only an earlier cliptell has seen."""
    stat: FileStat
    settings: str = ""
    """The fingerprint of the model and options, for a row that is too old to hold its own."""


def stat_of(path: str) -> FileStat | None:
    """None unless there is a regular file."""
    try:
        status = os.stat(path)  # noqa: PTH116 - far quicker, over a whole archive
    except (OSError, ValueError):
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    # SQLite's integers end in 1677 and 2262, and Windows dates a file that has no date 1601.
    return FileStat(status.st_size, status.st_mtime_ns % 2**63, status.st_ctime_ns % 2**63)


def fingerprint_of(path: str, size: int | None = None) -> str:
    """A hash of the size and of 320 KiB from across the file; "" if it cannot be read.

    With `size`, the one that the file had when only that much of it was there.
    """
    try:
        with open(path, "rb", buffering=0) as stream:  # noqa: PTH123 - as above
            size = os.fstat(stream.fileno()).st_size if size is None else size
            digest = hashlib.blake2b(b"%d " % size, digest_size=10)
            if size <= FULLY_SAMPLED:
                digest.update(stream.read(size))
            else:
                for sample in range(_SAMPLES):
                    stream.seek((size - _SAMPLE_BYTES) * sample // (_SAMPLES - 1))
                    digest.update(stream.read(_SAMPLE_BYTES))
    except OSError:
        return ""
    return f"v{digest.hexdigest()}"  # The letter keeps a spreadsheet from reading a number.


def twin_fingerprint(fingerprint: str, signature: str) -> str:
    """For a video whose samples are those of another, as uncompressed ones may be."""
    return f"{fingerprint}-{signature[-8:]}"


def sampled(fingerprint: str) -> str:
    """What `fingerprint_of` gives for the video that has this in its row."""
    return fingerprint.partition("-")[0]


def signature_of(path: str) -> str:
    """PICTURES-SOUNDS-START-WHOLE; "" if the file cannot be read.

    START hashes that many packets of each kind, which are those that a longer copy shares.
    Its first four digits are of the first packet alone.
    """
    return _signature(path, stat_of(path), None)


def opening(signature: str) -> str:
    """The digits of its first picture."""
    return "".join(signature.split("-")[2:3])[:4]


def signature_among(path: str, openings: Container[str]) -> str:
    """The file's signature, but only if it has one of these openings, which is quick to see."""
    alike = openings and opening(_signature(path, stat_of(path), (1, 0))) in openings
    return signature_of(path) if alike else ""


def unfinished(signature: str) -> str:
    """The signature of a file that is still being written, and so has no WHOLE."""
    return signature[: signature.rfind("-") + 1]


def change_of(row: Row, seen: Location | None, path: str) -> Change | None:
    """How the file, whose fingerprint is not the row's, is the row's video all the same."""
    if not (now := stat_of(path)):
        return None
    signature = row.signature and signature_among(path, {opening(row.signature)})
    if signature and signature == row.signature:
        return "retagged"
    before = sampled(row.fingerprint or (seen.fingerprint if seen else ""))
    if seen and 0 < seen.stat.size < now.size and fingerprint_of(path, seen.stat.size) == before:
        return "grown"
    with suppress(ValueError):
        pictures, sounds, start, whole = row.signature.split("-")
        counts = int(pictures), int(sounds)
        longer = not whole or int(signature.partition("-")[0]) > counts[0]
        if signature and longer and counts[0] >= _FEWEST_PACKETS:
            return "grown" if start in _signature(path, now, counts).split("-") else None
    return None


def holds(path: str, row: Row, seen: Location | None) -> bool:
    """Whether the file at `path` is the row's video."""
    if not (now := stat_of(path)):
        return False
    if not (expected := row.fingerprint or (seen.fingerprint if seen else "")):
        return not seen or seen.stat.size == now.size
    if seen and (seen.fingerprint, seen.stat) == (expected, now):
        return True
    if fingerprint_of(path) != sampled(expected):
        return change_of(row, seen, path) is not None
    rewritten = seen and seen.stat.modified != now.modified and now.size > FULLY_SAMPLED
    doubtful = (rewritten or expected != sampled(expected)) and row.signature
    return not doubtful or row.signature == signature_of(path)


def stated_duration(path: str) -> float:
    """Of the picture, by the file's header; 0 if that does not say."""
    from cliptell.video.opening import MediaFile, open_stream

    with suppress(InputError), MediaFile(path) as file:
        container, stream = open_stream(file)
        with container:
            known = stream.duration and stream.time_base and stream.duration * stream.time_base
            return float(known or (container.duration or 0) / 1e6)
    return 0


def relative(path: str, folder: str) -> str:
    """The absolute `path` as a `Location` keeps it."""
    if path.startswith(folder + os.sep):
        return path[len(folder) + 1 :]
    try:
        return os.path.relpath(path, folder)
    except ValueError:  # On another Windows drive.
        return path


def joined(folder: str, path: str) -> str:
    if os.sep == "/" and not path.startswith("/"):  # Far quicker than `join`.
        return os.path.normpath(f"{folder.rstrip('/')}/{path}")
    return os.path.normpath(os.path.join(folder, path))  # noqa: PTH118 - as above


def locate(place: str, seen: Location | None, folder: str) -> str:
    """The absolute path of a row's video: the first likely one that exists, or the likeliest."""
    likely = _likely_paths(place, seen, folder)
    first = next(likely)
    return first if os.path.lexists(first) else next(filter(os.path.lexists, likely), first)


def _likely_paths(place: str, seen: Location | None, folder: str) -> Iterator[str]:
    if seen:
        yield joined(folder, seen.path)
        yield joined(seen.folder, seen.path)
    yield joined(folder, place)
    if not seen:  # An old or typed row does not say which folder its name starts from.
        above = os.path.dirname(folder)  # noqa: PTH120 - far quicker, over a whole archive
        for base in (os.getcwd(), above, os.path.dirname(above)):  # noqa: PTH109, PTH120
            yield joined(base, place)


class _Packets:
    """The hash of one stream, and its state before the last packet that holds anything.

    That packet may be cut short, and a copy in progress may have zeros for the rest.
    """

    def __init__(self, limit: int | None) -> None:
        self._limit, self._seen = limit, 0
        self.whole = hashlib.sha256()
        self.count, self.start = 0, self.whole.digest()

    def add(self, data: bytes) -> None:
        if self._seen == self._limit if self._limit is not None else any(data[:256]):
            self.count, self.start = self._seen, self.whole.digest()
        self.whole.update(data)
        self._seen += 1


@lru_cache(1024)
def _signature(path: str, stat: FileStat | None, counts: tuple[int, int] | None) -> str:
    import av

    from cliptell.video.opening import MediaFile, open_stream

    pictures, sounds = (_Packets(count) for count in counts or (None, None))
    first, times = b"", []
    try:
        with MediaFile(path) as file:
            try:
                container, video = open_stream(file)
            except InputError:
                file.seek(0)
                return f"0-0--{hashlib.file_digest(file, 'sha256').hexdigest()[:16]}"
            is_jpeg = container.format.name in ("jpeg_pipe", "image2")
            with container, suppress(av.FFmpegError):
                for packet in container.demux(video, *container.streams.audio[:1]):
                    if not (data := bytes(packet)):
                        continue
                    if packet.stream_index != video.index:
                        sounds.add(data)
                        continue
                    first = first or data
                    # A photo's tags are inside its packet, before its tables.
                    pictures.add(data[max(data.rfind(b"\xff\xdb"), 0) :] if is_jpeg else data)
                    if packet.pts is not None:
                        times.append(packet.pts)
                    if (pictures.count, sounds.count) == counts:
                        break
                seconds = (max(times) - min(times)) * (video.time_base or 0) if times else 0
                pictures.whole.update(b"%d" % round(10 * seconds))
    except (InputError, OSError, IndexError):
        return ""
    start = hashlib.sha256(b"" if is_jpeg else first).hexdigest()[:4]
    start += hashlib.sha256(pictures.start + sounds.start).hexdigest()[:10]
    whole = hashlib.sha256(pictures.whole.digest() + sounds.whole.digest()).hexdigest()[:16]
    return f"{pictures.count}-{sounds.count}-{start}-{whole}"
