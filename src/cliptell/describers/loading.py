"""From the name of a model to something that describes clips."""

import os
import re
from pathlib import Path

from cliptell.describers.frames import sampling_for
from cliptell.describers.options import ModelOptions
from cliptell.describers.protocols import Describer
from cliptell.describers.trained import choose_profile
from cliptell.errors import CliptellError, InputError, UsageError
from cliptell.storage import hub, model_folder
from cliptell.video.clip import Sampling

BUNDLED_MODELS = ("d2", "vadd")
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def load_describer(options: ModelOptions, *, from_video: bool = True) -> Describer:
    """With `from_video` off, a cliptell model is loaded without its frame encoder."""
    folder = None if options.endpoint else find_bundle(options.model)
    if folder is None:
        from cliptell.describers.vlm import load_vlm

        return load_vlm(options)
    if options.prompt is not None:
        raise UsageError(f"--prompt is for vision-language models, and {options.model} is not one")
    bundle = model_folder.load_bundle(folder)
    return bundle.config.family.load("describer")(bundle, options, from_video=from_video)


def load_trained(model: str) -> model_folder.Bundle:
    """For the commands that a vision-language model cannot serve."""
    if (folder := find_bundle(model)) is None:
        raise UsageError(f"{model} is not a cliptell model")
    return model_folder.load_bundle(folder)


def expected_sampling(options: ModelOptions) -> Sampling | None:
    """The frames that a local cliptell model will ask for, so that decoding can start early."""
    try:
        if options.endpoint or (folder := _local_folder(options.model)) is None:
            return None
        config = model_folder.read_manifest(folder).model
        return sampling_for(config.encoder, choose_profile(config, options).frames or 1)
    except CliptellError:
        return None  # loading the model will say what is wrong


def find_bundle(model: str) -> Path | None:
    """The folder of a cliptell model, downloaded if need be; None for a model of another kind."""
    if folder := _local_folder(model):
        if model_folder.is_bundle(folder):
            return folder
        if not (folder / model_folder.CONFIG).exists():
            raise InputError(folder, f"not a model folder: it has no {model_folder.CONFIG}")
        return None
    if not _HUB_ID.fullmatch(model) or os.path.isdir(Path(model).parent):  # noqa: PTH112
        raise UsageError(
            f"{model}: no such model; give {', '.join(BUNDLED_MODELS)}, a folder or a Hub id"
        )
    if "format_version" not in hub.fetch_json(model, None, model_folder.CONFIG):
        return None
    folder = hub.fetch_file(model, None, model_folder.CONFIG).parent
    for file in model_folder.read_manifest(folder).files:
        hub.fetch_file(model, folder.name, file)  # the cache names the folder after its commit
    return folder


def _local_folder(model: str) -> Path | None:
    if model in BUNDLED_MODELS:
        return model_folder.BUNDLED / model
    folder = os.path.expanduser(model)  # noqa: PTH111 - unlike Path's, these never raise
    return Path(folder) if os.path.isdir(folder) else None  # noqa: PTH112
