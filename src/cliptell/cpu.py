"""How much of the machine this process may use, and sharing work out over it."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def available_cores(root: Path = Path("/")) -> int:
    """The cores allowed by both CPU affinity and cgroup quotas, which `os.cpu_count` ignores.

    A fractional quota rounds up. `root` is where /proc and /sys are found.
    """
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    else:
        cores = os.cpu_count() or 1
    return min([cores, *(math.ceil(quota) for quota in _quotas(root) if quota > 0)])


def _quotas(root: Path) -> Iterator[float]:
    """In cores. An absent limit is unreadable ("max") or negative."""
    for group in _groups(root):
        with suppress(OSError, ValueError, ZeroDivisionError):
            quota, period = (group / "cpu.max").read_text().split()
            yield int(quota) / int(period)
        with suppress(OSError, ValueError, ZeroDivisionError):
            quota, period = ((group / f"cpu.cfs_{n}_us").read_text() for n in ("quota", "period"))
            yield int(quota) / int(period)


def _groups(root: Path) -> Iterator[Path]:
    """This process's cgroups, version 2 or 1, and their ancestors, whose limits apply too."""
    try:
        lines = (root / "proc/self/cgroup").read_text(errors="replace").splitlines()
    except OSError:
        return
    for line in lines:
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or "cpu" in controllers.split(","):
            mount = root / "sys/fs/cgroup" / ("cpu" if controllers else "")
            group = Path(path.lstrip("/"))
            yield from (mount / folder for folder in (group, *group.parents))


def thread_map(
    work: Callable[[Item], Outcome], items: Iterable[Item], threads: int | None
) -> list[Outcome]:
    """`work` for each item, in order. By default, on all the cores that the quota allows."""
    items = list(items)
    threads = min(threads or available_cores(), len(items))
    if threads <= 1:
        return [work(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))
