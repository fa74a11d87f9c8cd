"""What a running command holds, together with the processes that it has started."""

from contextlib import suppress

import psutil


def megabytes(pid):
    return _total(pid, lambda process: process.memory_info().rss) / 1e6


def open_files(pid):
    return _total(pid, psutil.Process.num_fds)


def _total(pid, measure):
    total = 0
    # Any of them may end at any moment.
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                total += measure(process)
    return total
