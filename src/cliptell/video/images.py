"""Pillow images as a video: a photo, an animation, or frames that a program holds in memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from av.video.frame import VideoFrame
from PIL import Image

from cliptell.video.index import DEFAULT_RATE
from cliptell.video.pictures import WHITE, FrameConverter, Size

_DEPTHS = (8, 10, 12, 14, 16, 24, 31)


class Images:
    """Has the members of `Footage` that the reader uses."""

    origin = 0.0
    seekable = False

    def __init__(
        self,
        image_at: Callable[[int], Image.Image],
        lengths: Sequence[float] = (1 / DEFAULT_RATE,),
        *,
        size: Size | None = None,
        warnings: tuple[str, ...] = (),
    ) -> None:
        """`lengths` are the seconds for which each is shown; `size` is the original's."""
        self._image_at = image_at
        edges = np.cumsum([0, *lengths], dtype=np.float64).round(6)
        self.times = edges[:-1]
        self.duration = float(edges[-1])
        self.frame_rate = round(len(lengths) / self.duration, 3) if len(lengths) > 1 else None
        self.converter = FrameConverter(WHITE, size=size)
        self.warnings = warnings

    def frames(self, wanted: Iterable[int]) -> Iterator[tuple[int, VideoFrame]]:
        for number in wanted:
            image = to_8_bits(self._image_at(number))
            layout = "rgba" if image.mode == "RGBA" else "rgb24"
            yield number, VideoFrame.from_ndarray(np.asarray(image), format=layout)

    def all_frames(self) -> Iterator[tuple[int, VideoFrame]]:
        return self.frames(range(len(self.times)))

    def close(self) -> None:
        pass


def to_8_bits(image: Image.Image) -> Image.Image:
    """RGB, or RGBA where there is transparency."""
    if image.mode == "F" or image.mode.startswith("I"):  # Pillow would clip these, not scale them
        levels = np.nan_to_num(np.array(image, np.float32), copy=False, posinf=0, neginf=0)
        black, white = _range(float(levels.min()), float(levels.max()), image.mode == "F")
        levels -= black
        levels *= 255 / (white - black)
        image = Image.fromarray(np.rint(levels, out=levels).clip(0, 255).astype(np.uint8))
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _range(least: float, most: float, floating: bool) -> tuple[float, float]:
    """The values for black and white. A file's type is often wider than its sensor's range."""
    if floating and least > -0.5 and most < 2:  # filters overshoot 0 and 1
        return 0, 1
    if floating or least < 0:  # measurements, such as heights or temperatures
        return (least, most) if most > least else (least, least + 1)
    return 0, next((2**bits - 1 for bits in _DEPTHS if most < 2**bits), most)
