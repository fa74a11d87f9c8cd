"""Loads transformers models: safetensors only, never half-initialised, and without chatter."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

from cliptell.errors import InputError, first_line


def load_config(name: str, revision: str) -> Any:
    return _fetch(transformers.AutoConfig, name, revision)


def load_model(kind: Any, name: str, revision: str, **options: Any) -> Any:
    """An instance of the transformers class `kind`, in float32 and eval mode."""
    return load_whole(name, partial(_fetch, kind, name, revision), dtype=torch.float32, **options)


def load_whole(name: str, from_pretrained: Callable[..., Any], **options: Any) -> Any:
    """Refuses a checkpoint that lacks tensors, which transformers would fill at random."""
    model, report = from_pretrained(use_safetensors=True, output_loading_info=True, **options)
    if missing := sorted(report["missing_keys"]):
        raise InputError(name, f"the tensor {missing[0]} is missing")
    return model.eval()


@contextmanager
def quiet(*, bars: bool = False) -> Iterator[None]:
    """Keep transformers' advice to programmers off the terminal, and by default its bars."""
    log = transformers.logging
    verbosity, had_bars = log.get_verbosity(), log.is_progress_bar_enabled()
    show_bars = {True: log.enable_progress_bar, False: log.disable_progress_bar}
    log.set_verbosity_error()
    show_bars[bars]()
    try:
        yield
    finally:
        log.set_verbosity(verbosity)
        show_bars[had_bars]()


def _fetch(kind: Any, name: str, revision: str, **options: Any) -> Any:
    options |= {"revision": revision, "trust_remote_code": False}
    try:
        with quiet():
            return kind.from_pretrained(name, local_files_only=True, **options)
    except Exception as error:  # transformers raises many types for an incomplete cache
        if Path(name).is_dir():
            raise InputError(name, f"cannot be loaded: {first_line(error)}") from error
    try:
        with quiet(bars=True):  # a download is worth watching
            return kind.from_pretrained(name, **options)
    except Exception as error:
        raise InputError(name, f"cannot be loaded from the Hub: {first_line(error)}") from error
