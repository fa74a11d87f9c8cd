"""From a decoded frame to the upright 8-bit RGB picture that a player would show."""

import struct
from collections import Counter
from collections.abc import Sequence

import av
import numpy as np
from av.video.frame import VideoFrame
from av.video.reformatter import VideoReformatter
from PIL import Image

from cliptell.video.bars import without_bars
from cliptell.video.clip import Pixels, Sampling
from cliptell.video.hdr import HDR_TRANSFERS, LINEAR, from_linear, tone_map

Size = tuple[int, int]
"""Width and height."""

WHITE, GREY, BLACK = 255, 128, 0

# The signs of a display matrix's a, b, c and d. An angle alone cannot tell a mirror from a turn.
_TURNS = {
    (0, 1, -1, 0): Image.Transpose.ROTATE_270,
    (-1, 0, 0, -1): Image.Transpose.ROTATE_180,
    (0, -1, 1, 0): Image.Transpose.ROTATE_90,
    (-1, 0, 0, 1): Image.Transpose.FLIP_LEFT_RIGHT,
    (1, 0, 0, -1): Image.Transpose.FLIP_TOP_BOTTOM,
    (0, 1, 1, 0): Image.Transpose.TRANSPOSE,
    (0, -1, -1, 0): Image.Transpose.TRANSVERSE,
}
_SIDEWAYS = frozenset(turn for signs, turn in _TURNS.items() if not signs[0])
_UNSPECIFIED = 2
_WORKING_SIDE = 960  # FFmpeg shrinks larger frames first, ten times as fast as Pillow would
_FAINT = 64  # levels from the backdrop within which artwork is hard to see


class FrameConverter:
    """Converts the frames of one stream. The first one fixes the orientation and shape of all."""

    def __init__(self, backdrop: int, pixel_aspect: float = 1.0, size: Size | None = None) -> None:
        """`backdrop` is the grey level to try first behind transparency.

        `size` is that of the original, where the frames are smaller copies of it.
        """
        self._backdrop = backdrop
        self._pixel_aspect = pixel_aspect
        self._original = size
        self._shape: tuple[float, float] | None = None  # as displayed, before it is turned
        self._turn: Image.Transpose | None = None
        # One for each purpose, since setting a scaler up costs more than using it.
        self._scalers: dict[object, VideoReformatter] = {}

    @property
    def size(self) -> Size:
        """As displayed. Known once a frame has been converted."""
        assert self._shape is not None
        width, height = (max(1, round(side)) for side in self._shape)
        return (height, width) if self._turn in _SIDEWAYS else (width, height)

    def picture(self, frame: VideoFrame, sampling: Sampling, *, any_bars: bool = False) -> Pixels:
        """As `sampling` asks, and without bars.

        Narrow bars stay unless `any_bars` is set: the trained models learned from clips with them.
        """
        whole = self._rgb(self.shrink(frame, sampling), None, "BILINEAR")
        inside = without_bars(whole, any_bars=any_bars)
        size = sampling.size, sampling.size
        if sampling.keep_aspect:
            assert self._shape is not None
            width = self._shape[0] * inside.shape[1] / whole.shape[1]
            height = self._shape[1] * inside.shape[0] / whole.shape[0]
            scale = min(1.0, sampling.size / max(width, height))
            size = max(1, round(width * scale)), max(1, round(height * scale))
        return self._upright(Image.fromarray(inside).resize(size, Image.Resampling.BICUBIC))

    def whole(self, frame: VideoFrame) -> Pixels:
        """At the displayed size, bars and all."""
        self._learn_shape(frame)
        size = self.size[::-1] if self._turn in _SIDEWAYS else self.size
        return self._upright(Image.fromarray(self._rgb(frame, size, "BICUBIC")))

    def fitted(self, frame: VideoFrame, side: int) -> Pixels:
        """Of the displayed shape, with at most `side` pixels each way."""
        self._learn_shape(frame)
        scale = min(1.0, side / max(self.size))
        width, height = (max(1, round(length * scale)) for length in self.size)
        return self.resized(frame, (width, height))

    def resized(self, frame: VideoFrame, size: Size) -> Pixels:
        """Upright, bars and all."""
        self._learn_shape(frame)
        stored = size[::-1] if self._turn in _SIDEWAYS else size
        return self._upright(Image.fromarray(self._rgb(frame, stored, "AREA")))

    def thumbnail(self, frame: VideoFrame, size: Size) -> Pixels:
        """As stored rather than upright: thumbnails are only compared."""
        return self._rgb(frame, size, "AREA")

    def shrink(self, frame: VideoFrame, sampling: Sampling) -> VideoFrame:
        """The frame with no more pixels than `picture` needs, which makes it cheap to hold."""
        self._learn_shape(frame)
        scale = max(_WORKING_SIDE, 2 * sampling.size) / max(frame.width, frame.height)
        if scale >= 1:
            return frame
        width, height = (
            min(side, max(round(side * scale), sampling.size))
            for side in (frame.width, frame.height)
        )
        # The scaler can write neither a palette nor a sensor's mosaic.
        layout = "rgba" if frame.format.has_palette or frame.format.is_bayer else None
        return self._scale(frame, (width, height), layout, "BICUBIC")

    def _learn_shape(self, frame: VideoFrame) -> None:
        if self._shape is None:
            self._shape = self._original or (frame.width * self._pixel_aspect, frame.height)
            self._turn = _turn(frame)

    def _upright(self, image: Image.Image) -> Pixels:
        return np.asarray(image if self._turn is None else image.transpose(self._turn))

    def _rgb(self, frame: VideoFrame, size: Size | None, method: str) -> Pixels:
        def convert(layout: str) -> Pixels:
            return np.asarray(self._scale(frame, size, layout, method).to_ndarray())

        if (transfer := frame.color_trc) in HDR_TRANSFERS:
            return tone_map(convert("rgb48le"), transfer)
        if transfer == LINEAR:
            return from_linear(convert("rgb48le"))
        if frame.format.has_palette or any(part.is_alpha for part in frame.format.components):
            return self._flatten(convert("rgba"))
        return convert("rgb24")

    def _scale(
        self, frame: VideoFrame, size: Size | None, layout: str | None, method: str
    ) -> VideoFrame:
        if (scaler := self._scalers.get(purpose := (size, layout, method))) is None:
            scaler = self._scalers[purpose] = VideoReformatter()
        width, height = size or (frame.width, frame.height)
        try:
            return scaler.reformat(frame, width, height, layout, interpolation=method, threads=1)
        except av.FFmpegError:
            # The scaler refuses rare and reserved colour tags; a player would ignore them.
            frame.colorspace = frame.color_trc = frame.color_primaries = _UNSPECIFIED
            return scaler.reformat(frame, width, height, layout, interpolation=method, threads=1)

    def _flatten(self, rgba: Pixels) -> Pixels:
        """Lay a frame on a grey level that shows its artwork, and keep to it while it does."""
        sample = rgba[::2, ::2] if rgba.size > 2**18 else rgba
        shown = sample[..., 3] >= 128
        if not shown.all():
            artwork = sample[shown][:, :3].astype(np.int16)
            lost = {
                backdrop: int((np.abs(artwork - backdrop) < _FAINT).all(axis=1).sum())
                for backdrop in (self._backdrop, WHITE, BLACK, GREY)
            }
            self._backdrop = min(lost, key=lambda level: max(lost[level], len(artwork) / 4))
        image = Image.fromarray(rgba)
        flat = Image.new("RGB", image.size, (self._backdrop,) * 3)
        flat.paste(image, mask=image)
        return np.asarray(flat)


def stack(pictures: Sequence[Pixels]) -> Pixels:
    """One array, of the commonest shape: bars may come and go within a clip."""
    ((shape, _),) = Counter(picture.shape for picture in pictures).most_common(1)
    size = shape[1], shape[0]
    return np.stack(
        [p if p.shape == shape else np.asarray(Image.fromarray(p).resize(size)) for p in pictures]
    )


def _turn(frame: VideoFrame) -> Image.Transpose | None:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return None
    a, b, _, c, d = struct.unpack_from("=5i", bytes(matrix))
    # Any other angle goes to the nearest quarter turn.
    signs = np.sign((a, 0, 0, d) if abs(a) >= abs(b) else (0, b, c, 0))
    return _TURNS.get(tuple(signs.tolist()))
