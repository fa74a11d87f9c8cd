"""The lines of text in one picture, by RapidOCR and the models that it ships."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cliptell.onnx.session import Session
from cliptell.tracks.screen import require_ocr
from cliptell.video.clip import Pixels
from cliptell.video.workers import heartbeat

_GLANCE = 448  # pixels on the longer side, at which the detector takes a tenth of the time
_DETECTED = (640, 1280)  # the least and the most pixels on the longer side
_STRIDE = 32  # of the detector
_LIKELY = 0.7  # the probability from which a pixel is text
_LEAST_TEXT = 40  # such pixels, at a glance: a word of three letters
_LEAST_SCORE = 0.88  # Below it, most lines are misread.


class Box(NamedTuple):
    """In fractions of the picture."""

    left: float
    top: float
    right: float
    bottom: float

    def of(self, image: NDArray[Any]) -> NDArray[Any]:
        """A view of that part of `image`, with at least one pixel."""
        height, width = image.shape[:2]
        rows = slice(int(self.top * height), int(self.bottom * height) + 1)
        return image[rows, int(self.left * width) : int(self.right * width) + 1]


@dataclass(frozen=True)
class Line:
    text: str
    box: Box
    score: float


def read_lines(pixels: Pixels) -> list[Line]:
    """The text in an RGB picture. One without any costs little."""
    return recognise(pixels) if has_text(pixels) else []


def has_text(pixels: Pixels, where: NDArray[np.bool_] | None = None) -> bool:
    """Whether a glance finds text, within the true cells of a coarse grid if there is one."""
    image = Image.fromarray(pixels)
    scale = _GLANCE / max(image.size)
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    grid = Image.fromarray(np.ones((1, 1), bool) if where is None else where)
    mask = grid.resize(size, Image.Resampling.NEAREST)
    if (bounds := mask.getbbox()) is None:
        return False
    # The network takes whole strides, and needs to see what is around a word.
    left, top, right, bottom = bounds
    left, top = max(left - _STRIDE // 2, 0), max(top - _STRIDE // 2, 0)
    width, height = (
        min(right + _STRIDE // 2, size[0]) - left,
        min(bottom + _STRIDE // 2, size[1]) - top,
    )
    part = left, top, left + width + -width % _STRIDE, top + height + -height % _STRIDE
    bgr = np.asarray(image.resize(size, Image.Resampling.BILINEAR).crop(part), np.float32)[
        ..., ::-1
    ]
    (chances,) = _detector()(x=(bgr / 127.5 - 1).transpose(2, 0, 1)[None].copy()).values()
    text = chances[0, 0] > _LIKELY
    # What it mistakes for text is round, where words are wide.
    is_wide = np.sum(text[1:] > text[:-1]) >= 2 * np.sum(text[:, 1:] > text[:, :-1])
    return bool(is_wide and np.sum(text & np.asarray(mask.crop(part))) >= _LEAST_TEXT)


def recognise(pixels: Pixels, known: Callable[[Box], Line | None] = lambda _: None) -> list[Line]:
    """Every line. Reading is most of the work, so `known` is first asked for each box's line."""
    from rapidocr.utils.process_img import get_rotate_crop_image

    engine, bgr = _engine(), np.ascontiguousarray(pixels[..., ::-1])
    size = np.array(bgr.shape[1::-1])
    detected = np.maximum(size * np.clip(size.max(), *_DETECTED) // size.max(), _STRIDE)
    small = np.asarray(Image.fromarray(bgr).resize(tuple(detected), Image.Resampling.BICUBIC))
    heartbeat()  # A full screen can take longer than the decoder may stay silent.
    found = engine(small, use_rec=False).boxes
    lines = []
    for corners in [] if found is None else (found / detected).clip(0, 0.9999):
        box = Box(*corners.min(axis=0).tolist(), *corners.max(axis=0).tolist())
        heartbeat()
        if (line := known(box)) is None:
            crop = get_rotate_crop_image(bgr, (corners * size).astype(np.float32))
            read = engine.recognize_txt([crop])
            line = Line(" ".join(read.txts[0].split()), box, float(read.scores[0]))
        # One character alone is most often a window, a wheel or an icon.
        if line.score >= _LEAST_SCORE and sum(map(str.isalnum, line.text)) > 1:
            lines.append(line)
    return list(dict.fromkeys(lines))


def _model(task: str) -> Path:
    require_ocr()
    package = find_spec("rapidocr")
    assert package and package.origin
    return max(Path(package.origin).with_name("models").glob(f"*_{task}_*.onnx"))


@cache
def _detector() -> Session:
    """The bare network, so that footage without text never waits for RapidOCR to be imported."""
    return Session(_model("det"))


@cache
def _engine() -> Any:
    models = {f"{task.title()}.model_path": str(_model(task)) for task in ("det", "rec")}
    from rapidocr import RapidOCR

    settings = {
        "Global.log_level": "critical",
        "Global.use_cls": False,  # Frames are upright.
        "Det.limit_type": "max",
        "Det.limit_side_len": _DETECTED[1],
        "Rec.rec_img_shape": [3, 48, 96],  # A short word is not padded to a long line.
        "EngineConfig.onnxruntime.intra_op_num_threads": 1,  # Files are decoded side by side.
    }
    return RapidOCR(params=settings | models)  # With their paths, it never downloads any.
