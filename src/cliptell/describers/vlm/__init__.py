"""Vision-language models as describers: run here with transformers, or on a server."""

from cliptell.describers.options import ModelOptions
from cliptell.describers.protocols import Describer
from cliptell.errors import UsageError, require_extra

__all__ = ["load_vlm"]


def load_vlm(options: ModelOptions) -> Describer:
    """The model at `options.endpoint`, which needs no torch, or else a Hub id or a folder."""
    if options.prompt is not None and not options.prompt.strip():
        raise UsageError("the prompt is empty")
    if options.frames is not None and options.frames < 1:
        raise UsageError("frames must be at least 1")
    if options.endpoint is not None:
        from cliptell.describers.vlm.endpoint import EndpointDescriber

        return EndpointDescriber(options)

    if options.runtime not in ("auto", "torch"):
        raise UsageError(f"a vision-language model runs with torch, not with {options.runtime}")
    require_extra("vlm", f"the vision-language model {options.model}", "torch", "transformers")
    from cliptell.describers.vlm.local import LocalDescriber

    return LocalDescriber(options)
