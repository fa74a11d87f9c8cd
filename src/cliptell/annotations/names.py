"""How a name in an annotation file relates to a video's id and to a file."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cliptell.video.discover import IMAGE_SUFFIXES, VIDEO_SUFFIXES


class Name(NamedTuple):
    """A path in parts. Only a known media extension is one, so `a.v2` is all stem."""

    folders: tuple[str, ...]
    stem: str
    suffix: str

    @classmethod
    def parse(cls, text: str) -> "Name":
        *folders, file = [part for part in text.split("/") if part not in ("", ".")] or [text]
        stem, dot, extension = file.rpartition(".")
        suffix = f"{dot}{extension}".lower()
        if stem and (suffix in VIDEO_SUFFIXES or suffix in IMAGE_SUFFIXES):
            return cls(tuple(folders), stem, suffix)
        return cls(tuple(folders), file, "")

    @property
    def folder(self) -> str:
        """The innermost folder, in lower case, or ""."""
        return self.folders[-1].casefold() if self.folders else ""

    def shared_folders(self, other: "Name") -> int:
        """How many of the innermost folders are the same in both."""
        count = 0
        for mine, theirs in zip(reversed(self.folders), reversed(other.folders), strict=False):
            if mine.casefold() != theirs.casefold():
                break
            count += 1
        return count


def video_ids(written: Iterable[str]) -> dict[str, str]:
    """An id for each name: its stem, and as much more as tells it from others with that stem."""
    by_stem: dict[str, dict[str, Name]] = defaultdict(dict)
    for text in dict.fromkeys(written):
        name = Name.parse(text)
        by_stem[name.stem][text] = name
    ids = {}
    for stem, names in by_stem.items():
        ids.update(dict.fromkeys(names, stem) if len(names) == 1 else _told_apart(names))
    return ids


def _told_apart(names: dict[str, Name]) -> dict[str, str]:
    places = {name.folders for name in names.values()}
    depth = 0
    while len({_innermost(place, depth) for place in places}) < len(places):
        depth += 1
    suffixes = Counter(name.folders for name in set(names.values()) if name.suffix)
    return {
        text: "/".join((*_innermost(name.folders, depth), name.stem))
        + (name.suffix if suffixes[name.folders] > 1 else "")
        for text, name in names.items()
    }


def _innermost(folders: tuple[str, ...], depth: int) -> tuple[str, ...]:
    return folders[-depth:] if depth else ()


def clip_id(video: str, span: tuple[float, float] | None) -> str:
    return video if span is None else f"{video}@{span[0]:.12g}-{span[1]:.12g}"


def counted(names: Sequence[str], noun: str) -> str:
    """Such as "5 clips (a, b, c, ...)"."""
    shown = ", ".join([*names[:3], "..."] if len(names) > 3 else names)
    return f"{len(names):,} {noun}{'' if len(names) == 1 else 's'} ({shown})"
