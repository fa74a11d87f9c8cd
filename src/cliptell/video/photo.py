"""Image files. Pillow reads these, as it knows EXIF orientation, CMYK and colour profiles."""

import io
import math
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
from PIL import (
    AvifImagePlugin,
    BmpImagePlugin,
    ExifTags,
    Image,
    ImageCms,
    ImageOps,
    JpegImagePlugin,
    PngImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)

from cliptell.video.dng import dng_preview
from cliptell.video.hdr import HDR_TRANSFERS, tone_map
from cliptell.video.images import Images, to_8_bits
from cliptell.video.opening import MAX_SIDE, MediaFile

MAX_PIXELS = MAX_SIDE**2
"""In an image that must be decoded whole."""
MAX_JPEG_PIXELS = 256_000_000
"""A JPEG is decoded at as little as an eighth of its width and height."""

_ENOUGH_PIXELS = 2_000_000  # no model looks at more
_PILLOW_ERRORS = (OSError, SyntaxError, ValueError, EOFError, RuntimeError, struct.error)
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"mif1")
_UNFINISHED = "the image has no proper end, so its last rows may be missing"
# The transfer function, in the first colour box of an AVIF or HEIF, or the cICP chunk of a PNG.
_TRANSFER = re.compile(rb"colr(?:prof|rICC|nclx\0.\0(.))|\x00{3}\x04cICP.(.)", re.DOTALL)


def open_photo(file: MediaFile) -> Images | None:
    """The photo or animation in `file`, or None if it is something for FFmpeg."""
    with _refusing_damage(file):
        image = open_image(file)
        if image is None:
            return None
        animated = getattr(image, "is_animated", False)
        if animated and image.format == "PNG":
            return None
        if animated and image.format in ("WEBP", "AVIF"):
            return _animation(file, image)
        paged = animated and image.format == "TIFF"
        return _still(file, image, ("only the first of its pages was read",) if paged else ())


def open_image(file: MediaFile) -> Image.Image | None:
    """Not by `Image.open`, which warns about large images before they can be refused."""
    head = file.peek(64)
    if head.startswith(b"\xff\xd8\xff"):
        is_stream = file.path.lower().endswith((".mjpeg", ".mjpg"))  # JPEGs, one after another
        return None if is_stream else JpegImagePlugin.JpegImageFile(file)
    if head.startswith(b"\x89PNG"):
        return PngImagePlugin.PngImageFile(file)
    if head.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
        return dng_preview(file) or _open_tiff(file)
    if head.startswith(b"BM") and head[6:10] == bytes(4):
        return BmpImagePlugin.BmpImageFile(file)
    if head[8:12] == b"WEBP":
        return WebPImagePlugin.WebPImageFile(file)
    if head[4:12] in (b"ftypavif", b"ftypavis") or (head[4:12] == b"ftypmif1" and b"avif" in head):
        return AvifImagePlugin.AvifImageFile(file)
    if head[4:8] == b"ftyp" and head[8:12] in _HEIF_BRANDS:
        # FFmpeg would show one tile of the picture.
        from pillow_heif import HeifImageFile

        return HeifImageFile(file)
    return None


def _open_tiff(file: MediaFile) -> Image.Image | None:
    file.seek(0)
    try:
        return TiffImagePlugin.TiffImageFile(file)
    except SyntaxError:  # Pillow has no mode for colour in floating point, which FFmpeg reads
        return None


def _still(file: MediaFile, image: Image.Image, warnings: tuple[str, ...]) -> Images:
    width, height = image.size
    _request_smaller(file, image)
    try:
        image.load()
    except OSError:
        if image.format != "JPEG" or file.peek(2) != b"\xff\xd8":
            raise
        image, warnings = _load_unfinished_jpeg(file), (_UNFINISHED,)
    if image.format == "TIFF":
        width, height = image.size  # Pillow has turned it already
    elif image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8):
        width, height = height, width
    ImageOps.exif_transpose(image, in_place=True)
    photo = _as_displayed(image, _transfer(file, image))
    return Images(lambda _: photo, size=(width, height), warnings=warnings)


def _request_smaller(file: MediaFile, image: Image.Image) -> None:
    """Ask for no more pixels than are needed, and refuse the image if it cannot be done."""
    width, height = image.size
    limit = MAX_JPEG_PIXELS if image.format == "JPEG" else MAX_PIXELS
    if image.format == "HEIF" and width * height > limit:
        image.draft(None, (1, 1))  # the thumbnail that a phone stores with it
    if image.width * image.height > limit:
        raise file.refuse(
            f"the picture is too large: {width}x{height}, and the limit for this format "
            f"is {limit // 10**6} megapixels"
        )
    if image.format == "JPEG":
        scale = min(1, math.sqrt(_ENOUGH_PIXELS / (width * height)))
        image.draft(None, (math.ceil(width * scale), math.ceil(height * scale)))


def _load_unfinished_jpeg(file: MediaFile) -> Image.Image:
    """Phones and editors leave the end marker out, or put a video in its place."""
    file.seek(0)
    progressive = "progressive" in JpegImagePlugin.JpegImageFile(file).info
    scan = file.tell()
    data = file.peek(file.size)
    # Within the compressed pixels, 0xFF is followed only by these bytes.
    within = rb"\x00\xd0-\xd7\xff" + (rb"\xc4\xda\xdd" if progressive else b"")
    stray = re.compile(rb"\xff[^%b]" % within).search(data, scan)
    mended = data[: stray.start() if stray else None] + b"\xff\xd9"
    image = JpegImagePlugin.JpegImageFile(io.BytesIO(mended))
    _request_smaller(file, image)
    image.load()
    return image


def _animation(file: MediaFile, image: Image.Image) -> Images:
    _request_smaller(file, image)
    transfer = _transfer(file, image)

    def go_to(number: int) -> None:
        with _refusing_damage(file):
            image.seek(number)
            image.load()

    def image_at(number: int) -> Image.Image:
        go_to(number)
        return _as_displayed(ImageOps.exif_transpose(image), transfer)

    lengths = []
    for number in range(getattr(image, "n_frames", 1)):
        go_to(number)  # a frame's length is known only once it is decoded
        milliseconds = image.info.get("duration", 0)
        lengths.append(milliseconds / 1000 if milliseconds > 10 else 0.1)  # as in a browser
    return Images(image_at, lengths, size=ImageOps.exif_transpose(image).size)


def _as_displayed(image: Image.Image, transfer: int | None) -> Image.Image:
    """8-bit sRGB, and no larger than is needed."""
    profile = image.info.get("icc_profile")
    if image.mode != "CMYK":  # which its profile converts
        image = to_8_bits(image)
    image = image.reduce(max(1, math.isqrt(image.width * image.height // _ENOUGH_PIXELS)))
    if transfer is not None and transfer in HDR_TRANSFERS:
        signal = np.asarray(image)[..., :3].astype(np.uint16) * 257
        return Image.fromarray(tone_map(signal, transfer))
    if profile:
        mode = "RGBA" if image.mode == "RGBA" else "RGB"
        with suppress(ImageCms.PyCMSError):  # a viewer ignores a profile that does not fit
            srgb = ImageCms.createProfile("sRGB")
            return ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode=mode)  # type: ignore[return-value]
    return image


def _transfer(file: MediaFile, image: Image.Image) -> int | None:
    """Pillow does not report it."""
    if image.format not in ("AVIF", "HEIF", "PNG"):
        return None
    found = _TRANSFER.search(file.peek(2**16))
    return ord(code) if found and (code := found[1] or found[2]) else None


@contextmanager
def _refusing_damage(file: MediaFile) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError:
        raise file.refuse("the picture is too large") from None
    except _PILLOW_ERRORS as error:
        cause = " ".join(str(error).split())
        raise file.refuse(f"the image is damaged or cut short ({cause})") from None
