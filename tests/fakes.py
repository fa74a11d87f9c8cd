"""A model that costs nothing, and videos that it can tell apart."""

from dataclasses import dataclass, field

import av
import numpy as np

from cliptell.describers.protocols import Description
from cliptell.results import Word
from cliptell.video.clip import Sampling

COLOURS = {
    "red": (220, 30, 30),
    "green": (30, 200, 30),
    "blue": (30, 30, 220),
    "yellow": (220, 220, 30),
    "cyan": (30, 220, 220),
    "purple": (160, 30, 220),
    "white": (235, 235, 235),
    "grey": (128, 128, 128),
    "black": (0, 0, 0),
}
_PALETTE = np.array(list(COLOURS.values()), np.float32)


def caption_of(colour):
    """What the fake model says of a clip that is mostly `colour`."""
    return f"A {colour} scene."


@dataclass
class FakeDescriber:
    """Names a clip's main colour. A frame's embedding is its nearness to each of `COLOURS`."""

    name: str = "fake"
    fingerprint: str = "fake-1"
    sampling: Sampling = field(default_factory=lambda: Sampling(frames=4, size=32))
    embedding_space: tuple[str, str] | None = ("fake/colours", "main")
    batch: int = 4
    batches: list[int] = field(default_factory=list)
    """The number of clips in each call so far."""

    def describe(self, clips, *, explain=False, candidates=0):
        self.batches.append(len(clips))
        return [self._describe(clip, explain) for clip in clips]

    def _describe(self, clip, explain):
        means = clip.frames.mean(axis=(1, 2))
        distances = np.linalg.norm(means[:, None] - _PALETTE, axis=-1)
        embeddings = np.exp(-distances / 40).astype(np.float32)
        text = caption_of(list(COLOURS)[embeddings.sum(axis=0).argmax()])
        attention = (1 / len(means),) * len(means)
        words = tuple(Word(word, attention, 0.5) for word in text.split()) if explain else ()
        return Description(text, 0.75, embeddings, words)


class FakeTextEncoder:
    """Embeds the colours that a text names, in `FakeDescriber`'s space."""

    def embed(self, texts):
        return np.array([[name in text for name in COLOURS] for text in texts], np.float32) + 0.01


def load_fake(options):
    """Stands in for `load_describer`."""
    return FakeDescriber(
        options.model_name, f"{options.model_name}/{options.profile}/{options.beam}"
    )


def write_colours(path, *colours, seconds=1, rate=5):
    """A tiny MP4 with a shot of `seconds` for each colour, striped so as not to be blank."""
    path.parent.mkdir(parents=True, exist_ok=True)
    stripes = np.where(np.arange(64) // 8 % 2, 30, -30)[None, :, None]
    with path.open("wb") as file, av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=rate, options={"preset": "ultrafast"})
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.thread_count = 64, 48, 1
        for colour in colours:
            pixels = np.full((48, 64, 3), COLOURS[colour]) + stripes * (colour != "black")
            for _ in range(round(seconds * rate)):
                frame = av.VideoFrame.from_ndarray(pixels.clip(0, 255).astype(np.uint8))
                container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
