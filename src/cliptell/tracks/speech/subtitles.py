"""Chooses among a video's own subtitles, in files beside it and in its tracks."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from av.stream import Disposition

from cliptell.errors import InputError
from cliptell.results import Span
from cliptell.storage.writers import one_line
from cliptell.tracks import TRACKS
from cliptell.tracks.speech.cues import ROUNDING, is_log, read_file, read_tracks, spoken
from cliptell.tracks.speech.languages import language_code
from cliptell.video.discover import VIDEO_SUFFIXES
from cliptell.video.opening import MediaFile, open_stream
from cliptell.video.reader import Video
from cliptell.video.sound import Sound

_SUFFIXES = frozenset({".srt", ".vtt", ".ass", ".ssa"})
_FLAGS = frozenset({"sdh", "cc", "hi", "default", "full", "sub", "subs", "subtitles", "auto"})
_PARTIAL = frozenset({"forced", "foreign", "signs", "songs"})
_OTHER_TRACKS = TRACKS.keys() - {"speech"}  # which may have been exported as subtitles
_NOT_DIALOGUE = {"commentary", "chapters", "thumbnails", "chat", "descriptions"}
_NOT_DIALOGUE_TRACK = Disposition.comment | Disposition.descriptions | Disposition.metadata
_DESCRIPTION = re.compile(
    r"(An?|Two|Three|Some\w*|People|There|(The|This|In th\w+) (video|clip|image|scene))\b.*\.",
    re.DOTALL,
)
_FULL = 0.6  # of the dialogue in the fullest subtitles; translations differ by less
_LONGEST_CUE = 4.0  # seconds that a cue counts for, since a sign may stay up for long


@dataclass
class _Subtitles:
    language: str | None
    partial: bool
    """Whether they are marked as holding only signs and foreign lines."""
    file: Path | None = None
    default: bool = False
    cues: list[Span] = field(default_factory=list)
    """On the player's clock."""


def read_subtitles(
    path: str, video: Video, sound: Sound, language: str | None, captions: Collection[str]
) -> list[Span]:
    """The speech of the best subtitles, or none. `language` is the code of the one to prefer."""
    heard = language_code(sound.track.language) if sound.track else None

    def rank(subtitles: _Subtitles) -> tuple[bool, ...]:
        return (
            subtitles.partial,
            language is None or subtitles.language != language,
            subtitles.file is None or subtitles.language is not None,
            heard is None or subtitles.language != heard,
            subtitles.file is None,
            not subtitles.default,
            subtitles.language != "en",
        )

    choices: list[list[Span]] = []
    for subtitles in sorted([*_beside(Path(path)), *_within(path, video)], key=rank):
        if subtitles.partial and not choices:
            break
        try:
            cues = read_file(subtitles.file) if subtitles.file else subtitles.cues
        except InputError:
            if choices:  # It would not have been the first choice.
                continue
            raise
        if is_log(cues) or (subtitles.file and _are_captions(cues, video, captions)):
            continue
        if speech := [
            Span(max(cue.start, 0), min(cue.end, sound.end), cue.text)
            for cue in spoken(cues)
            if cue.end > 0 and cue.start < sound.end
        ]:
            choices.append(speech)
    # A partial track is marked in many ways, or not at all, but it always says less.
    amounts = [sum(min(c.end - c.start, _LONGEST_CUE) for c in speech) for speech in choices]
    return next((s for s, n in zip(choices, amounts, strict=True) if n >= _FULL * max(amounts)), [])


def _beside(video: Path) -> Iterator[_Subtitles]:
    """For `a.mp4`: `a.srt`, `a.mp4.srt` and `a.en.srt`, but not the `a.old.srt` of `a.old.mp4`."""
    folder = video.absolute().parent
    names, video_stems = _listing(folder, folder.stat().st_mtime_ns)
    found = []
    for name in names:
        if not name.startswith(video.stem):
            continue
        stem = Path(name).stem
        own = video.name if stem.startswith(video.name) else video.stem
        ends = [edge.start() for edge in re.finditer(r"[-._ ]|$", stem)]
        if len(own) in ends and not any(stem[:e] in video_stems for e in ends if e > len(own)):
            found.append((stem[len(own) :], video.with_name(name)))
    for label, file in sorted(found, key=lambda pair: (len(pair[0]), pair[1])):
        words = re.findall(r"[^-._ ()\[\]]+", label.casefold())
        # "hi" is Hindi only where it cannot stand for the hearing impaired.
        languages = map(language_code, sorted(words, key=lambda word: word == "hi"))
        language = next(filter(None, languages), None)
        others = [w for w in words if w not in _FLAGS | _PARTIAL and not language_code(w)]
        if label.startswith("."):
            is_ours = language is not None or all(map(str.isalpha, others))
        else:  # `a_en.srt`, but not `a_2_en.srt`
            is_ours = not others
        if is_ours and (_NOT_DIALOGUE | _OTHER_TRACKS).isdisjoint(words) and file.is_file():
            unknown = "und" if others else None
            yield _Subtitles(language or unknown, _is_partial(words), file, "default" in words)


@lru_cache(maxsize=1)
def _listing(folder: Path, _modified: int) -> tuple[list[str], frozenset[str]]:
    """The names of a folder's subtitle files, and the stems of its videos."""
    try:
        names = [os.path.splitext(name) for name in os.listdir(folder)]  # noqa: PTH122, PTH208
    except OSError:
        names = []
    return (
        [stem + suffix for stem, suffix in names if suffix.lower() in _SUFFIXES],
        frozenset(stem for stem, suffix in names if suffix.lower() in VIDEO_SUFFIXES),
    )


def _within(path: str, video: Video) -> Iterator[_Subtitles]:
    with MediaFile(path) as file, open_stream(file)[0] as container:
        tracks = [
            track
            for track in container.streams.subtitles
            if track.codec_context is not None and track.codec_context.codec.text_sub
        ]
        for track, cues in zip(
            tracks, read_tracks(container, tracks) if tracks else (), strict=True
        ):
            names = (track.metadata.get(key, "") for key in ("title", "name", "handler_name"))
            words = re.findall(r"\w+", " ".join(names).casefold())
            if track.disposition & _NOT_DIALOGUE_TRACK or not _NOT_DIALOGUE.isdisjoint(words):
                continue
            yield _Subtitles(
                next(filter(None, map(language_code, [track.language, *words[:1]])), None),
                partial=bool(track.disposition & Disposition.forced) or _is_partial(words),
                default=bool(track.disposition & Disposition.default),
                cues=[Span(c.start - video.origin, c.end - video.origin, c.text) for c in cues],
            )


def _is_partial(words: list[str]) -> bool:
    return not _PARTIAL.isdisjoint(words) and {"full", "dialogue", "non"}.isdisjoint(words)


def _are_captions(cues: list[Span], video: Video, captions: Collection[str]) -> bool:
    """Whether cliptell wrote these. Its descriptions cover the whole video, with no gap."""
    starts = [*(cue.start for cue in cues), video.duration]
    ends = [0, *(cue.end for cue in cues)]
    if abs(starts[0] - video.source.times[0]) < ROUNDING:  # The picture may follow the sound.
        starts[0] = 0
    gapless = all(abs(start - end) < ROUNDING for start, end in zip(starts, ends, strict=True))
    texts = (one_line(cue.text) for cue in cues)
    return any(text in captions or (gapless and _DESCRIPTION.fullmatch(text)) for text in texts)
