"""From a decoded frame to the upright 8-bit RGB picture that a player would show."""

import struct

import av
import numpy as np
from av.video.frame import VideoFrame
from av.video.reformatter import VideoReformatter
from PIL import Image

from cliptell.video.clip import Pixels, Sampling
from cliptell.video.hdr import HDR_TRANSFERS, tone_map

THUMBNAIL = (64, 36)
"""Width and height of the pictures that shots are found from."""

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
_UNSPECIFIED = 2
_HDR_SIDE = 1024  # tone mapping is done in NumPy, so larger frames are shrunk first


class Developer:
    """Converts the frames of one stream. The first one fixes the orientation and shape of all."""

    def __init__(self, pixel_aspect: float, backdrop: str) -> None:
        self._pixel_aspect = pixel_aspect
        self._backdrop = backdrop
        self._shape: tuple[float, float] | None = None
        self._turn: Image.Transpose | None = None
        # Each keeps its scaler between frames; setting one up costs more than using it.
        self._full = VideoReformatter()
        self._small = VideoReformatter()

    def picture(self, frame: VideoFrame, sampling: Sampling) -> Pixels:
        if self._shape is None:
            self._shape = frame.width * self._pixel_aspect, frame.height
            self._turn = _turn(frame)
        if frame.color_trc in HDR_TRANSFERS:
            size = min(frame.width, _HDR_SIDE), min(frame.height, _HDR_SIDE)
        else:
            size = frame.width, frame.height
        image = resize(self._image(self._full, frame, size, "BILINEAR"), self._shape, sampling)
        return np.asarray(image if self._turn is None else image.transpose(self._turn))

    def thumbnail(self, frame: VideoFrame) -> Pixels:
        """(36, 64, 3), as stored rather than upright: thumbnails are only compared."""
        return np.asarray(self._image(self._small, frame, THUMBNAIL, "AREA"))

    def _image(
        self, scaler: VideoReformatter, frame: VideoFrame, size: tuple[int, int], method: str
    ) -> Image.Image:
        def convert(layout: str) -> Pixels:
            try:
                scaled = scaler.reformat(frame, *size, layout, interpolation=method, threads=1)
            except av.FFmpegError:
                # The scaler refuses rare and reserved colour tags; a player would ignore them.
                frame.colorspace = frame.color_trc = frame.color_primaries = _UNSPECIFIED
                scaled = scaler.reformat(frame, *size, layout, interpolation=method, threads=1)
            return np.asarray(scaled.to_ndarray())

        if (transfer := frame.color_trc) in HDR_TRANSFERS:
            return Image.fromarray(tone_map(convert("rgb48le"), transfer))
        if frame.format.has_palette or any(part.is_alpha for part in frame.format.components):
            return flatten(Image.fromarray(convert("rgba")), self._backdrop)
        return Image.fromarray(convert("rgb24"))


def resize(image: Image.Image, shape: tuple[float, float], sampling: Sampling) -> Image.Image:
    """Scale as `sampling` asks; `shape` is the width and height at which the image is shown."""
    size = sampling.size, sampling.size
    if sampling.keep_aspect:
        scale = min(1.0, sampling.size / max(shape))
        size = max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))
    return image.resize(size, Image.Resampling.BICUBIC)


def flatten(image: Image.Image, backdrop: str) -> Image.Image:
    """Lay an RGBA image on a plain colour, since transparent pixels hold arbitrary values."""
    flat = Image.new("RGB", image.size, backdrop)
    flat.paste(image, mask=image)
    return flat


def _turn(frame: VideoFrame) -> Image.Transpose | None:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return None
    a, b, _, c, d = struct.unpack_from("=5i", bytes(matrix))
    # Any other angle goes to the nearest quarter turn.
    signs = np.sign((a, 0, 0, d) if abs(a) >= abs(b) else (0, b, c, 0))
    return _TURNS.get(tuple(signs.tolist()))
