"""Decides what each named file still needs: captions, embeddings, tracks or nothing."""

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cliptell.archive.identity import FileStat, Location, relative, sampled
from cliptell.archive.index import video_key
from cliptell.archive.matching import Match, Matcher
from cliptell.archive.options import RunOptions
from cliptell.archive.tracking import tracks_to_read
from cliptell.describers.options import ModelOptions
from cliptell.describers.protocols import Describer
from cliptell.rows.merge import has_fixed_cuts
from cliptell.rows.row import Key, Row
from cliptell.storage.writers import encodable
from cliptell.tracks import TRACKS

_QUESTION = ("prompt", "detail")
"""The options under which a model says another kind of thing."""


class ModelInfo(NamedTuple):
    """What is known of a model that another process has loaded."""

    name: str
    fingerprint: str
    embedding_space: tuple[str, str] | None = None


Model = Describer | ModelInfo


@dataclass(slots=True)
class Task:
    """What one file still needs."""

    file: str
    """As its row spells it."""
    path: str
    """As this process opens it."""
    timeline: bool | None
    tracks: Sequence[str]
    """Those to read for it, beside the ones that come with captions."""
    captions: bool = True
    embeddings: bool = False
    fingerprint: str = ""
    stat: FileStat | None = None
    keys: Sequence[Key] = ()
    """The rows that it has already."""
    texts: Sequence[str] = ()
    """The captions in them."""
    grown: bool = False

    @property
    def needs_model(self) -> bool:
        return self.captions or self.embeddings


@dataclass
class Plan:
    tasks: list[Task] = field(default_factory=list)
    done: int = 0
    moved: int = 0
    copied: int = 0
    removed: int = 0
    """Files that are passed over, since a person removed them from the archive."""
    failures: list[str] = field(default_factory=list)
    """The errors of files that failed before and are not being tried again."""
    outdated: Counter[str] = field(default_factory=Counter)
    """For each other model, the files whose captions stay as it wrote them."""
    unasked: int = 0
    """Files whose captions stay, though they answer another prompt or are of another length."""
    corrected: int = 0
    """Files that were to be captioned again, and in which what a person wrote stays."""
    unmarked: int = 0
    """Files, of either kind, whose rows are too old to say which captions are a person's."""
    needs_backup: bool = False
    """Whether the run replaces something that it cannot write again."""

    def drop_embeddings(self) -> None:
        left = [task for task in self.tasks if task.captions or task.tracks]
        for task in left:
            task.embeddings = False
        self.done += len(self.tasks) - len(left)
        self.tasks = left

    def count_kept(self, rows: Sequence[Row]) -> None:
        """Count a file that was to be captioned again, if a caption of it had to stay."""
        if _is_unmarked(rows):
            self.unmarked += 1
        elif any(caption.corrected for row in rows for caption in row.captions):
            self.corrected += 1


def settings_of(options: ModelOptions, model: Model) -> dict[str, Any]:
    """What a row says of how it was captioned. An endpoint's address may hold a secret."""
    chosen = {name: getattr(options, name) for name in (*_QUESTION, "profile", "beam", "frames")}
    unusual = {
        name: value for name, value in chosen.items() if value != getattr(ModelOptions, name)
    }
    return unusual | {"digest": _digest(model.fingerprint)}


@dataclass
class Planner:
    """Fills `plan`, a file at a time. It writes nothing."""

    plan: Plan
    run: RunOptions
    options: ModelOptions
    model: Callable[[], Model]
    """Loads the model, which a finished archive is spared."""
    matcher: Matcher
    seen: Mapping[Key, Location]
    """Where the index last saw each row's video."""
    embedded: set[str]
    old_timelines: bool
    """Whether the rows that are too old to say so are timelines."""
    locations: dict[Key, Location] = field(default_factory=dict)
    """Where the videos are now."""

    def add(self, match: Match) -> bool:
        """Plan for one file, and say whether it is to be captioned."""
        plan, run = self.plan, self.run
        rows = match.captioned or match.original
        before = next(filter(None, (self.seen.get(row.key) for row in rows or match.rows)), None)
        old_settings = before.settings if before else ""
        grown, readable = match.change == "grown", bool(rows and match.fingerprint)

        if rows:
            main = main_row(rows)
            timeline = self._kind_for(main)
            captions = readable and (grown or self._does_again(main, timeline, old_settings))
            embeddings = readable and bool(run.keep_embeddings) and not self._has_embeddings(match)
            if embeddings and not captions:
                timeline = self._is_timeline(main)
            tracks = self._missing_tracks(main, grown) if readable else []
            self._count(rows, main, captions)
        else:
            captions = not match.rows or self._tries_again(match, before)
            plan.failures += [] if captions else [match.rows[0].error or ""]
            timeline, embeddings, tracks = run.timeline, False, [*run.tracks] if captions else []

        if captions or embeddings or tracks or match.change:
            tracks = tracks_to_read(tracks)
        if captions or embeddings or tracks:
            path = match.path if run.base else match.file
            texts = [caption.text for row in rows for caption in row.captions]
            about = match.fingerprint, match.stat, match.keys, texts, grown
            plan.tasks.append(
                Task(match.file, path, timeline, tracks, captions, embeddings, *about)
            )
        else:
            plan.done += bool(rows)
        self._note_location(match, captions, old_settings)
        plan.moved += match.moved
        plan.copied += bool(match.original)
        return captions

    def _note_location(self, match: Match, captions: bool, old_settings: str) -> None:
        if not match.fingerprint or not match.stat:
            return
        folder, keys = self.matcher.folder, match.keys
        place = relative(match.path, folder)
        now = Location(place, folder, match.fingerprint, match.stat, old_settings)
        # Until a row is captioned again, its old location shows why it has to be.
        if match.change != "grown" and (match.captioned or match.original or not captions):
            self.locations |= dict.fromkeys(keys, now)
        if captions:
            for name, _ in keys or [(encodable(match.file), "")]:
                self.locations[name, match.fingerprint] = now
        for row in match.replaced:
            if row.key not in self.seen and sampled(row.fingerprint) == sampled(match.fingerprint):
                # A time that no file has makes `holds` compare in full, as a twin needs.
                stat = FileStat(match.stat.size, -1, -1)
                self.locations[row.key] = Location(place, folder, row.fingerprint, stat)

    def _tries_again(self, match: Match, before: Location | None) -> bool:
        """Whether a file whose row has no caption gets another try."""
        row, run = match.rows[0], self.run
        if not row.error or run.retry_failed or run.overwrite:
            return True
        if run.recaption and not self._is_this_model(row.model):
            return True
        if not match.stat or not match.fingerprint:
            return False
        if content := self.matcher.content(row):
            return content != match.fingerprint
        return not before or before.stat[:2] != match.stat[:2]

    def _is_timeline(self, row: Row) -> bool:
        said = row.facts.get("timeline") or (self.old_timelines and not row.settings)
        return bool(said) or len({caption[:2] for caption in row.captions}) > 1

    def _kind_for(self, row: Row) -> bool | None:
        """Whether the row is to be a timeline if it is captioned again."""
        if has_fixed_cuts(row) and not self.run.discard_edits:
            return self._is_timeline(row)
        return (self._is_timeline(row) or None) if self.run.timeline is None else self.run.timeline

    def _does_again(self, row: Row, timeline: bool | None, old_settings: str) -> bool:
        run = self.run
        reshaped = timeline is not None and timeline != self._is_timeline(row)
        if reshaped and row.duration and (run.timeline or run.recaption):
            return True
        if not run.overwrite and not run.recaption:
            return False
        # An unmarked caption is shown to be the model's if the model writes it again.
        free = [
            caption
            for caption in row.captions
            if run.discard_edits
            or caption.corrected is False
            or (caption.corrected is None and self._is_this_model(caption.model))
        ]
        if not free:
            return False
        if run.overwrite or self._answers_another_question(row):
            return True
        models = [caption.model for caption in free] if run.discard_edits else [row.model]
        if not all(map(self._is_this_model, models)):
            return True
        digest = row.settings.get("digest") or _digest(old_settings)
        return bool(digest != _digest(self.model().fingerprint))

    def _missing_tracks(self, row: Row, grown: bool) -> list[str]:
        if not self.run.tracks and not grown:
            return []
        has = row.tracks
        asked = [name for name in self.run.tracks if name not in has or self.run.overwrite]
        partial = [name for name in has if grown and name in TRACKS and TRACKS[name].flag]
        return list(dict.fromkeys(asked + partial))

    def _has_embeddings(self, match: Match) -> bool:
        rows = (*match.rows, *match.original)
        keys = {match.fingerprint, *(video_key(row.key[0], "") for row in rows)}
        keys |= {*map(self.matcher.content, rows)} if match.change == "retagged" else set()
        return not self.embedded.isdisjoint(keys)

    def _is_this_model(self, name: str) -> bool:
        return encodable(name) == encodable(self.options.model_name)

    def _answers_another_question(self, row: Row) -> bool:
        then = (row.settings.get(name, getattr(ModelOptions, name)) for name in _QUESTION)
        return [*then] != [getattr(self.options, name) for name in _QUESTION]

    def _count(self, rows: Sequence[Row], main: Row, captions: bool) -> None:
        """Note what the user may not expect, so that it can be told."""
        plan, run = self.plan, self.run
        other_question = self._answers_another_question(main)
        if captions:
            plan.needs_backup |= other_question or run.discard_edits
            return
        models = (caption.model for caption in main.captions if not caption.corrected)
        other_model = next((name for name in models if not self._is_this_model(name)), None)
        if other_model:
            plan.outdated[other_model] += 1
        plan.unasked += other_question
        if run.timeline and main.duration and not self._is_timeline(main):
            plan.unmarked += _is_unmarked(rows)
            plan.corrected += not _is_unmarked(rows)
        elif run.overwrite or (run.recaption and (other_model or other_question)):
            plan.count_kept(rows)
        elif other_model:
            plan.unmarked += _is_unmarked(rows)


def main_row(rows: Sequence[Row]) -> Row:
    """Of a video's rows, the one that cliptell wrote."""
    return next((row for row in rows if row.model), rows[0])


def _is_unmarked(rows: Sequence[Row]) -> bool:
    return any(caption.corrected is None for row in rows for caption in row.captions)


def _digest(fingerprint: str) -> str:
    return hashlib.blake2b(fingerprint.encode(), digest_size=5).hexdigest()
