"""Decides what each named file still needs: captions, embeddings, speech or nothing."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from cliptell.archive.identity import Sighting, Stamp, relative
from cliptell.archive.index import video_key
from cliptell.archive.matching import Match, Matcher
from cliptell.archive.state import Maker
from cliptell.storage.rows import Key, Row
from cliptell.storage.writers import encodable


@dataclass(frozen=True, kw_only=True)
class Flags:
    """The command line's flags of the same names."""

    timeline: bool = False
    overwrite: bool = False
    recaption: bool = False
    discard_edits: bool = False
    retry_failed: bool = False
    keep_embeddings: bool = False
    speech: bool = False
    prune: bool = False


@dataclass(slots=True)
class Task:
    """What one file still needs."""

    file: str
    fingerprint: str = ""
    captions: bool = True
    embeddings: bool = False
    speech: bool = False
    keys: list[Key] = field(default_factory=list)
    """The rows that it has already."""
    texts: Sequence[str] = ()
    """The captions in them."""
    sighting: Sighting | None = None

    @property
    def needs_model(self) -> bool:
        return self.captions or self.embeddings

    @property
    def new_key(self) -> Key:
        """Of its row, once it has been captioned."""
        return self.keys[0][0] if self.keys else encodable(self.file), self.fingerprint


@dataclass
class Plan:
    tasks: list[Task] = field(default_factory=list)
    done: int = 0
    moved: int = 0
    copied: int = 0
    failures: list[str] = field(default_factory=list)
    """The errors of files that failed before and are not being tried again."""
    outdated: Counter[str] = field(default_factory=Counter)
    """For each other model, the files whose captions stay as it wrote them."""
    corrected: int = 0
    """Files that were to be captioned again, and in which a person's captions stay."""
    unmarked: int = 0
    """Files, of either kind, whose rows are too old to say which captions are a person's."""

    def drop_embeddings(self) -> None:
        left = [task for task in self.tasks if task.captions or task.speech]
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


@dataclass
class Planner:
    """Fills `plan`, a file at a time. It writes nothing."""

    plan: Plan
    flags: Flags
    model: str
    maker: Callable[[], Maker]
    matcher: Matcher
    seen: Mapping[Key, Sighting]
    """Where the index last saw each row's video."""
    embedded: set[str]
    reshaped: bool
    """Whether the rows were made with the opposite of `flags.timeline`."""
    sightings: dict[Key, Sighting] = field(default_factory=dict)
    """Where the videos are now."""

    def add(self, match: Match) -> bool:
        """Plan for one file, and say whether it is to be captioned."""
        plan, flags = self.plan, self.flags
        rows = [row for row in match.rows if row.captions] or match.original
        keys = match.keys
        before = next(filter(None, (self.seen.get(row.key) for row in rows or match.rows)), None)
        stamp = match.stamp or Stamp(-1, -1, -1)
        place = relative(match.place, self.matcher.folder)
        settings = before.settings if before else ""
        now = Sighting(place, self.matcher.folder, match.fingerprint, stamp, settings)

        if not rows:
            captions = not match.rows or self._tries_again(match, before)
            plan.failures += [] if captions else [match.rows[0].error or ""]
        else:
            captions = bool(match.fingerprint) and self._does_again(rows, settings)
        readable = bool(rows and match.fingerprint)
        embeddings = flags.keep_embeddings and readable and not self._has_embeddings(match)
        speech = flags.speech and (readable or captions)
        speech = speech and all(row.first("speech") is None for row in rows)

        if match.fingerprint and (rows or not captions):
            self.sightings.update(dict.fromkeys(keys, now))
        if captions or embeddings or speech:
            texts = [caption.text for row in rows for caption in row.captions]
            plan.tasks.append(
                Task(match.file, match.fingerprint, captions, embeddings, speech, keys, texts, now)
            )
            if captions:
                self.sightings[plan.tasks[-1].new_key] = now
        else:
            plan.done += bool(rows)
        plan.moved += match.moved
        plan.copied += bool(match.original)
        if model := not captions and _other_model(rows, self.model):
            plan.outdated[model] += 1
            plan.unmarked += not flags.recaption and not flags.overwrite and _is_unmarked(rows)
        if not captions and (flags.overwrite or (flags.recaption and model)):
            plan.count_kept(rows)
        return captions

    def _tries_again(self, match: Match, before: Sighting | None) -> bool:
        """Whether a file whose row has no caption gets another try."""
        row, flags = match.rows[0], self.flags
        if not row.error or flags.retry_failed or flags.overwrite:
            return True
        if flags.recaption and row.model != encodable(self.model):
            return True
        if not match.stamp or not match.fingerprint:
            return False
        if content := self.matcher.content(row):
            return content != match.fingerprint
        return not before or before.stamp[:2] != match.stamp[:2]

    def _does_again(self, rows: Sequence[Row], settings: str) -> bool:
        flags = self.flags
        if not flags.overwrite and not flags.recaption:
            return False
        everything = flags.overwrite or self.reshaped
        everything = everything or settings not in ("", self.maker().fingerprint)
        for caption in (caption for row in rows for caption in row.captions):
            same_model = caption.record.get("model") == encodable(self.model)
            # An unmarked caption is shown to be the model's if the model writes it again.
            free = caption.corrected is False or (caption.corrected is None and same_model)
            if (free or flags.discard_edits) and (everything or not same_model):
                return True
        return False

    def _has_embeddings(self, match: Match) -> bool:
        by_name = (video_key(row.key[0], "") for row in (*match.rows, *match.original))
        return match.fingerprint in self.embedded or not self.embedded.isdisjoint(by_name)


def _other_model(rows: Sequence[Row], model: str) -> str | None:
    """The model, if it is not `model`, that wrote a caption which no person has corrected."""
    for row in rows:
        for caption in row.captions:
            if not caption.corrected and (name := caption.record.get("model")) != model:
                return str(name) if name != encodable(model) else None
    return None


def _is_unmarked(rows: Sequence[Row]) -> bool:
    return any(caption.corrected is None for row in rows for caption in row.captions)
