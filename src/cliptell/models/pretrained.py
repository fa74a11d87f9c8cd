"""Loads transformers models: safetensors only, never half-initialised, and without chatter."""

from pathlib import Path
from typing import Any

import torch
import transformers

from cliptell.errors import InputError


def load_config(name: str, revision: str) -> Any:
    return _fetch(transformers.AutoConfig, name, revision)


def load_model(kind: Any, name: str, revision: str, **options: Any) -> Any:
    """An instance of the transformers class `kind`, in float32 and eval mode."""
    model, report = _fetch(
        kind,
        name,
        revision,
        use_safetensors=True,
        dtype=torch.float32,
        output_loading_info=True,
        **options,
    )
    if missing := sorted(report["missing_keys"]):
        raise InputError(name, f"the tensor {missing[0]} is missing")
    return model.eval()


def _fetch(kind: Any, name: str, revision: str, **options: Any) -> Any:
    # Taking one tower of a two-tower checkpoint prints a table of the other's tensors.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    options |= {"revision": revision, "trust_remote_code": False}
    try:
        return kind.from_pretrained(name, local_files_only=True, **options)
    except Exception as error:  # transformers raises many types for an incomplete cache
        if Path(name).is_dir():
            raise InputError(name, f"cannot be loaded: {_first_line(error)}") from error
    transformers.logging.enable_progress_bar()
    try:
        return kind.from_pretrained(name, **options)
    except Exception as error:
        raise InputError(name, f"cannot be loaded from the Hub: {_first_line(error)}") from error
    finally:
        transformers.logging.disable_progress_bar()


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
