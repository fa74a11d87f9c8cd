"""Loads transformers models: safetensors only, never half-initialised, and without chatter."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from cliptell.errors import CliptellError, InputError, first_line
from cliptell.storage.hub import fetch_file, read_json
from cliptell.storage.weights import WEIGHTS, fetch_weights


def load_config(name: str, revision: str | None) -> Any:
    folder = fetch_file(name, revision, "config.json").parent
    with loading(name):
        return transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)


def load_model(kind: Any, name: str, revision: str | None, **options: Any) -> Any:
    """An instance of the transformers class `kind`, in eval mode, and by default in float32."""
    config = fetch_file(name, revision, "config.json")
    # A config may name a file of its own choice, and transformers would load that.
    named = str(read_json(config).get("transformers_weights") or WEIGHTS)
    if not named.endswith((".safetensors", ".safetensors.index.json")):
        raise InputError(name, f"has no safetensors weights, and {named} can run code when loaded")
    fetch_weights(name, revision)
    with loading(name):
        model, report = kind.from_pretrained(
            config.parent,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
            **{"dtype": torch.float32} | options,
        )
    if missing := sorted(report["missing_keys"]):  # which transformers has filled at random
        raise InputError(name, f"the tensor {missing[0]} is missing")
    return model.eval()


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Whatever transformers raises within becomes one line about the model `name`."""
    try:
        with quiet():
            yield
    except CliptellError:
        raise
    except Exception as error:  # each model's code and each damaged file fails in its own way
        if "torchvision" in str(error).lower():
            raise InputError(name, "its processor needs torchvision; install it") from error
        raise InputError(name, f"cannot be loaded: {first_line(error)}") from error


@contextmanager
def quiet() -> Iterator[None]:
    """Keep transformers' advice to programmers, and its bars, off the terminal."""
    log = transformers.logging
    verbosity, had_bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        yield
    finally:
        log.set_verbosity(verbosity)
        if had_bars:
            log.enable_progress_bar()
