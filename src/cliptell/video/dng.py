"""The preview in a DNG file: the camera's own rendering of the raw data beside it."""

import io
from collections.abc import Iterator

from PIL import Image, JpegImagePlugin
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import ImageFileDirectory_v2 as Directory

from cliptell.video.opening import MediaFile

_RGB, _YCBCR = 2, 6
_UNCOMPRESSED, _JPEG = 1, 7
_MOST_DIRECTORIES = 16


def dng_preview(file: MediaFile) -> Image.Image | None:
    """The largest preview, with the photo's orientation; or None for any other kind of TIFF."""
    header = file.peek(8)
    if header[2:4] not in (b"*\0", b"\0*"):  # BigTIFF
        return None
    first = _directory(file, header, Directory(header).next)
    if Tag.DNGVersion not in first:
        return None
    previews = [tags for tags in _directories(file, header, first) if _is_preview(tags)]
    if not previews:
        raise file.refuse("is a raw photo with no preview; export it as JPEG")
    tags = max(previews, key=lambda tags: tags[Tag.ImageWidth])
    strips = zip(tags[Tag.StripOffsets], tags[Tag.StripByteCounts], strict=True)
    if sum(tags[Tag.StripByteCounts]) > file.size:
        raise EOFError("its preview is longer than the file")
    data = b"".join(file.peek(count, offset) for offset, count in strips)
    image: Image.Image
    if tags[Tag.Compression] == _JPEG:
        image = JpegImagePlugin.JpegImageFile(io.BytesIO(data))
    else:
        image = Image.frombytes("RGB", (tags[Tag.ImageWidth], tags[Tag.ImageLength]), data)
    image.getexif()[Tag.Orientation] = first.get(Tag.Orientation, 1)
    return image


def _directory(file: MediaFile, header: bytes, offset: int) -> Directory:
    tags = Directory(header)
    file.seek(offset)
    tags.load(file)
    return tags


def _directories(file: MediaFile, header: bytes, first: Directory) -> Iterator[Directory]:
    yield first
    children = first.get(Tag.SubIFDs, ())
    for offset in (children if isinstance(children, tuple) else (children,))[:_MOST_DIRECTORIES]:
        yield _directory(file, header, offset)


def _is_preview(tags: Directory) -> bool:
    needed = Tag.ImageWidth, Tag.ImageLength, Tag.StripOffsets, Tag.StripByteCounts
    kind = tags.get(Tag.Compression), tags.get(Tag.PhotometricInterpretation)
    if not all(tag in tags for tag in needed):
        return False
    if kind == (_UNCOMPRESSED, _RGB):
        size = 3 * tags[Tag.ImageWidth] * tags[Tag.ImageLength]
        return bool(sum(tags[Tag.StripByteCounts]) == size)
    return kind in ((_JPEG, _RGB), (_JPEG, _YCBCR)) and len(tags[Tag.StripOffsets]) == 1
