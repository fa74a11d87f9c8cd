"""A video's own subtitles, in a file beside it or in one of its tracks. FFmpeg parses both."""

import io
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition
from av.subtitles.stream import SubtitleStream
from av.subtitles.subtitle import AssSubtitle

from cliptell.errors import InputError
from cliptell.results import Speech
from cliptell.storage.writers import one_line
from cliptell.text.encoding import to_text
from cliptell.video.discover import VIDEO_SUFFIXES
from cliptell.video.opening import MediaFile, open_stream
from cliptell.video.reader import Video
from cliptell.video.sound import main_track

MAX_BYTES = 16 * 2**20
"""Of a subtitle file. A feature film's has a hundredth of it."""

_FORMATS = {".srt": "srt", ".vtt": "webvtt", ".ass": "ass", ".ssa": "ass"}
_LANGUAGE = re.compile(r"[a-z]{2,}(-[a-z0-9]+)*(\.(sdh|cc|hi|default))?", re.IGNORECASE)
_SOUND_EFFECT = re.compile(r"\[[^][]*\]|^\([^()]*\)$|[♪♫]")
# Drones write their exposure for each frame as subtitles.
_TELEMETRY = re.compile(r"(?=.*\bISO\W*\d)(?=.*\b(shutter|SS)\W*\d)", re.IGNORECASE)
_DESCRIPTION = re.compile(
    r"(An?|Two|Three|Some\w*|People|There|(The|This|In th\w+) (video|clip|image|scene))\b.*\.",
    re.DOTALL,
)
_ROUNDING = 0.002


def read_subtitles(
    path: str, video: Video, end: float, language: str | None, captions: Collection[str]
) -> list[Speech]:
    """The first subtitles that hold speech, on the player's clock up to `end`; or else none."""
    for cues, zero in _choices(path, video, language, captions):
        if cues and not _TELEMETRY.match(one_line(cues[0].text)):
            speech = [
                Speech(max(cue.start - zero, 0), min(cue.end - zero, end), cue.text)
                for cue in _spoken(cues)
                if cue.end > zero and cue.start - zero < end
            ]
            if speech:
                return speech
    return []


def _choices(
    path: str, video: Video, language: str | None, captions: Collection[str]
) -> Iterator[tuple[list[Speech], float]]:
    """Each set of cues, best first, with the time at which a player's clock starts."""
    for sidecar in _beside(Path(path), language):
        if not _are_captions(cues := _read_file(sidecar), video, captions):
            yield cues, 0.0
    with MediaFile(path) as file:
        container, _ = open_stream(file)
        with container:
            if tracks := _tracks(container):
                for cues in _read_tracks(container, tracks):
                    yield cues, video.origin


def _beside(video: Path, language: str | None) -> list[Path]:
    """For `a.mp4`: `a.srt`, `a.mp4.srt` and `a.en.srt`, but not the `a.old.srt` of `a.old.mp4`."""
    folder = video.absolute().parent
    names, other_stems = _listing(folder, folder.stat().st_mtime_ns)
    found = {}
    for name in names:
        if name.startswith(f"{video.stem}."):
            stem = Path(name).stem
            own = video.name if f"{stem}.".startswith(f"{video.name}.") else video.stem
            tag = stem[len(own) + 1 :].lower()
            if not tag or (
                _LANGUAGE.fullmatch(tag) and tag != "forced" and stem not in other_stems
            ):
                code = re.split(r"[-.]", tag)[0]
                found[video.with_name(name)] = (code != language, bool(tag), code != "en", name)
    return sorted(found, key=found.__getitem__)


@lru_cache(maxsize=1)
def _listing(folder: Path, _modified: int) -> tuple[list[str], frozenset[str]]:
    """The names of a folder's subtitle files, and the stems of its videos."""
    try:
        names = [os.path.splitext(name) for name in os.listdir(folder)]  # noqa: PTH122, PTH208
    except OSError:
        names = []
    return (
        [stem + suffix for stem, suffix in names if suffix.lower() in _FORMATS],
        frozenset(stem for stem, suffix in names if suffix.lower() in VIDEO_SUFFIXES),
    )


def _read_file(path: Path) -> list[Speech]:
    if not path.is_file():
        return []
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(path, f"is over the limit of {MAX_BYTES >> 20} MiB for subtitles")
        text = to_text(path.read_bytes()).strip()
    except OSError as error:
        raise InputError(path, f"cannot be read: {error.strerror}") from error
    except ValueError as error:
        raise InputError(path, str(error)) from None
    if text in ("", "WEBVTT"):
        return []
    data = io.BytesIO(f"{text}\n".encode())
    with suppress(av.FFmpegError), av.open(data, "r", _FORMATS[path.suffix.lower()]) as file:
        (cues,) = _read_tracks(file, list(file.streams.subtitles))
        if cues:
            return cues
    raise InputError(path, "cannot be read as subtitles; mend it, or move it away from the video")


def _tracks(container: InputContainer) -> list[SubtitleStream]:
    """Those in the sound's language first. A forced track holds only signs and foreign lines."""
    sound = main_track(container)
    return sorted(
        (
            track
            for track in container.streams.subtitles
            if track.codec_context is not None
            and track.codec_context.codec.text_sub
            and not track.disposition & Disposition.forced
        ),
        key=lambda track: (
            track.language != (sound and sound.language),
            not track.disposition & Disposition.default,
        ),
    )


def _read_tracks(container: InputContainer, tracks: list[SubtitleStream]) -> list[list[Speech]]:
    cues: dict[int, list[Speech]] = {track.index: [] for track in tracks}
    with suppress(av.FFmpegError, OSError, IndexError):  # A file cut short has its earlier cues.
        for packet in container.demux(*tracks):
            if not packet.size or packet.pts is None:
                continue
            start = float(packet.pts * packet.time_base)
            end = start + float(max(packet.duration or 0, 0) * packet.time_base)
            with suppress(av.FFmpegError):
                cues[packet.stream_index] += (
                    Speech(start, end, part.dialogue.decode(errors="replace"))
                    for part in packet.decode()
                    if isinstance(part, AssSubtitle)
                )
    return [sorted(track, key=lambda cue: cue.start) for track in cues.values()]


def _are_captions(cues: list[Speech], video: Video, captions: Collection[str]) -> bool:
    """Whether cliptell wrote these. Its descriptions cover the whole video, with no gap."""
    starts = [*(cue.start for cue in cues), video.duration]
    ends = [0, *(cue.end for cue in cues)]
    if abs(starts[0] - video.source.times[0]) < _ROUNDING:  # The picture may follow the sound.
        starts[0] = 0
    gapless = all(abs(start - end) < _ROUNDING for start, end in zip(starts, ends, strict=True))
    return any(
        one_line(c.text) in captions or (gapless and _DESCRIPTION.fullmatch(c.text)) for c in cues
    )


def _spoken(cues: Iterable[Speech]) -> Iterator[Speech]:
    """Without "[music]" and the like, and without the line that a rolling cue carries over."""
    last_line, last_end = "", 0.0
    for cue in cues:
        lines = [one_line(_SOUND_EFFECT.sub("", line.strip())) for line in cue.text.splitlines()]
        lines = [line for line in lines if any(map(str.isalnum, line))]
        carried = lines[:1] == [last_line] and cue.start < last_end + _ROUNDING
        if text := " ".join(lines[carried:]):
            yield Speech(cue.start, cue.end, text)
        last_line, last_end = lines[-1] if lines else "", cue.end
