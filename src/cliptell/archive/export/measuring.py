"""What a segment's frames show of its quality: motion, sharpness, text, and whose copy it is."""

import base64
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from cliptell.video.bars import without_bars
from cliptell.video.clip import LONGEST_CLIP, Interval, Pixels, Sampling
from cliptell.video.reader import Video, sample_times

_FRAMES, _SIDE = 8, 512
_TEXT_FRAMES, _TEXT_SIDE = 4, 1280
_FEWEST_LETTERS = 3
_MOMENT = 0.3  # seconds in which words in the scene move
_CELLS = 16  # along each side of a signature
_NOISE = 6.0  # grey levels by which encoding may change a cell
_SAME = 0.5  # Different footage gives 1 or more.


class Measures(NamedTuple):
    motion: float
    sharpness: float
    signature: str
    """Tiny grey frames from across the segment, in base64."""
    seconds: float
    pixels: int
    modified: float
    """When its file was last written."""


def measure(path: str, spans: Sequence[Interval]) -> Iterator[Measures]:
    """For `Job.read`."""
    with Video(path) as video:
        for start, end in spans:
            middle, reach = (start + end) / 2, min(end - start, LONGEST_CLIP - 1) / 2
            clip = video.clip(Sampling(1, 16, motion=True), (middle - reach, middle + reach))
            frames = list(_frames(video, _times(video, (start, end), _FRAMES), _SIDE))
            greys = (Image.fromarray(frame).convert("L") for frame in frames)
            cells = (grey.resize((_CELLS, _CELLS), Image.Resampling.BILINEAR) for grey in greys)
            yield Measures(
                round(clip.motion.amount, 4) if clip.motion else 0.0,
                round(float(np.median([sharpness(without_bars(f)) for f in frames[1::3]])), 3),
                base64.b64encode(b"".join(each.tobytes() for each in cells)).decode(),
                min(end, video.duration) - start,
                (clip.width or 0) * (clip.height or 0),
                Path(path).stat().st_mtime,
            )


def find_text(path: str, spans: Sequence[Interval]) -> Iterator[bool | None]:
    """For `Job.read`: whether a few of each segment's frames have text put over them."""
    from cliptell.tracks.screen.ocr import read_lines
    from cliptell.tracks.screen.strokes import Strokes, in_scene

    with Video(path) as video:
        for span in spans:
            times = _times(video, span, _TEXT_FRAMES)
            moment = min(_MOMENT, times[0] - span[0]) - 0.002
            around = times[:, None] + [-moment, 0, moment]
            frames = _frames(video, np.sort(around, axis=None), _TEXT_SIDE)
            for before, frame, after in zip(frames, frames, frames, strict=True):
                lines, strokes = read_lines(frame), map(Strokes.of, (frame, before, after))
                readable = is_text(" ".join(line.text for line in lines))
                if found := readable and not in_scene(lines, *strokes):
                    break
                yield None
            yield found


def is_text(read: str) -> bool:
    """A stray mark or two may be a pattern that looks like letters."""
    return sum(map(str.isalnum, read)) >= _FEWEST_LETTERS


def sharpness(pixels: Pixels) -> float:
    """The share of its edges' steepness that a picture loses when it is blurred by two pixels.

    One that is blurred already has little to lose (Crété et al., 2007). The fourth power lets the
    steepest edges decide, so that a sharp subject before a soft background counts as sharp.
    """

    def steepness(image: Image.Image) -> float:
        grey = np.asarray(image, np.float32)
        squares = np.diff(grey, axis=0)[:, 1:] ** 2 + np.diff(grey, axis=1)[1:] ** 2
        return float((squares**2).sum() ** 0.25)

    image = Image.fromarray(pixels).convert("L")
    before = steepness(image)
    return (
        max(1 - steepness(image.filter(ImageFilter.GaussianBlur(2))) / before, 0) if before else 0
    )


def find_duplicates(segments: Sequence[Measures]) -> dict[int, int]:
    """For each near-duplicate's position, that of its original: the largest, then the oldest.

    Two segments are the same if each cell differs between them by much less than it changes
    within them. So two visits before one fixed camera differ, though most of the picture does not.
    """
    data = b"".join(base64.b64decode(segment.signature) for segment in segments)
    signatures = np.frombuffer(data, np.uint8).reshape(-1, _FRAMES, _CELLS**2)
    order = sorted(range(len(segments)), key=lambda n: (-segments[n].pixels, segments[n].modified))
    # Of the originals so far. Their mean pictures rule out most, without a look at each frame.
    places, (seconds, spreads) = np.empty(len(order), int), np.empty((2, len(order)))
    outlines = np.empty((len(order), _CELLS), np.float32)
    duplicates: dict[int, int] = {}
    for seen, place in enumerate(order):
        own, count, length = (
            _centred(signatures[place]),
            seen - len(duplicates),
            segments[place].seconds,
        )
        outline = own.reshape(_FRAMES, 4, _CELLS // 4, 4, -1).mean(axis=(0, 2, 4)).ravel()
        spread = own.var(axis=0).mean()
        near = np.flatnonzero(abs(seconds[:count] - length) <= 0.3 + 0.1 * length)
        apart = ((outlines[near] - outline) ** 2).mean(axis=1)
        candidates = places[near[apart < _SAME * (_NOISE**2 + spreads[near] + spread)]]
        others = _centred(signatures[candidates])
        allowed = _SAME * (_NOISE**2 + others.var(axis=1) + own.var(axis=0))
        same = (((others - own) ** 2).mean(axis=1) < allowed).all(axis=1)
        if same.any():
            duplicates[place] = int(candidates[same.argmax()])
        else:
            places[count], seconds[count], spreads[count], outlines[count] = (
                place,
                length,
                spread,
                outline,
            )
    return duplicates


def _centred(signatures: NDArray[np.uint8]) -> NDArray[Any]:
    return signatures - signatures.mean(axis=(-2, -1), keepdims=True, dtype=np.float32)


def _times(video: Video, span: Interval, count: int) -> NDArray[np.float64]:
    return sample_times(Sampling(count), (span[0], min(span[1], video.duration))) + 0.001


def _frames(video: Video, times: NDArray[np.float64], side: int) -> Iterator[Pixels]:
    """With their bars, which are not found alike in every copy."""
    source = video.source
    numbers = (np.searchsorted(source.times, times, side="right") - 1).clip(0).tolist()
    wanted = sorted(set(numbers))
    for number, (_, frame) in zip(wanted, source.frames(wanted), strict=True):
        yield from [source.converter.fitted(frame, side)] * numbers.count(number)
