"""The order in which a picture's lines are read, and which of them are a slide's title."""

import math
from statistics import median

from cliptell.tracks.screen.ocr import Line

# The least size of a title's type, as a share of the width and of the other lines' size. A
# program's window has many lines and headings of its own, so among many a title needs more.
_LEAST_TITLE, _LEAST_AMONG_MANY = (0.016, 1.1), (0.026, 1.4)
_MANY = 15
_HEAD = 0.25  # of the height
_SAME_TYPE = 0.82
_MOST_LINES = 4


def reading_order(lines: list[Line], aspect: float) -> list[Line]:
    """The XY cut: part the lines at the widest gap, across or down, and then each part.

    `aspect` is the picture's width over its height.
    """
    if len(lines) < 2:
        return lines
    cuts = []
    for extent in (_rows, lambda line: (line.box.left * aspect, line.box.right * aspect)):
        ordered = sorted(lines, key=extent)
        reached = extent(ordered[0])[1]
        for number, line in enumerate(ordered[1:], start=1):
            cuts.append((extent(line)[0] - reached, number, ordered))
            reached = max(reached, extent(line)[1])
    gap, number, ordered = max(
        cuts, key=lambda cut: (round(cut[0], 2), -abs(2 * cut[1] - len(lines)))
    )
    if gap < 0:
        return sorted(lines, key=_rows)
    return reading_order(ordered[:number], aspect) + reading_order(ordered[number:], aspect)


def _rows(line: Line) -> tuple[float, float]:
    """Without the margin by which a box overlaps its neighbours."""
    margin = (line.box.bottom - line.box.top) / 4
    return line.box.top + margin, line.box.bottom - margin


def title_of(lines: list[Line], aspect: float) -> str | None:
    """The largest words at the head of a slide, or else anywhere on it, if they stand out."""

    def size(line: Line) -> float:
        # A box's height depends on which letters it holds, and so does the width of each.
        height, width = (line.box.bottom - line.box.top) / aspect, line.box.right - line.box.left
        return math.sqrt(height * width / len(line.text))

    worded = [
        line
        for line in lines
        if 2 * sum(map(str.isalpha, line.text)) >= len(line.text) - line.text.count(" ")
        and (line.box.right - line.box.left) * aspect > line.box.bottom - line.box.top
        and line.box.top < 1 - _HEAD
    ]
    of_width, of_others = _LEAST_TITLE if len(lines) < _MANY else _LEAST_AMONG_MANY
    least = max(of_width, 0.6 * max(map(size, worded), default=0))
    large = [line for line in worded if size(line) >= least]
    if not large:
        return None
    first = max([line for line in large if line.box.top < _HEAD] or large, key=size)
    title = [first]
    for line in sorted(lines, key=lambda line: abs(line.box.top - first.box.top)):
        alike = _SAME_TYPE < size(line) / size(first) < 1 / _SAME_TYPE
        if alike and line not in title and any(_adjoin(line, other, aspect) for other in title):
            title.append(line)
    others = [size(line) for line in lines if line not in title]
    if len(title) > _MOST_LINES or (others and size(first) < of_others * median(others)):
        return None
    return " ".join(line.text for line in reading_order(title, aspect))


def _adjoin(one: Line, other: Line, aspect: float) -> bool:
    a, b = one.box, other.box
    height = min(a.bottom - a.top, b.bottom - b.top)
    across = (max(a.left, b.left) - min(a.right, b.right)) * aspect
    down = max(a.top, b.top) - min(a.bottom, b.bottom)
    return across < height / 2 and down < height / 2
