"""Files of frame features: clip id to `[frames, width]`, read one clip at a time."""

import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cliptell.config import EncoderConfig
from cliptell.errors import InputError, require_extra
from cliptell.storage.atomic import replacing
from cliptell.storage.weights import Tensors

FORMAT_VERSION = 1
Features = NDArray[np.float32]

_HDF5_MAGIC = b"\x89HDF"


class FeatureFile(Mapping[str, Features]):
    """A safetensors file, an HDF5 file, or a folder of `ID.npy` files."""

    def __init__(self, path: Path) -> None:
        self.path = path = Path(path)
        self.metadata: dict[str, str] = {}
        """What `cliptell extract` recorded: the encoder, its revision and the format version."""
        self._entries: Mapping[str, Any]
        try:
            if path.is_dir():
                self._entries = {file.stem: file for file in sorted(path.glob("*.npy"))}
                self._read = lambda file: np.load(file, allow_pickle=False)
                return
            with path.open("rb") as stream:
                magic = stream.read(len(_HDF5_MAGIC))
            if magic == _HDF5_MAGIC:
                require_extra("train", "Reading HDF5 features", "h5py")
                import h5py

                self._entries, self._read = h5py.File(path), np.asarray
            else:
                tensors = Tensors(path)
                self._entries, self._read, self.metadata = tensors, np.asarray, tensors.metadata
        except OSError as error:
            raise InputError(path, error.strerror or str(error)) from error
        version = self.metadata.get("cliptell_features", "1")
        if not version.isdecimal() or int(version) > FORMAT_VERSION:
            cause = f"feature format {version} is newer than this cliptell reads; upgrade"
            raise InputError(self.path, cause)

    def __getitem__(self, clip: str) -> Features:
        try:
            features = np.atleast_2d(self._read(self._entries[clip])).astype(np.float32)
        except (OSError, ValueError, TypeError, EOFError) as error:
            raise InputError(self.path, f"cannot read the features of {clip}: {error}") from error
        if features.ndim != 2 or not features.size:
            raise InputError(self.path, f"{clip} is {features.shape}, not [frames, width]")
        if not np.isfinite(features).all():
            raise InputError(self.path, f"the features of {clip} are not all finite")
        return features

    def __contains__(self, clip: object) -> bool:
        return clip in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


def provenance(encoder: EncoderConfig) -> dict[str, str]:
    """The metadata that says what made a file's features."""
    motion = encoder.motion
    skips = f", at a stride of {motion.stride}" if motion and motion.stride > 1 else ""
    return {
        "encoder": encoder.name,
        "revision": encoder.source[1],
        "frame size": str(encoder.size),
        "motion model": motion.name + skips if motion else "none",
    }


def write_features(
    path: Path, clips: Iterable[tuple[str, Features]], metadata: Mapping[str, str]
) -> int:
    """Write float16 safetensors, one clip in memory at a time; return the number of clips.

    The library's own writer needs every tensor at once, which a large archive would not fit.
    """
    header: dict[str, Any] = {
        "__metadata__": {"cliptell_features": str(FORMAT_VERSION), **metadata}
    }
    with replacing(path) as scratch, tempfile.TemporaryFile(dir=scratch.parent) as body:
        for clip, features in clips:
            start = body.tell()
            body.write(features.astype("<f2").tobytes())
            offsets = [start, body.tell()]
            header[clip] = {"dtype": "F16", "shape": features.shape, "data_offsets": offsets}
        encoded = json.dumps(header).encode()
        encoded += b" " * (-len(encoded) % 8)
        body.seek(0)
        with scratch.open("wb") as stream:
            stream.write(len(encoded).to_bytes(8, "little") + encoded)
            shutil.copyfileobj(body, stream)
    return len(header) - 1


def pick_frames(features: Features, count: int, rng: np.random.Generator | None = None) -> Features:
    """One frame from each of `count` equal segments: the middle one, or with `rng` any."""
    within = 0.5 if rng is None else rng.random(count)
    return features[((np.arange(count) + within) * len(features) / count).astype(int)]
