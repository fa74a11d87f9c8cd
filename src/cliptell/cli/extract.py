"""`cliptell extract`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from cliptell.cli.options import with_model_options
from cliptell.cli.terminal import say, tracking
from cliptell.cli.train import Assignments
from cliptell.describers.options import ModelOptions
from cliptell.errors import InputError, UsageError

if TYPE_CHECKING:
    from cliptell.storage.features import Features


@with_model_options("frames", "runtime", "device", "threads")
def extract(
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Videos, images or folders.")],
    out: Annotated[Path, Option(metavar="FILE", help="The safetensors file to write.")],
    preset: Annotated[
        str, Option(metavar="NAME", help="Extract what this training preset needs.")
    ] = "d2",
    assignments: Assignments = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing --out.")] = False,
    *,
    options: ModelOptions,
) -> None:
    """Store frame features for training, by each file's stem."""
    from cliptell.archive.inputs import find_inputs
    from cliptell.storage.features import FeatureFile, provenance, write_features
    from cliptell.training import presets
    from cliptell.training.footage import Extractor, read_extracted
    from cliptell.training.recipe import parse_assignments

    recipe = presets.preset(preset).changed(parse_assignments(assignments or ()))
    if not recipe.encoder.name:
        raise UsageError("encoder.name is empty, so there is nothing to extract with")
    if out.is_dir():
        raise UsageError(f"{out} is a folder: --out names the file to write")
    files: dict[str, Path] = {}
    for file in map(Path, find_inputs(paths)):
        clip = os.fsencode(file.stem).decode(errors="replace")  # the format's ids are UTF-8
        if files.setdefault(clip, file) != file:
            raise InputError(file, f"would have the same id as {files[clip]}; rename one")
    if out.exists() and not overwrite:
        try:
            ours = FeatureFile(out)
            superseded = "cliptell_features" in ours.metadata and ours.keys() <= files.keys()
        except InputError:
            superseded = False
        if not superseded:
            raise UsageError(f"{out} holds something else: choose another --out, or --overwrite")

    frames = options.frames or recipe.encoder.frames * recipe.data.frames_per_segment
    extractor = Extractor(recipe.encoder, frames, options)

    def extracted() -> Iterator[tuple[str, Features]]:
        outcomes = extractor.extract([(file, None) for file in files.values()])
        failures = 0
        with tracking() as track:
            for clip, outcome in zip(track(list(files), "Extracting"), outcomes, strict=True):
                if isinstance(outcome, InputError):
                    failures += 1
                    say(f"error: {outcome}")
                else:
                    yield clip, read_extracted(outcome)
        if failures == len(files):
            raise Exit(1)  # before an empty file takes the place of --out

    written = write_features(out, extracted(), provenance(recipe.encoder))
    say(f"{out}: features of {written:,} of {len(files):,} files")
    if written < len(files):
        raise Exit(1)
