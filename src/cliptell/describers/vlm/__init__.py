"""Vision-language models as describers: run here, or on a server."""

from cliptell.describers.options import ModelOptions
from cliptell.describers.protocols import Describer
from cliptell.errors import UsageError, require_extra

__all__ = ["load_vlm"]


def load_vlm(options: ModelOptions) -> Describer:
    """The model at `options.endpoint`, or else a Hub id or a folder. SmolVLM2 needs no torch."""
    if options.endpoint is not None:
        from cliptell.describers.vlm.endpoint import EndpointDescriber

        return EndpointDescriber(options)

    from cliptell.describers.vlm.files import read_config

    if read_config(options.model).get("model_type") == "smolvlm":
        from cliptell.describers.vlm.smolvlm import SmolVlmDescriber

        return SmolVlmDescriber(options)
    if options.runtime not in ("auto", "torch"):
        raise UsageError(f"{options.model} runs with torch, not with {options.runtime}")
    require_extra("vlm", f"the vision-language model {options.model}", "torch", "transformers")
    from cliptell.describers.vlm.local import LocalDescriber

    return LocalDescriber(options)
