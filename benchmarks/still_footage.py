"""Generated lectures and fixed-camera recordings on real backgrounds, with their true times.

Each function takes a seed and some real clips, and returns a `Recording`.
"""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

SECONDS = 120
SIZES = [(320, 180), (480, 270), (480, 360), (640, 360), (640, 360), (960, 540)]
WORDS = (
    "the of a model data results method growth energy cell market river history sample error "
    "signal between increase theory network first measure why how 2019 12% average design"
)
ARROW = [(0, 0), (0, 16), (4, 12), (7, 19), (9, 18), (6, 11), (11, 11)]


@dataclass
class Recording:
    draw: Callable[[float], Image.Image]
    """The frame at a time."""
    truth: list[tuple[float, ...]]
    """The time of each slide change, or the start and end of each event."""
    rate: int
    noise: float
    """The standard deviation of the sensor's noise, in levels."""
    crf: int

    def write(self, path, seconds=SECONDS):
        width, height = self.draw(0).size
        rng = np.random.default_rng(0)
        grain = rng.normal(0, self.noise, 2 * width * height).round().astype(np.int16)
        options = {"preset": "superfast", "crf": str(self.crf), "g": str(4 * self.rate)}
        with av.open(str(path), "w") as output:
            stream = output.add_stream("libx264", rate=self.rate, options=options)
            stream.width, stream.height, stream.thread_count = width, height, 1
            for number in range(seconds * self.rate):
                frame = av.VideoFrame.from_ndarray(np.asarray(self.draw(number / self.rate)))
                planes = frame.to_ndarray(format="yuv420p")
                if self.noise:
                    shifted = grain[rng.integers(width * height // 2) :][: planes.size]
                    planes = (planes + shifted.reshape(planes.shape)).clip(0, 255).astype(np.uint8)
                frame = av.VideoFrame.from_ndarray(planes, format="yuv420p")
                frame.pts, frame.time_base = number, Fraction(1, self.rate)
                output.mux(stream.encode(frame))
            output.mux(stream.encode())


def lecture(seed, clips):
    """Slides on one template, with a pointer, and often a real clip playing in an inset."""
    rng = random.Random(f"lecture {seed}")
    width, height = size = rng.choice(SIZES)
    template, ink = _template(rng, size, clips)
    letters = max(9, height * rng.uniform(0.035, 0.065))
    fade = rng.choice([0, 0, 0, 0.5, 0.8])
    starts, slides, title = [0.0], [], None
    while (start := starts[-1] + rng.uniform(4, 22)) < SECONDS - 3:
        starts.append(start)
    for _ in starts:
        title = title if title and rng.random() < 0.3 else _phrase(rng, 1, 3)
        slides.append(_slide(rng, template, ink, letters, title, clips))
    pointer_at = _wandering(rng, size)
    pointer_scale = height * rng.uniform(0.025, 0.055) / 19
    inset = rng.choice([0, 0.15, 0.2, 0.25])
    speaker = inset and _frames(rng.choice(clips), (round(inset * width), round(inset * height)))
    corner = round((0.99 - inset) * width), round(rng.choice([0.02, 0.98 - inset]) * height)

    def draw(time):
        number = int(np.searchsorted(starts, time + fade / 2, side="right")) - 1
        image = slides[number].copy()
        if number and time < starts[number] + fade / 2:
            image = Image.blend(slides[number - 1], image, (time - starts[number]) / fade + 0.5)
        if speaker:
            image.paste(speaker[_to_and_fro(int(4 * time), len(speaker))], corner)
        x, y = pointer_at(time)
        arrow = [(x + pointer_scale * dx, y + pointer_scale * dy) for dx, dy in ARROW]
        ImageDraw.Draw(image).polygon(arrow, fill="white", outline="black")
        return image

    truth = [(start,) for start in starts[1:]]
    return Recording(draw, truth, rng.choice([5, 10]), rng.choice([0, 0, 3]), rng.randint(23, 33))


def fixed_camera(seed, clips):
    """Small things cross a real scene, which may have a clock, a branch and changing light."""
    rng = random.Random(f"camera {seed}")
    width, height = size = rng.choice(SIZES)
    scene = _frames(rng.choice(clips), size)[0]
    visitors, start = [], rng.uniform(4, 25)
    while (end := start + rng.uniform(1, 8)) < SECONDS - 3:
        visitors.append((start, end, _visitor(rng, scene, clips)))
        start = end + rng.uniform(4, 30)
    branch = _branch(rng, size) if rng.random() < 0.6 else None
    font = ImageFont.load_default(max(9, height * rng.uniform(0.035, 0.06)))
    clock = rng.random() < 0.7 and 36_000 - rng.randint(10, 110)  # it turns 10:00:00
    swing, period = rng.choice([0, 0.1, 0.25]), rng.uniform(60, 240)

    def draw(time):
        image = scene.copy()
        for start, end, paste in visitors:
            if start <= time < end:
                paste(image, (time - start) / (end - start))
        if branch:
            branch(image, time)
        light = 1 + swing * math.sin(2 * math.pi * time / period)
        image = image.point([min(255, round(light * level)) for level in range(256)] * 3)
        if clock:
            minutes, seconds = divmod(clock + int(time), 60)
            text = f"2024-06-01 {minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
            place = 0.02 * width, 0.02 * height
            ImageDraw.Draw(image).text(place, text, "white", font, stroke_width=1, stroke_fill=0)
        return image

    truth = [(start, end) for start, end, _ in visitors]
    noise = rng.choice([0, 2, 4, 8])
    return Recording(draw, truth, rng.choice([5, 10]), noise, rng.randint(23, 33))


def _frames(clip, size):
    with av.open(str(clip)) as container:
        frames = zip(range(40), container.decode(video=0), strict=False)
        return [ImageOps.fit(frame.to_image(), size) for _, frame in frames]


def _to_and_fro(step, count):
    return abs((step + count - 1) % (2 * count - 2) - count + 1)


def _phrase(rng, fewest, most):
    return " ".join(rng.choices(WORDS.split(), k=rng.randint(fewest, most))).capitalize()


def _template(rng, size, clips):
    """A slide's background, and a colour of text that is 70 to 210 levels from it."""
    level = rng.choice([255, 240, 25])
    image = Image.new("RGB", size, (level, level, min(255, level + rng.choice([0, 40]))))
    kind = rng.choice(["plain", "band", "gradient", "photo"])
    if kind == "band":
        band = 0, 0.92 * size[1], *size
        ImageDraw.Draw(image).rectangle(band, fill=(150, rng.randint(0, 150), 40))
    elif kind == "gradient":
        image = Image.blend(image, Image.linear_gradient("L").resize(size).convert("RGB"), 0.2)
    elif kind == "photo":
        image = Image.blend(image, _frames(rng.choice(clips), size)[0], 0.3)
    paper = np.asarray(image).mean()
    ink = paper + rng.uniform(70, 210) * (1 if level < 128 else -1)
    return image, (int(np.clip(ink, 0, 255)),) * 3


def _slide(rng, template, ink, letters, title, clips):
    slide = template.copy()
    width, height = slide.size
    draw = ImageDraw.Draw(slide)
    draw.text((0.07 * width, 0.07 * height), title, ink, font_size=1.4 * letters)
    for line in range(rng.randint(1, 5)):
        place = 0.08 * width, 0.25 * height + 1.8 * letters * line
        draw.text(place, "- " + _phrase(rng, 2, 5), ink, font_size=letters)
    if rng.random() < 0.2:
        figure = _frames(rng.choice(clips), (width // 4, height // 4))[0]
        slide.paste(figure, (round(0.45 * width), round(0.6 * height)))
    return slide


def _wandering(rng, size):
    """Where a pointer is: it moves for 0.2 to 2 s, and rests for up to 6 s."""
    times, places = [0.0], []
    while times[-1] < SECONDS:
        places += [[rng.uniform(0.05, 0.95) * side for side in size]] * 2
        times.append(times[-1] + rng.uniform(0, 6))
        times.append(times[-1] + rng.uniform(0.2, 2))
    return lambda time: [np.interp(time, times[:-1], axis) for axis in np.transpose(places)]


def _visitor(rng, scene, clips):
    """A textured shape of 0.2% to 3% of the picture, 30 to 120 levels from what it passes.

    It comes in from one side or out of a doorway, may stop on the way, and vanishes.
    """
    width, height = scene.size
    area = width * height * math.exp(rng.uniform(math.log(0.002), math.log(0.03))) * 4 / math.pi
    tall = rng.choice([0.5, 1, 2.5])
    size = round(math.sqrt(area / tall)), round(math.sqrt(area * tall))
    mask = Image.new("L", size)
    ImageDraw.Draw(mask).ellipse((0, 0, size[0] - 1, size[1] - 1), fill=255)
    x0 = rng.choice([1 - size[0] / 2, rng.uniform(0.1, 0.4) * width])
    xs = np.array([x0, x0 + rng.uniform(0.15, 0.5) * width])
    xs = rng.choice([xs, width - size[0] - xs])
    y0 = rng.uniform(0.2, 0.85) * (height - size[1])
    ys = y0, y0 + rng.uniform(-0.1, 0.1) * height
    box = max(0, xs.min()), min(ys), min(width, xs.max() + size[0]), max(ys) + size[1]
    behind = np.asarray(scene.crop(box)).mean(axis=(0, 1))
    texture = np.asarray(_frames(rng.choice(clips), size)[0], float)
    colour = behind + rng.uniform(30, 120) * (1 if behind.mean() < 128 else -1)
    pixels = colour + 0.3 * (texture - texture.mean(axis=(0, 1)))
    sprite = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
    stop = rng.choice([0, 0, 0.25])

    def paste(image, progress):
        along = np.interp(progress, [0, 0.5 - stop, 0.5 + stop, 1], [0, 0.5, 0.5, 1])
        place = (round(np.interp(along, [0, 1], ends)) for ends in (xs, ys))
        image.paste(sprite, tuple(place), mask)

    return paste


def _branch(rng, size):
    """Leaves in a top corner that sway by up to 1.5% of the width, steadily or in gusts."""
    width, height = size
    side = round(rng.uniform(0.12, 0.25) * width)
    leaves = Image.new("RGBA", (side, side))
    for _ in range(45):
        x, y = (rng.uniform(0, 0.85) * side for _ in range(2))
        green = 20, rng.randint(50, 150), 30
        ImageDraw.Draw(leaves).ellipse((x, y, x + side / 8, y + side / 16), fill=green)
    reach, pace = rng.uniform(0.004, 0.015) * width, rng.uniform(1.5, 5)
    lull = rng.choice([0, rng.uniform(15, 50)])

    def paste(image, time):
        wind = max(0, math.sin(2 * math.pi * time / lull + 4)) if lull else 1
        sway = reach * wind * math.sin(pace * time)
        image.paste(leaves, (round(0.97 * width - side + sway), round(0.02 * height)), leaves)

    return paste
