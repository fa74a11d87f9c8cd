import numpy as np

from cliptell.video.clip import Clip


def make_clip(times=(0.5, 1.5), start=0.0, end=2.0, size=(24, 32)):
    """Frames that are pure red, green and blue in turn."""
    frames = np.zeros((len(times), *size, 3), np.uint8)
    for index in range(len(times)):
        frames[index, ..., index % 3] = 255
    return Clip(start, end, tuple(times), frames, end)
