"""Names for videos in what is made to be shared, without the folders that lead to them."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

_DISKS_BY_USER = (Path("/media"), Path("/run/media"))


def shared_names(paths: Iterable[Path]) -> dict[Path, PurePosixPath]:
    """Each path from the folder that holds them all, or else from its own folder's name."""
    paths = list(dict.fromkeys(paths))
    folders = list(dict.fromkeys(path.parent for path in paths))
    if top := _common_folder(folders):
        return {path: PurePosixPath(*path.relative_to(top).parts) for path in paths}
    seen: Counter[str] = Counter()
    labels = {}
    for folder in folders:
        seen[name := "videos" if _is_account(folder) else folder.name or "videos"] += 1
        labels[folder] = name if seen[name] == 1 else f"{name} ({seen[name]})"
    return {path: PurePosixPath(labels[path.parent], path.name) for path in paths}


def _common_folder(folders: list[Path]) -> Path | None:
    """None where they have in common only the computer, its disks or a user's account."""
    if len(folders) == 1:
        return folders[0]
    if len({folder.anchor for folder in folders}) != 1:
        return None
    top = Path(os.path.commonpath(folders))
    ways = (way for folder in folders for way in (folder, *folder.parents[: -len(top.parents)]))
    return None if len(top.parts) <= 2 or any(map(_is_account, ways)) else top


def _is_account(folder: Path) -> bool:
    return (
        folder.parent.name in ("home", "Users")
        or folder.parent in _DISKS_BY_USER
        or folder == Path.home()
    )
