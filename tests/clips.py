"""Small generated videos for tests.

write_video(tmp_path / "a.mp4")                            # 2 s of a drifting picture
write_video(path, scene(1, 50) + solid("black", 25) + scene(2, 50))    # cuts at 2 s and 3 s
write_video(path, numbered(100))                           # number_of(frame) says which it is
"""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

SIZE = (96, 64)
_BITS = 12


def scene(seed, count, *, speed=1, size=SIZE):
    """`count` frames that pan by `speed` pixels each over a picture that `seed` decides."""
    width, height = size
    rng = np.random.default_rng(seed)
    blobs = rng.integers(0, 130, (5, 16, 3)) + rng.integers(10, 120, 3)
    image = Image.fromarray(blobs.astype(np.uint8))
    wide = np.asarray(image.resize((2 * width, height), Image.Resampling.BICUBIC))
    lefts = (abs((n * speed + width) % (2 * width) - width) for n in range(count))  # to and fro
    return [wide[:, left : left + width] for left in lefts]


def solid(colour, count, *, size=SIZE):
    return [np.asarray(Image.new("RGB", size, colour))] * count


def numbered(count, *, size=SIZE):
    """Frames that show their own number as black and white bars."""
    bits = (np.arange(count)[:, None] >> np.arange(_BITS)) & 1
    rows = (255 * bits[:, np.arange(size[0]) * _BITS // size[0]]).astype(np.uint8)
    return [np.broadcast_to(row[None, :, None], (size[1], size[0], 3)) for row in rows]


def number_of(frame):
    """The number that a frame from `numbered` shows, at whatever size it was read."""
    columns = ((np.arange(_BITS) + 0.5) * frame.shape[1] / _BITS).astype(int)
    return int((frame[:, columns].mean(axis=(0, 2)) > 127) @ (1 << np.arange(_BITS)))


def write_video(
    path,
    frames=None,
    *,
    rate=25,
    times=None,
    codec="libx264",
    pix_fmt="yuv420p",
    options=None,
    container=None,
    container_options=None,
    prepare=None,
):
    """Encode RGB `frames` at `rate` a second, or at `times` in seconds, and return the path.

    The container follows the extension unless it is named. `options` go to the encoder, and
    `prepare(stream)` may set anything else.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    frames = scene(0, round(2 * rate)) if frames is None else list(frames)
    defaults = {"preset": "veryfast", "g": "25"} if codec == "libx264" else {}
    tick = 1 / Fraction(rate) if times is None else Fraction(1, 3000)
    with (
        path.open("w+b") as file,
        av.open(file, "w", format=container, container_options=container_options) as output,
    ):
        stream = output.add_stream(codec, rate=Fraction(rate), options=defaults | (options or {}))
        encoder = stream.codec_context
        encoder.height, encoder.width, channels = frames[0].shape
        encoder.pix_fmt, encoder.time_base, encoder.thread_count = pix_fmt, tick, 1
        if prepare:
            prepare(stream)
        for number, pixels in enumerate(frames):
            layout = "rgba" if channels == 4 else "rgb24"
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format=layout)
            if pix_fmt == "pal8":  # the scaler cannot choose a palette, so this one is grey
                greys = np.uint8([(255, level, level, level) for level in range(256)])
                frame = av.VideoFrame.from_ndarray((pixels[..., 0].copy(), greys), format="pal8")
            frame.pts = number if times is None else round(times[number] / tick)
            frame.time_base = tick
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return path


def landscape(seed, size=(640, 360)):
    """A picture with shapes of many sizes, as a real scene has."""
    rng = np.random.default_rng(seed)
    layers = (
        Image.fromarray(rng.integers(60, 230, (rows, 2 * rows, 3), np.uint8)).resize(size, method)
        for rows, method in ((4, Image.Resampling.BICUBIC), (28, Image.Resampling.NEAREST))
    )
    return Image.blend(*layers, 0.35)


def filmed(views, *, seed=0):
    """A frame for each (across, down, zoom) of a camera, in widths and heights of its picture."""
    picture = landscape(seed)

    def frame(across, down, zoom):
        x, y, width, height = 320 + 256 * across, 180 + 144 * down, 128 / zoom, 72 / zoom
        box = x - width, y - height, x + width, y + height
        return np.asarray(picture.resize((192, 108), Image.Resampling.BILINEAR, box))

    return [frame(*view) for view in views]


def staged(*poses, rate=8, seed=0):
    """Frames of a fixed camera, before which a dark figure moves evenly from pose to pose.

    A pose is a time and a box: left, top, right and bottom in fractions of the picture.
    """
    (empty,) = filmed([(0, 0, 1)], seed=seed)
    times, *sides = np.transpose(poses)
    frames = []
    for time in np.arange(0, times[-1], 1 / rate):
        frames.append(with_figure(empty, [np.interp(time, times, side) for side in sides]))
    return frames


def with_figure(frame, box):
    height, width, _ = frame.shape
    left, top, right, bottom = np.multiply(box, (width, height) * 2).round().astype(int)
    image = Image.fromarray(frame)
    if left < right and top < bottom:
        figure = landscape(99, (right - left, bottom - top)).point(lambda level: level // 4)
        image.paste(figure, (left, top))
    return np.asarray(image)
