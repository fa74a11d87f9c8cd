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
        stream.height, stream.width, channels = frames[0].shape
        stream.pix_fmt = pix_fmt
        stream.codec_context.time_base = tick
        stream.codec_context.thread_count = 1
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
