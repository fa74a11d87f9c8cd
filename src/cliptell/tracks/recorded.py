"""When a video or photo was shot, by its own metadata. A file's dates are those of a copy."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

import av
from av.container import InputContainer
from av.video.stream import VideoStream
from PIL import ExifTags, Image

from cliptell.results import Span
from cliptell.tracks import TrackOptions
from cliptell.video.index import DEFAULT_RATE
from cliptell.video.opening import MediaFile, open_stream
from cliptell.video.photo import open_image
from cliptell.video.reader import Video
from cliptell.video.workers import Task, Worker

# Converters, editors and YouTube stamp a file with the time at which they wrote it.
_COPIERS = re.compile(r"handbrake|libebml|mkvmerge|makemkv|by google|davinci|adobe|mainconcept")
_SOFTWARE_TAGS = ("encoder", "handler_name", "product_name", "company_name", "writing_frontend")
_UNSET = ("0", "1601", "1904-01-01", "1969-12-31", "1970-01-01", "1980-01-01T00", "2000-01-01T00")
_STAMP = re.compile(
    r"(\d{4})[-:/.]?(\d\d)[-:/.]?(\d\d)"
    r"(?:[T ](\d\d:?\d\d(?::?\d\d)?)(?:\.\d+)? ?(Z|[-+]\d\d(?::?\d\d)?)?)?"
)
_SONY = re.compile(rb'<CreationDate value="([-+:.\dTZ]{19,40})"')
_AVCHD = re.compile(rb"MDPM.\x18(.)(...)\x19(....)", re.DOTALL)
_TAIL = 2**16  # bytes; Sony's XML ends the file


class Reader:
    """Files are opened in a worker process, as for captions."""

    def __init__(self, options: TrackOptions) -> None:
        self._worker = Worker(options.timeout)

    def read(self, path: str, captions: Collection[str] = ()) -> list[Span]:
        self._worker.submit(Task(read_recorded, path))
        return list(self._worker.collect())

    def close(self) -> None:
        self._worker.close()


def read_recorded(path: str) -> Iterator[Span]:
    """One span over the whole video, in ISO 8601, or none if the file does not say."""
    with MediaFile(path) as file:
        if image := open_image(file):
            text, duration = _first_valid([_exif_stamp(file, image)]), 1 / DEFAULT_RATE
        else:
            container, stream = open_stream(file)
            with container:
                text = _first_valid(_stamps(file, container, stream))
                duration = (container.duration or 0) / av.time_base
    if text and not duration:  # A live recording's header has none.
        with Video(path) as video:
            duration = video.duration
    if text:
        yield Span(0, duration, text)


def _exif_stamp(file: MediaFile, image: Image.Image) -> str:
    """Not `DateTime` or `DateTimeDigitized`, which an editor and a scanner set."""
    exif = Image.Exif()
    if file.peek(2) in (b"II", b"MM"):  # The image may be only the preview in a raw file.
        file.seek(0)
        exif.load_from_fp(file)
    else:
        exif = image.getexif()
    tags = exif.get_ifd(ExifTags.IFD.Exif)
    parts = ExifTags.Base.DateTimeOriginal, ExifTags.Base.OffsetTimeOriginal
    return "".join(str(tags.get(tag, "")).strip("\0 ") for tag in parts)


def _stamps(file: MediaFile, container: InputContainer, stream: VideoStream) -> Iterator[str]:
    """The most trusted first: what only a camera writes, then the file's time of creation."""
    tags = {key.lower(): value for key, value in (stream.metadata | container.metadata).items()}
    # Newer FFmpegs join the values of a tag that a file holds twice.
    tags["creation_time"] = tags.get("creation_time", "").partition(";")[0]
    yield tags.get("com.apple.quicktime.creationdate", "")
    yield tags.get("date_recorded", "")
    if sony := _SONY.search(file.peek(_TAIL, max(file.size - _TAIL, 0))):
        yield sony[1].decode()
    if stream.codec_context.name == "dvvideo":
        yield _dv_stamp(_first_packet(container, stream))
    elif container.format.name == "mpegts":
        yield _avchd_stamp(_first_packet(container, stream))

    day = tags.get("date", "")
    if ":" in day:
        yield day
    if not _COPIERS.search(_software(container)):
        created = tags.get("creation_time") or tags.get("modification_date", "")  # MXF has this
        yield _in_zone(created, tags.get("com.samsung.android.utc_offset"))
    if "purl" not in tags and "://" not in tags.get("comment", ""):  # else the day of an upload
        yield day


def _software(container: InputContainer) -> str:
    tables = [container.metadata, *(stream.metadata for stream in container.streams)]
    named = (v for tags in tables for key, v in tags.items() if key.lower() in _SOFTWARE_TAGS)
    return " ".join(named).lower()


def _in_zone(stamp: str, offset: str | None) -> str:
    with suppress(ValueError, OverflowError):
        zone = datetime.strptime(offset or "", "%z").tzinfo
        return datetime.fromisoformat(stamp).astimezone(zone).isoformat()
    return stamp


def _first_packet(container: InputContainer, stream: VideoStream) -> bytes:
    with suppress(av.FFmpegError):
        return bytes(next(container.demux(stream), b""))
    return b""


def _dv_stamp(frame: bytes) -> str:
    """From the packs of date and time in the three VAUX blocks (IEC 61834), which are in BCD."""
    offsets = (80 * block + 3 + 5 * pack for block in (3, 4, 5) for pack in range(15))
    packs = {frame[at]: frame[at + 2 : at + 5] for at in offsets if at + 5 <= len(frame)}
    if 0x62 not in packs or 0x63 not in packs:
        return ""
    (day, month, year), (second, minute, hour) = packs[0x62], packs[0x63]
    return (
        f"{19 if year > 0x90 else 20}{year:02x}-{month & 0x1F:02x}-{day & 0x3F:02x}"
        f"T{hour & 0x3F:02x}:{minute & 0x7F:02x}:{second & 0x7F:02x}"
    )


def _avchd_stamp(packet: bytes) -> str:
    """From the message that a camcorder puts before each key frame, in BCD."""
    if not (found := _AVCHD.search(packet.replace(b"\0\0\3", b"\0\0"))):
        return ""
    (zone,), digits = found[1], (found[2] + found[3]).hex()
    offset = f"{'-' if zone & 0x20 else '+'}{zone >> 1 & 0xF:02}:{30 * (zone & 1):02}"
    # Makers differ on whether the offset includes summer time, so it is then left out.
    return f"{digits[:8]}T{digits[8:]}{'' if zone & 0x40 else offset}"


def _first_valid(stamps: Iterable[str]) -> str | None:
    """Not one from the future, or from a clock that was never set."""
    tomorrow = str(datetime.now(UTC).date() + timedelta(days=1))
    for stamp in stamps:
        if not (found := _STAMP.match(stamp.strip())):
            continue
        day, time, zone = "-".join(found.groups()[:3]), found[4], found[5] or ""
        with suppress(ValueError):
            moment = (
                datetime.fromisoformat(f"{day}T{time}{zone}") if time else date.fromisoformat(day)
            )
            if day <= tomorrow and not moment.isoformat().startswith(_UNSET):
                return moment.isoformat()
    return None
