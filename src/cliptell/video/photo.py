"""Still images. Pillow reads these, as it knows EXIF orientation and CMYK."""

import struct
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import (
    AvifImagePlugin,
    BmpImagePlugin,
    Image,
    ImageFile,
    ImageOps,
    JpegImagePlugin,
    PngImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)

from cliptell.video.clip import Pixels, Sampling
from cliptell.video.index import DEFAULT_RATE
from cliptell.video.opening import MediaFile
from cliptell.video.pictures import flatten, resize

_PILLOW_ERRORS = (OSError, SyntaxError, ValueError, EOFError, RuntimeError, struct.error)


class Photo:
    """A still image, read as a video of one frame."""

    def __init__(self, image: Image.Image, warnings: tuple[str, ...]) -> None:
        self._image = image
        self.times = np.zeros(1)
        self.duration = 1 / DEFAULT_RATE
        self.warnings = warnings

    def close(self) -> None:
        self._image.close()

    def pictures(self, wanted: Sequence[int], sampling: Sampling) -> Iterator[tuple[int, Pixels]]:
        pixels = np.asarray(resize(self._image, self._image.size, sampling))
        return ((0, pixels) for _ in wanted)


def open_photo(file: MediaFile) -> Photo | None:
    """The photo in `file`, or None if it is something for FFmpeg."""
    kind = _image_class(file)
    if kind is None:
        return None
    try:
        # Not `Image.open`, which warns about large images before they can be refused.
        image = kind(file)
        file.check_size(*image.size)
        animated = getattr(image, "is_animated", False)
        if animated and image.format == "PNG":
            return None
        warnings = ("only the first of this image's frames was read",) if animated else ()
        return Photo(_to_rgb(ImageOps.exif_transpose(image)), warnings)
    except Image.DecompressionBombError:
        raise file.refuse("the picture is too large") from None
    except _PILLOW_ERRORS as error:
        raise file.refuse(f"the image is damaged or cut short ({error})") from None


def _image_class(file: MediaFile) -> type[ImageFile.ImageFile] | None:
    head = file.peek(16)
    if head.startswith(b"\xff\xd8\xff"):
        is_stream = file.path.lower().endswith((".mjpeg", ".mjpg"))  # JPEGs, one after another
        return None if is_stream else JpegImagePlugin.JpegImageFile
    if head.startswith(b"\x89PNG"):
        return PngImagePlugin.PngImageFile
    if head.startswith((b"II*\0", b"MM\0*")):
        return TiffImagePlugin.TiffImageFile
    if head.startswith(b"BM") and head[6:10] == bytes(4):
        return BmpImagePlugin.BmpImageFile
    if head[8:12] == b"WEBP":
        return WebPImagePlugin.WebPImageFile
    if head[4:12] in (b"ftypavif", b"ftypavis"):
        return AvifImagePlugin.AvifImageFile
    if head[4:12] in (b"ftypheic", b"ftypheix", b"ftypmif1"):
        # FFmpeg would open it, and show one tile of the picture.
        raise file.refuse("HEIC photos are not supported; export it as JPEG")
    return None


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # Pillow would clip these rather than scale them
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        return flatten(image.convert("RGBA"), "white")
    return image.convert("RGB")
