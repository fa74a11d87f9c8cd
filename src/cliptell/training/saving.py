"""A run's output folder: claiming it, and writing the finished model and its card there."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from cliptell.config import ModelConfig
from cliptell.errors import CliptellError, InputError, UsageError
from cliptell.models.assembly import own_tensors
from cliptell.storage import model_folder
from cliptell.storage.atomic import replacing
from cliptell.storage.hub import local_folder
from cliptell.storage.model_folder import Bundle, Manifest
from cliptell.training.loop import CHECKPOINT
from cliptell.training.material import Inputs, Material
from cliptell.training.setup import Setup
from cliptell.training.validation import Outcome, calibrate
from cliptell.version import __version__

RUN_FOLDER = "run"


@contextmanager
def claimed(out: Path, resume: bool) -> Iterator[None]:
    """Keep other runs out of `out`, and this one out of a folder that holds anything else."""
    run = out / RUN_FOLDER
    try:
        if (run / CHECKPOINT).exists():
            if not resume:
                raise UsageError(
                    f"{out} holds a run already: add --resume, or choose another --out"
                )
        elif out.exists() and any(e != run and e.name[0] != "." for e in out.iterdir()):
            raise UsageError(f"{out} is not empty and holds no run to resume: choose another --out")
        run.mkdir(parents=True, exist_ok=True)
        lock = FileLock(run / ".lock", blocking=False)
        lock.acquire()
    except Timeout as error:
        raise InputError(out, "another run is training into this folder") from error
    except OSError as error:
        raise InputError(out, f"cannot be written: {error.strerror}") from error
    try:
        for remnant in run.glob(".*.partial"):  # of a run that was killed as it wrote
            shutil.rmtree(remnant) if remnant.is_dir() else remnant.unlink()
        yield
    finally:
        lock.release()


def save_model(
    out: Path,
    config: ModelConfig,
    setup: Setup,
    outcomes: dict[str, Outcome],
    parent: Bundle | None,
    card: str,
) -> None:
    priors = parent.manifest.calibration if parent else {}
    backbone = setup.network.backbone
    inherits_encoder = parent is not None and parent.manifest.tuned_encoder
    manifest = Manifest(
        model=config,
        feature_width=setup.feature_width,
        calibration={name: calibrate(each, priors.get(name)) for name, each in outcomes.items()},
        tuned_encoder=backbone is not None or inherits_encoder,
    )
    # Half precision costs the decoder nothing. It would round away the small changes that
    # fine-tuning makes to GPT-2 and to the encoder, so those keep theirs.
    weights = {k: t.half().cpu().numpy() for k, t in own_tensors(setup.network.model).items()}
    if not all(np.isfinite(tensor).all() for tensor in weights.values()):
        raise CliptellError("the weights have grown too large to store; try a lower learning rate")
    syntax_weights = {name: np.asarray(tensor) for name, tensor in setup.syntax_weights.items()}
    staged = out / RUN_FOLDER / "model"
    shutil.rmtree(staged, ignore_errors=True)
    with replacing(staged) as scratch:
        model_folder.write_bundle(
            scratch, manifest, setup.vocabulary, weights, syntax_weights, card
        )
        if backbone is not None:
            backbone.save(scratch / model_folder.ENCODER_FOLDER)
        elif parent and inherits_encoder:
            shutil.copytree(parent.encoder.name, scratch / model_folder.ENCODER_FOLDER)
    install(staged, out)


def install(staged: Path, out: Path) -> None:
    """Move a finished model folder's files into `out`, beside the run."""
    # Without its configuration a folder does not load, so no one can load a mixture of two.
    (out / model_folder.CONFIG).unlink(missing_ok=True)
    shutil.rmtree(out / model_folder.ENCODER_FOLDER, ignore_errors=True)
    for entry in sorted(staged.iterdir(), key=lambda entry: entry.name == model_folder.CONFIG):
        entry.replace(out / entry.name)
    staged.rmdir()


def model_card(
    config: ModelConfig,
    inputs: Inputs,
    material: Material,
    parent: Bundle | None,
    scores: Mapping[str, Mapping[str, float]],
) -> str:
    """`scores` are each profile's, on the validation clips."""
    origin = f"fine-tuned from {_code(parent.folder.name)}" if parent else "trained"
    sources = dict.fromkeys(path.name for path in (inputs.annotations, *inputs.text))
    # A card is for others, so it names no folder of this machine's.
    encoder = folder.name if (folder := local_folder(config.encoder.name)) else config.encoder.name
    captions = sum(len(example.captions) for example in material.training)
    learned = f"{len(material.training):,} clips with {captions:,} captions"
    if material.without_video:
        learned += f", and the captions of {len(material.without_video):,} clips without video"
    rows = "\n".join(
        f"| {profile} | {s['CIDEr']:.1f} | {s['identified']:.1f}% | {s['distinct']:.1f}% |"
        for profile, s in scores.items()
    )
    return f"""---
library_name: cliptell
pipeline_tag: video-text-to-text
---

# A {config.family.title} video captioner

It was {origin} with cliptell {__version__}, and runs with
`cliptell caption --model THIS_FOLDER clip.mp4`.

## What it learned from

{learned}, from {", ".join(map(_code, sources))}. It sees video through
{_code(encoder) if encoder else "imported features"}.
The terms of that data, and of any model that it started from, apply to it too.

## Scores on {len(material.validation):,} validation clips

| Profile | CIDEr | Identifies its clip | Distinct captions |
|---|---|---|---|
{rows}

## Where it fails

It hears no sound and reads little text. It takes its words from its training captions, shares their
biases, and on footage unlike theirs it writes fluent sentences that may be wrong.
"""


def _code(text: str) -> str:
    return "`" + " ".join(text.replace("`", "'").split()) + "`"
