import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from cliptell.errors import InputError
from cliptell.video.clip import Sampling
from cliptell.video.hdr import HLG, PQ, tone_map
from cliptell.video.reader import read_clip
from tests.clips import number_of, numbered, scene, write_video

UPRIGHT = scene(3, 1)[0]
AS_SHOWN = Sampling(frames=1, keep_aspect=True)


def assert_shows(path, expected, within=4):
    (frame,) = read_clip(path, AS_SHOWN).frames
    assert frame.shape == expected.shape
    assert np.abs(frame.astype(int) - expected).mean() <= within


@pytest.mark.parametrize(
    ("matrix", "stored"),
    [
        ((0, 1, -1, 0), np.rot90(UPRIGHT)),
        ((-1, 0, 0, -1), np.rot90(UPRIGHT, 2)),
        ((0, -1, 1, 0), np.rot90(UPRIGHT, 3)),
        ((-1, 0, 0, 1), UPRIGHT[:, ::-1]),
        ((1, 0, 0, -1), UPRIGHT[::-1]),
        ((0, 1, 1, 0), UPRIGHT.swapaxes(0, 1)),
        ((0, -1, -1, 0), UPRIGHT[::-1, ::-1].swapaxes(0, 1)),
    ],
)
def test_turned_and_mirrored_video_comes_upright(tmp_path, matrix, stored):
    path = write_video(tmp_path / "a.mp4", [stored], options={"crf": "10"})
    data = bytearray(path.read_bytes())
    a, b, c, d = (value << 16 for value in matrix)
    struct.pack_into(">5i", data, data.rindex(b"tkhd") + 44, a, b, 0, c, d)
    path.write_bytes(data)
    assert_shows(path, UPRIGHT)
    clip = read_clip(path, Sampling(1))
    assert (clip.width, clip.height) == (96, 64)


def test_wide_pixels_are_stretched(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    path = write_video(tmp_path / "a.mp4", [UPRIGHT[:, ::2]], options={"crf": "10"}, prepare=widen)
    assert_shows(path, UPRIGHT, within=6)


def test_keeping_the_shape_shrinks_the_longer_side(tmp_path):
    clip = read_clip(write_video(tmp_path / "a.mp4"), Sampling(2, 48, keep_aspect=True))
    assert clip.frames.shape == (2, 32, 48, 3)


def test_colour_tags_that_the_scaler_refuses_are_ignored(tmp_path):
    options = {"crf": "10", "x264-params": "colormatrix=YCgCo:transfer=log100"}
    assert_shows(write_video(tmp_path / "a.mp4", [UPRIGHT], options=options), UPRIGHT)


def test_transparent_video_is_laid_on_black(tmp_path):
    alpha = np.broadcast_to(np.where(np.arange(96) < 48, 255, 0), (64, 96)).astype(np.uint8)
    path = write_video(
        tmp_path / "a.mov", [np.dstack([UPRIGHT, alpha])], codec="png", pix_fmt="rgba"
    )
    assert_shows(path, UPRIGHT * (alpha[..., None] > 0), within=0)


@pytest.mark.parametrize(("transfer", "white"), [(PQ, 0.5807), (HLG, 0.75)])
def test_hdr_reference_white_is_white_and_highlights_keep_detail(transfer, white):
    def shown(*signals):
        rows = np.repeat(np.array(signals) * 65535, 4).astype(np.uint16)
        return tone_map(np.broadcast_to(rows[:, None, None], (len(rows), 4, 3)), transfer)[
            ::4, 0, 0
        ]

    assert shown(0, white).tolist() == [0, 255]
    diffuse, brighter, brightest = shown(white, white + 0.04, white + 0.2)
    assert 220 < diffuse < brighter < brightest


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff", "avif"])
def test_a_photo_follows_its_exif_orientation(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    quality = {} if suffix == "tiff" else {"quality": 95}
    Image.fromarray(np.rot90(UPRIGHT)).save(tmp_path / f"a.{suffix}", exif=exif, **quality)
    assert_shows(tmp_path / f"a.{suffix}", UPRIGHT)


def test_photos_in_other_colour_modes(tmp_path):
    Image.fromarray(UPRIGHT).convert("CMYK").save(tmp_path / "print.jpg", quality=95)
    assert_shows(tmp_path / "print.jpg", UPRIGHT)
    Image.fromarray(UPRIGHT[..., 0].astype(np.uint16) * 257).save(tmp_path / "deep.png")
    assert_shows(tmp_path / "deep.png", UPRIGHT[..., [0, 0, 0]], within=0)
    Image.new("RGBA", (8, 8), (200, 0, 0, 0)).save(tmp_path / "clear.png")
    assert_shows(tmp_path / "clear.png", np.full((8, 8, 3), 255), within=0)


def test_a_photo_is_a_video_of_one_frame(tmp_path):
    Image.fromarray(UPRIGHT).save(tmp_path / "a.bmp")
    clip = read_clip(tmp_path / "a.bmp", Sampling(3, 32, window=2))
    assert (clip.times, clip.start, clip.end, clip.duration) == ((0, 0, 0), 0, 0.04, 0.04)
    assert clip.windows.shape == (3, 2, 32, 32, 3)


@pytest.mark.parametrize("suffix", ["gif", "png", "webp", "avif"])
def test_an_animation_is_a_clip_with_its_own_timing(tmp_path, suffix):
    first, *rest = (Image.fromarray(np.ascontiguousarray(frame)) for frame in numbered(4))
    path = tmp_path / f"a.{suffix}"
    first.save(path, save_all=True, append_images=rest, duration=[100, 500, 100, 100])
    clip = read_clip(path, Sampling(4))
    assert [number_of(frame) for frame in clip.frames] == [1, 1, 1, 3]
    assert (clip.times, clip.duration, clip.warnings) == ((0.1, 0.1, 0.1, 0.7), 0.8, ())


@pytest.mark.parametrize("name", ["a.png", "a.mov"])
@pytest.mark.parametrize("inks", [(0,), (255,), (0, 255)])
def test_artwork_stands_out_from_its_backdrop(tmp_path, name, inks):
    logo = np.zeros((64, 96, 4), np.uint8)
    for number, ink in enumerate(inks):
        logo[10 + 20 * number : 20 + 20 * number, 10:80] = ink, ink, ink, 255
    if name == "a.png":
        Image.fromarray(logo).save(tmp_path / name)
    else:
        write_video(tmp_path / name, [logo], codec="png", pix_fmt="rgba")
    (frame,) = read_clip(tmp_path / name, AS_SHOWN).frames
    assert all(abs(int(frame[0, 0, 0]) - ink) > 100 for ink in inks)


@pytest.mark.parametrize("codec", ["libvpx", "libvpx-vp9"])
def test_webm_keeps_its_transparency(tmp_path, codec):
    alpha = np.broadcast_to(np.where(np.arange(96) < 48, 255, 0), (64, 96)).astype(np.uint8)
    frames, options = [np.dstack([UPRIGHT, alpha])] * 2, {"auto-alt-ref": "0"}
    path = write_video(
        tmp_path / "a.webm", frames, codec=codec, pix_fmt="yuva420p", options=options
    )
    assert_shows(path, UPRIGHT * (alpha[..., None] > 0))


def test_a_large_frame_is_shrunk_without_changing_how_it_looks(tmp_path):
    large = Image.fromarray(UPRIGHT).resize((1440, 960))
    path = write_video(tmp_path / "a.mp4", [np.asarray(large)], options={"colorspace": "bt709"})
    with av.open(path) as container:
        expected = next(container.decode(video=0)).to_image().resize((224, 149))
    assert_shows(path, np.asarray(expected), within=1.5)


def test_broad_bars_are_cropped_from_a_clip_but_a_slides_margins_are_not(tmp_path):
    pillared = ImageOps.expand(Image.fromarray(UPRIGHT), (48, 0), "white")
    clip = read_clip(write_video(tmp_path / "a.mp4", [np.asarray(pillared)]), AS_SHOWN)
    assert (clip.width, clip.height) == (192, 64)
    assert clip.frames.shape[1:3] == pytest.approx((64, 96), abs=2)
    slide = Image.new("RGB", (192, 64), "white")
    ImageDraw.Draw(slide).text((40, 10), "Quarterly sales\nRevenue rose", "black", font_size=16)
    slide.save(tmp_path / "a.png")
    assert_shows(tmp_path / "a.png", np.asarray(slide), within=0)


def test_a_photo_cut_short_is_refused(tmp_path):
    path = tmp_path / "a.png"
    Image.fromarray(UPRIGHT).save(path)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(InputError, match="damaged or cut short"):
        read_clip(path, AS_SHOWN)
