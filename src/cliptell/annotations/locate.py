"""Finds the file of each annotated video."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from cliptell.annotations import msvd
from cliptell.annotations.cells import visible
from cliptell.annotations.dataset import Dataset
from cliptell.annotations.names import Name, counted
from cliptell.errors import InputError
from cliptell.video.discover import VIDEO_SUFFIXES, find_videos

logger = logging.getLogger(__name__)


def locate_videos(dataset: Dataset, folder: str | os.PathLike[str]) -> Dataset:
    """Fill each example's `path` from a folder and its subfolders, and drop those with no file.

    One warning counts the captions without videos and the videos without captions. Raises
    `InputError` if no video is found, or if a name could mean either of two files.
    """
    folder = Path(folder)
    if not os.path.isdir(folder):  # noqa: PTH112 - unlike Path.is_dir, it never raises
        raise InputError(folder, "is not a folder" if os.path.lexists(folder) else "no such folder")
    files = _Files(folder)
    wanted = {e.video: [Name.parse(name) for name in e.names or (e.video,)] for e in dataset}
    paths = files.match(wanted)

    found = tuple(replace(e, path=paths[e.video]) for e in dataset if e.video in paths)
    absent = [video for video in wanted if video not in paths]
    used = set(paths.values())
    unused = [path.name for path in files.names if path not in used]
    if absent and not found:
        there = counted(unused, "other video") if unused else "no videos at all"
        raise InputError(
            folder, f"has none of the {counted(absent, 'annotated video')}, but {there}"
        )
    notes = []
    if absent:
        notes.append(f"skipped {counted(absent, 'annotated video')} with no file")
    if unused:
        notes.append(f"{counted(unused, 'video')} without captions")
    if files.moved:
        notes.append(f"{counted(files.moved, 'video')} found in another folder than the one named")
    if notes:
        total = f"found {len(paths):,} of {len(wanted):,} annotated videos"
        logger.warning("%s: %s", folder, "; ".join([total, *notes]))
    return Dataset(found)


class _Files:
    """The videos under one folder, by name."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.moved: list[str] = []
        self.names = {path: _name_of(path) for path in find_videos(folder)}
        self._root = _name_of(folder / "_").folders
        self._folders = {
            part.casefold()
            for name in self.names.values()
            for part in name.folders[len(self._root) :]
        }
        self._exact: dict[str, list[Path]] = defaultdict(list)
        self._loose: dict[str, list[Path]] = defaultdict(list)
        self._by_folder: dict[tuple[str, str], list[Path]] = defaultdict(list)
        for path, name in self.names.items():
            self._by_folder[name.folder, name.stem].append(path)
            self._exact[name.stem].append(path)
            self._loose[_loosely(name.stem)].append(path)

    def match(self, wanted: dict[str, list[Name]]) -> dict[str, Path]:
        """A file for each video that has one. Exact names choose first."""
        stems = Counter(names[0].stem for names in wanted.values())
        paths: dict[str, Path] = {}
        for video, names in wanted.items():
            for name in names:
                alone = _is_stem(video) and stems[name.stem] <= 1
                # Some datasets have a video.mp4 in each of many thousand folders.
                candidates = self._by_folder.get((name.folder, name.stem))
                if candidates is None:
                    candidates = self._exact.get(name.stem, []) if alone or not name.folders else []
                if path := self._choose(video, name, candidates, alone=alone):
                    paths[video] = path
                    break

        # MSVD's clips go by two names, and its mapping often lies with or above the videos.
        other_names: dict[str, str] = {}
        for place in (
            (self.folder.absolute().parent, self.folder) if len(paths) < len(wanted) else ()
        ):
            for number, clip in msvd.read_mapping(place).items():
                other_names |= {number: clip, clip: number}
        loose = Counter(_loosely(names[0].stem) for names in wanted.values())
        for video, (name, *_) in wanted.items():
            if video not in paths and _is_stem(video) and loose[_loosely(name.stem)] == 1:
                key = _loosely(other_names.get(name.stem, name.stem))
                if path := self._choose(video, name, self._loose.get(key, []), alone=True):
                    paths[video] = path

        owners: dict[Path, str] = {}
        for video, path in paths.items():
            if owners.setdefault(path, video) != video:
                raise InputError(
                    path,
                    f"could be {owners[path]} or {video} of the annotations; "
                    "name each video in one way, with its folder and extension",
                )
        return paths

    def _choose(self, video: str, name: Name, paths: Iterable[Path], *, alone: bool) -> Path | None:
        """The best of the files with this stem. `alone`: no other annotated video has the stem."""
        ranked: dict[tuple[bool, int, bool, bool], list[Path]] = defaultdict(list)
        for path in paths:
            file = self.names[path]
            exact_place = file.folders == (*self._root, *name.folders)
            shared = name.shared_folders(file)
            same_suffix = name.suffix == file.suffix
            if not alone and not (
                (exact_place or shared >= max(1, video.count("/")))
                and (same_suffix or not Name.parse(video).suffix)
            ):
                continue
            if not shared and name.folder in self._folders:
                continue  # the folder that it names is here, and this file is from another
            # A bare stem says nothing of where its file is; a file name is also a relative path.
            in_place = exact_place and bool(name.folders or name.suffix or not alone)
            ranked[in_place, shared, same_suffix, file.suffix in VIDEO_SUFFIXES].append(path)
        if not ranked:
            return None
        rank = max(ranked)
        best = ranked[rank]
        if len(best) > 1 and not all(best[0].samefile(other) for other in best):
            first, second = (path.relative_to(self.folder) for path in best[:2])
            raise InputError(
                self.folder,
                f"the annotated video {video} could be {first} or {second}; "
                "write its folder and extension in the annotations, or search a narrower folder",
            )
        if name.folders and not rank[1]:
            self.moved.append(video)
        return best[0]


def _is_stem(video: str) -> bool:
    """An id has a folder or an extension only where the annotations hold a namesake."""
    return Name.parse(video).stem == video


def _name_of(path: Path) -> Name:
    absolute = Path(os.path.abspath(path))  # noqa: PTH100 - resolve() would follow links
    return Name.parse(visible(absolute.as_posix()))


def _loosely(stem: str) -> str:
    """Without what tools change in a name: case, leading zeros, ActivityNet's prefix."""
    return (stem.lstrip("0") if stem.isdigit() else stem.removeprefix("v_")).casefold()
