"""A video's captions, or any of its tracks: as subtitles, chapters, plain text or a table."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from cliptell.archive.export.destination import new_file, open_folder
from cliptell.archive.export.job import Job
from cliptell.archive.export.timecode import time_after
from cliptell.archive.hits import Hit
from cliptell.errors import InputError, UsageError
from cliptell.results import SPEECH, Span, segments_of
from cliptell.storage.writers import as_cell, csv_line, cues, encodable, one_line
from cliptell.tracks import TRACKS

# YouTube shows no chapters at all unless there are so many, and each lasts so many seconds.
_FEWEST_CHAPTERS, _SHORTEST_CHAPTER = 3, 10

Spans = list[Span]


def write_subtitles(job: Job) -> None:
    videos = _spans(job, "cue")
    _write(job, videos, {f".{job.format}": lambda spans: cues(spans, job.format)})


def write_text(job: Job) -> None:
    """A line for each span, after its time. A transcript is for reading, and has only the words."""

    def line(span: Span) -> str:
        time = "" if job.options.track == SPEECH else f"{_clock(span.start)} "
        return f"{time}{one_line(span.text)}\n"

    videos = _spans(job, "line")
    texts = [encodable("".join(map(line, spans))) for spans in videos.values()]
    if len(videos) > 1:
        names = (encodable(one_line(str(job.names[job.groups[video][0].path]))) for video in videos)
        texts = [f"{name}\n{text}" for name, text in zip(names, texts, strict=True)]
    with new_file(job) as out:
        out.write_text("\n".join(texts), encoding="utf-8", newline="")


def write_table(job: Job) -> None:
    """A CSV row for each span of a track, with its own values and when it was recorded."""
    rows = []
    for video, spans in _spans(job, "row").items():
        hit = job.groups[video][0]
        for span in spans:
            time = time_after(hit.recorded, span.start)
            rows.append({"file": hit.file, "recorded": time and time.isoformat()} | span.to_row())
    columns = list({column: None for row in rows for column in row})
    lines: list[Iterable[object]] = [
        columns,
        *([row.get(column) for column in columns] for row in rows),
    ]
    with new_file(job) as out:
        text = "".join(f"{csv_line(map(as_cell, cells))}\n" for cells in lines)
        out.write_text(text, encoding="utf-8-sig", newline="")  # Excel needs the mark.


def write_chapters(job: Job) -> None:
    """Titled by the chosen track, or else by a video's slides, or else by its captions."""
    videos = _spans(job, "chapter")
    for video, spans in videos.items():
        hits = job.groups[video]
        screen = _during(job, hits, "screen") if job.options.track in (None, "", "screen") else []
        titled = (span for span in screen if span.values.get("title"))
        slides = [Span(span.start, span.end, str(span.values["title"])) for span in titled]
        videos[video] = _chapters(slides or spans, hits[0].duration or 0)
    suffix = job.out.suffix.lower()
    written = map(_for_youtube, videos.values()) if suffix == ".txt" else videos.values()
    job.written = sum(map(len, written)), "chapter"
    infix = "" if suffix in (".txt", ".vtt") else ".chapters"
    writers = {f"{infix}.txt": _youtube_lines, f"{infix}.vtt": lambda spans: cues(spans, "vtt")}
    _write(job, videos, writers)
    unfit = sum(len(_long_enough(spans)) < _FEWEST_CHAPTERS for spans in videos.values())
    if unfit and suffix != ".vtt":
        needs = f"{_FEWEST_CHAPTERS} chapters of {_SHORTEST_CHAPTER} s or more"
        which = "this video" if len(videos) == 1 else f"{unfit:,} of these videos"
        job.note(f"YouTube needs {needs}, and will ignore those of {which}")


def _spans(job: Job, unit: str) -> dict[str, Spans]:
    """For each video that has any, the chosen segments, or what the track holds during them."""
    track = job.options.track
    videos = {}
    for video, hits in job.groups.items():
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
    if lacking := len(job.groups) - len(videos):
        job.note(f"No {track} in {lacking} of the {len(job.groups)} videos.", logging.INFO)
    job.written = sum(map(len, videos.values())), unit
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
        if one_line(span.text) and any(wanted[n] for n in segments_of(track, span, row.captions))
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


def _for_youtube(chapters: Spans) -> Spans:
    return long if len(long := _long_enough(chapters)) >= _FEWEST_CHAPTERS else chapters


def _youtube_lines(chapters: Spans) -> str:
    lines = "".join(f"{_clock(each.start)} {each.text}\n" for each in _for_youtube(chapters))
    # A description may hold no angle brackets.
    return encodable(lines.translate(str.maketrans("<>", "\u2039\u203a")))


def _clock(time: float) -> str:
    """Such as 2:05, or 1:02:05."""
    minutes, seconds = divmod(int(time), 60)
    head = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
    return f"{head}:{seconds:02}"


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
    with open_folder(job) as folder:
        for video, name in _stems(job, videos).items():
            for suffix, writer in writers.items():
                folder.offer_text(name + suffix, writer(videos[video]))
            job.advance(len(job.groups[video]))


def _stems(job: Job, videos: Iterable[str]) -> dict[str, str]:
    """A video's name, with its extension where another has its stem.

    Where videos have had one path, the name is for the one that is there. The others get a code.
    """
    paths = {video: job.groups[video][0].path for video in videos}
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
