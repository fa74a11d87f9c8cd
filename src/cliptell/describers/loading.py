"""From the name of a model to something that describes clips."""

import os
import re
from dataclasses import replace
from pathlib import Path

from cliptell.describers.frames import sampling_for
from cliptell.describers.key_frames import sampling_with_key_frame
from cliptell.describers.options import DEFAULT_MODEL, SMALL_MODEL, ModelOptions
from cliptell.describers.protocols import Describer
from cliptell.describers.trained import choose_profile
from cliptell.errors import CliptellError, InputError, UsageError
from cliptell.storage import hub, model_folder
from cliptell.video.clip import Sampling

BUNDLED_MODELS = (DEFAULT_MODEL, SMALL_MODEL, "vadd")
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def load_describer(options: ModelOptions, *, from_video: bool = True) -> Describer:
    """With `from_video` off, a model has no frame encoder, and so the default is the small one."""
    is_left_to_us = options.model != options.model_name and not options.needs_prior
    model = SMALL_MODEL if is_left_to_us and not from_video else options.model_name
    options = replace(options, model=model)
    folder = None if options.endpoint else find_bundle(options.model)
    if folder is None:
        from cliptell.describers.vlm import load_vlm

        return load_vlm(options)
    bundle = model_folder.load_bundle(folder)
    if options.needs_prior and not bundle.config.uses_prior:
        flag = "--detail long" if options.prompt is None else "--prompt"
        raise UsageError(
            f"{flag} is for {DEFAULT_MODEL} and vision-language models, not for {options.model}"
        )
    return bundle.config.family.load("describer")(bundle, options, from_video=from_video)


def load_trained(model: str) -> model_folder.Bundle:
    """For the commands that a vision-language model cannot serve."""
    if (folder := find_bundle(model)) is None:
        raise UsageError(f"{model} is not a cliptell model")
    return model_folder.load_bundle(folder)


def expected_sampling(options: ModelOptions) -> Sampling | None:
    """The frames that a local cliptell model will ask for, so that decoding can start early."""
    try:
        if options.endpoint or (folder := _local_folder(options.model_name)) is None:
            return None
        config = model_folder.read_manifest(folder).model
        if config.uses_prior:
            return sampling_with_key_frame(config, options)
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
        hub.fetch_file(model, None, file)
    return folder


def _local_folder(model: str) -> Path | None:
    if model in BUNDLED_MODELS:
        return model_folder.BUNDLED / model
    return hub.local_folder(model)
