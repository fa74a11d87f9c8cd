"""A picture of where each word of a caption came from."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from cliptell.results import Segment
from cliptell.video.clip import Pixels

_MARGIN, _ROW, _GAP = 16, 28, 2
_BAR = 160
_INK, _FAINT = (28, 32, 40), (238, 240, 244)
_VIDEO, _SYNTAX = (31, 94, 214), (226, 128, 28)

THUMBNAIL_SIZE = 104


def draw_explanation(segment: Segment, thumbnails: Sequence[Pixels]) -> Image.Image:
    """A row for each word: its attention on each frame, then its split of video and syntax."""
    height, width = thumbnails[0].shape[:2]
    column = max(width, 48) + _GAP
    title, label = ImageFont.load_default(20), ImageFont.load_default(14)
    longest = max((label.getlength(word.text) for word in segment.words), default=0)
    left, top = 2 * _MARGIN + int(longest), _MARGIN + 2 * _ROW + height + _GAP
    bars = left + len(thumbnails) * column + _MARGIN
    has_syntax = any(word.syntax is not None for word in segment.words)
    right = max(bars + (_BAR + _MARGIN) * has_syntax, title.getlength(segment.text) + 2 * _MARGIN)
    image = Image.new("RGB", (int(right), top + len(segment.words) * _ROW + _MARGIN), "white")
    pen = ImageDraw.Draw(image)

    pen.text((_MARGIN, _MARGIN - 4), segment.text, _INK, title)
    for index, (thumbnail, time) in enumerate(zip(thumbnails, segment.frame_times, strict=True)):
        x = left + index * column
        image.paste(Image.fromarray(thumbnail), (x, top - height - _GAP))
        pen.text((x + width / 2, top - height - 6), f"{time:.1f} s", _INK, label, "ms")
    if has_syntax:
        pen.text((bars, top - 8), "video", _VIDEO, label, "ls")
        pen.text((bars + _BAR, top - 8), "syntax", _SYNTAX, label, "rs")

    strongest = max((max(word.frames) for word in segment.words), default=1)
    for row, word in enumerate(segment.words):
        y, bottom = top + row * _ROW, top + (row + 1) * _ROW - _GAP - 1
        pen.text((left - 10, (y + bottom) / 2), word.text, _INK, label, "rm")
        for index, share in enumerate(word.frames):
            shade = np.array(_FAINT) + (np.array(_VIDEO) - _FAINT) * share / strongest
            x = left + index * column
            pen.rectangle((x, y, x + column - _GAP - 1, bottom), tuple(shade.astype(int).tolist()))
        if word.syntax is not None:
            split = bars + _BAR * (1 - min(word.syntax, 1))
            pen.rectangle((bars, y + 5, split, bottom - 5), _VIDEO)
            pen.rectangle((split, y + 5, bars + _BAR, bottom - 5), _SYNTAX)
    return image
