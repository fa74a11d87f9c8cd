"""Stills as phones, cameras and editors save them."""

import io
import os
import struct
import subprocess
import sys

import av
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms, PngImagePlugin

from cliptell.errors import InputError
from cliptell.video import photo
from cliptell.video.clip import Sampling
from cliptell.video.reader import read_clip
from tests.clips import scene, write_video

PICTURE = scene(3, 1, size=(192, 128))[0]
AS_SHOWN = Sampling(frames=1, keep_aspect=True)


def error_from(expected, path):
    clip = read_clip(path, AS_SHOWN)
    assert (clip.height, clip.width, clip.frame_rate) == (*expected.shape[:2], None)
    return np.abs(clip.frames[0].astype(int) - expected).mean()


def jpeg(pixels, **options):
    Image.fromarray(pixels).save(data := io.BytesIO(), "JPEG", quality=95, **options)
    return data.getvalue()


def write_heic(path, pixels, **options):
    pillow_heif.from_pillow(Image.fromarray(pixels)).save(path, quality=70, **options)
    return path


def test_a_heic_of_tiles_comes_whole_and_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    path = write_heic(tmp_path / "a.HEIC", np.rot90(PICTURE), tile_size=64, exif=exif.tobytes())
    assert b"grid" in path.read_bytes()
    assert error_from(PICTURE, path) < 4


def test_a_heic_past_the_limit_is_read_by_its_thumbnail(tmp_path, monkeypatch):
    monkeypatch.setattr(photo, "MAX_PIXELS", 10_000)
    assert error_from(PICTURE, write_heic(tmp_path / "a.heic", PICTURE, thumbnails=[96])) < 6
    with pytest.raises(InputError, match="too large: 192x128"):
        read_clip(write_heic(tmp_path / "b.heic", PICTURE), AS_SHOWN)


def write_dng(path, *images):
    """Each image is (width, height, compression, photometric, data). The first holds the rest."""
    body, children = b"", []
    for number, (width, height, compression, photometric, data) in enumerate(images[::-1], 1):
        tags = {256: width, 257: height, 259: compression, 262: photometric}
        tags |= {273: 8 + len(body), 279: len(data)}
        body += data
        if number == len(images):
            tags |= {274: 6, 50706: 0x401} | ({330: children[0]} if children else {})
        children.append(8 + len(body))
        entries = (struct.pack("<HHII", tag, 4, 1, tags[tag]) for tag in sorted(tags))
        body += struct.pack("<H", len(tags)) + b"".join(entries) + bytes(4)
    path.write_bytes(b"II*\0" + struct.pack("<I", children[-1]) + body)
    return path


def test_a_dng_is_read_by_its_largest_preview(tmp_path):
    stored = np.rot90(PICTURE)
    raw, large = (256, 384, 1, 32803, bytes(99)), (128, 192, 7, 6, jpeg(stored))
    small = 32, 48, 1, 2, stored[2::4, 2::4].tobytes()
    assert error_from(PICTURE, write_dng(tmp_path / "a.dng", small, large)) < 3
    assert error_from(PICTURE, write_dng(tmp_path / "a.dng", raw, large)) < 3
    assert (
        error_from(np.rot90(stored[2::4, 2::4], 3), write_dng(tmp_path / "a.dng", small, raw)) < 1
    )
    with pytest.raises(InputError, match="no preview"):
        read_clip(write_dng(tmp_path / "a.dng", raw), AS_SHOWN)


@pytest.mark.parametrize(
    ("kind", "white"), [("f4", 1), ("f4", 255), ("i4", 65535), ("u2", 4095), ("u2", 65535)]
)
def test_a_deep_tiff_fills_the_range_that_it_uses(tmp_path, kind, white):
    grey = np.tile(np.linspace(0, 1, 64), (32, 1))
    Image.fromarray((grey * white).astype(kind)).save(tmp_path / "a.tif")
    assert error_from(255 * grey[..., None], tmp_path / "a.tif") < 1


def test_linear_light_is_encoded_for_a_screen(tmp_path):
    encoder = av.CodecContext.create("exr", "w")
    encoder.width, encoder.height, encoder.pix_fmt = 192, 128, "gbrpf32le"
    light = ((PICTURE / 255) ** 2.2).astype(np.float32)
    packets = encoder.encode(av.VideoFrame.from_ndarray(light, format="gbrpf32le"))
    (tmp_path / "a.exr").write_bytes(b"".join(map(bytes, packets + encoder.encode())))
    assert error_from(PICTURE, tmp_path / "a.exr") < 5


@pytest.mark.parametrize("suffix", ["avif", "heic", "png"])
def test_an_hdr_still_is_tone_mapped(tmp_path, suffix):
    path, signal = tmp_path / f"a.{suffix}", np.full((64, 64, 3), 148, np.uint8)  # white, in PQ
    if suffix == "png":
        (chunks := PngImagePlugin.PngInfo()).add(b"cICP", bytes([9, 16, 0, 1]))
        Image.fromarray(signal).save(path, pnginfo=chunks)
    elif suffix == "heic":
        write_heic(path, signal, color_primaries=9, transfer_characteristics=16)
    else:
        Image.fromarray(signal).save(path)
        path.write_bytes(path.read_bytes().replace(b"nclx\0\1\0\x0d", b"nclx\0\x09\0\x10"))
    assert error_from(np.full_like(signal, 255), path) < 6


def test_a_colour_profile_is_applied(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"tXYZ").replace(b"bXYZ", b"rXYZ").replace(b"tXYZ", b"bXYZ")
    Image.fromarray(PICTURE[..., ::-1]).save(tmp_path / "a.png", icc_profile=swapped)
    assert error_from(PICTURE, tmp_path / "a.png") < 1


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("trailer", [False, True])
def test_a_jpeg_needs_no_end_marker(tmp_path, progressive, trailer):
    video = write_video(tmp_path / "a.mp4").read_bytes() if trailer else b""
    (tmp_path / "a.jpg").write_bytes(jpeg(PICTURE, progressive=progressive)[:-2] + video)
    assert error_from(PICTURE, tmp_path / "a.jpg") < 3


def test_a_panorama_opens(tmp_path):
    Image.fromarray(PICTURE).resize((10_000, 600)).save(tmp_path / "a.jpg")
    clip = read_clip(tmp_path / "a.jpg", Sampling(1, 128))
    assert (clip.width, clip.height) == (10_000, 600)
    assert (
        np.abs(clip.frames[0] - np.array(Image.fromarray(PICTURE).resize((128, 128)), int)).max()
        < 12
    )


def declare(data, width, height):
    """The decoder fills in the rows that the data does not reach."""
    return data.replace(struct.pack(">2H", 128, 192), struct.pack(">2H", height, width), 1)


def test_200_megapixels_take_little_memory_and_more_are_refused(tmp_path):
    (path := tmp_path / "a.jpg").write_bytes(declare(jpeg(PICTURE), 16_320, 12_240))
    code = f"""
import resource
from cliptell.video.reader import Sampling, read_clip
resource.setrlimit(resource.RLIMIT_DATA, (400_000_000,) * 2)  # the whole picture is twice that
assert read_clip({str(path)!r}, Sampling(1)).width == 16_320
"""
    subprocess.run(
        [sys.executable, "-c", code], check=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    )
    path.write_bytes(declare(jpeg(PICTURE), 20_000, 20_000))
    with pytest.raises(InputError, match=r"20000x20000.*256 megapixels"):
        read_clip(path, AS_SHOWN)
