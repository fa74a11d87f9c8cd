"""A file for each video: its captions or any track as subtitles, or its chapters."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from cliptell.archive.export.destination import new_file, open_folder
from cliptell.archive.export.job import Job, by_video
from cliptell.errors import InputError, UsageError
from cliptell.results import Span, segments_of
from cliptell.storage.writers import cues, encodable, one_line
from cliptell.tracks import TRACKS

if TYPE_CHECKING:
    from cliptell.archive.hits import Hit

_log = logging.getLogger(__name__)

# YouTube shows no chapters at all unless there are so many, and each lasts so many seconds.
_FEWEST_CHAPTERS, _SHORTEST_CHAPTER = 3, 10

Spans = list[Span]


def write_subtitles(job: Job) -> None:
    videos = _spans(job, job.options.track)
    _write(job, videos, {f".{job.format}": lambda spans: cues(spans, job.format)})


def write_chapters(job: Job) -> None:
    """Titled by the chosen track, or else by a video's slides, or else by its captions."""
    videos = _spans(job, job.options.track)
    for video, hits in by_video(job.hits).items():
        if job.options.track in (None, "screen"):
            slides = [
                Span(span.start, span.end, str(span.values["title"]))
                for span in _during(job, hits, "screen")
                if span.values.get("title")
            ]
            if slides:
                videos[video] = slides
        if video in videos:
            videos[video] = _chapters(videos[video], hits[0].duration or 0)
    infix = "" if job.out.suffix.lower() in (".txt", ".vtt") else ".chapters"
    writers = {f"{infix}.txt": _youtube_lines, f"{infix}.vtt": lambda spans: cues(spans, "vtt")}
    _write(job, videos, writers)
    unfit = sum(not _suits_youtube(_long_enough(spans)) for spans in videos.values())
    if unfit and job.out.suffix.lower() != ".vtt":
        _log.warning(
            "YouTube needs %d chapters of %d s or more, and will ignore those of %s",
            _FEWEST_CHAPTERS,
            _SHORTEST_CHAPTER,
            "this video" if len(videos) == 1 else f"{unfit:,} of these videos",
        )


def _spans(job: Job, track: str | None) -> dict[str, Spans]:
    """For each video that has any, the chosen segments, or what a track holds during them."""
    groups = by_video(job.hits)
    videos = {}
    for video, hits in groups.items():
        spans = (
            _during(job, hits, track) if track else [Span(h.start, h.end, h.caption) for h in hits]
        )
        if spans:
            videos[video] = sorted(spans, key=lambda span: span.start)
        else:
            job.left_out += len(hits)
    if not videos:
        if track not in TRACKS:
            raise UsageError(f"unknown track {track!r}; choose from {', '.join(TRACKS)}")
        flag = TRACKS[track].flag
        cure = f"; cliptell caption --{flag} adds it" if flag else ""
        raise InputError(job.archive.paths[0], f"has no {track} track for these segments{cure}")
    return videos


def _during(job: Job, hits: list[Hit], track: str) -> Spans:
    """The spans that belong to `hits`. Hiding a caption does not hide what was said then."""
    row, chosen = job.video(hits[0]).row, {(hit.start, hit.end) for hit in hits}
    wanted = [(part.start, part.end) in chosen for part in row.captions]
    if all(own or not part.text for own, part in zip(wanted, row.captions, strict=True)):
        wanted = [True] * len(wanted)
    return [
        span
        for span in row.tracks.get(track, ())
        if span.text.strip() and any(wanted[n] for n in segments_of(track, span, row.captions))
    ]


def _chapters(spans: Iterable[Span], duration: float) -> Spans:
    """From 0 to the end without gaps, with a new one wherever the title changes."""
    starts: list[tuple[float, str]] = []
    for span in spans:
        title, duration = one_line(span.text), max(duration, span.end)
        if not starts or (title != starts[-1][1] and span.start > starts[-1][0]):
            starts.append((span.start if starts else 0.0, title))
    ends = [*(start for start, _ in starts[1:]), duration]
    return [Span(start, end, title) for (start, title), end in zip(starts, ends, strict=True)]


def _long_enough(chapters: Spans) -> Spans:
    """Without those that are too short for YouTube, unless a run of them is long enough."""
    kept: Spans = []
    run: Span | None = None
    for chapter in chapters:
        run = (
            chapter if run is None or _is_long(chapter) else Span(run.start, chapter.end, run.text)
        )
        if _is_long(run):
            kept.append(run)
            run = None
    return _chapters(kept, chapters[-1].end) if kept else []


def _is_long(chapter: Span) -> bool:
    return int(chapter.end) - int(chapter.start) >= _SHORTEST_CHAPTER


def _suits_youtube(chapters: Spans) -> bool:
    return len(chapters) >= _FEWEST_CHAPTERS


def _youtube_lines(chapters: Spans) -> str:
    if _suits_youtube(long := _long_enough(chapters)):
        chapters = long
    lines = []
    for chapter in chapters:
        minutes, seconds = divmod(int(chapter.start), 60)
        time = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
        # A description may hold no angle brackets.
        title = chapter.text.translate(str.maketrans("<>", "\u2039\u203a"))
        lines.append(f"{time}:{seconds:02} {encodable(title)}\n")
    return "".join(lines)


def _write(
    job: Job, videos: Mapping[str, Spans], writers: Mapping[str, Callable[[Spans], str]]
) -> None:
    """One file if `job.out` ends as one of `writers`, or else a folder laid out as the videos."""
    if writer := writers.get(job.out.suffix.lower()):
        if len(videos) > 1:
            raise UsageError(
                f"a {job.format} file describes one video, and there are {len(videos):,}; "
                "give --out a folder, for a file each"
            )
        with new_file(job) as out:
            out.write_text(writer(*videos.values()), encoding="utf-8", newline="")
        return
    groups = by_video(job.hits)
    with open_folder(job) as folder:
        for video, name in _stems(job, {video: groups[video][0].path for video in videos}).items():
            for suffix, writer in writers.items():
                folder.offer_text(name + suffix, writer(videos[video]))
            job.advance(len(groups[video]))


def _stems(job: Job, paths: Mapping[str, Path]) -> dict[str, str]:
    """A video's name, with its extension where another has its stem.

    Where videos have had one path, the name is for the one that is there. The others get a code.
    """
    uses = Counter(paths.values())
    stems = Counter(job.names[path].with_suffix("") for path in uses)
    names = {}
    for video, path in paths.items():
        stem = job.names[path].with_suffix("")
        name = str(stem if stems[stem] == 1 else job.names[path])
        names[video] = (
            name if uses[path] == 1 or job.archive.media(video) else f"{name}-{video[:8]}"
        )
    return names
