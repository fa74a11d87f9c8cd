"""The README.md of a trained model."""

from collections.abc import Mapping, Sequence

from cliptell.config import ModelConfig
from cliptell.training.setup import Material
from cliptell.version import __version__


def model_card(
    config: ModelConfig,
    material: Material,
    sources: Sequence[str],
    parent: str | None,
    scores: Mapping[str, Mapping[str, float]],
) -> str:
    """`scores` are each profile's, on the validation clips."""
    origin = f"fine-tuned from {_code(parent)}" if parent else "trained"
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
{_code(config.encoder.name) if config.encoder.name else "imported features"}.
The terms of that data, and of any model that it started from, apply to it too.

## Scores on {len(material.validation):,} validation clips

| Profile | CIDEr | Identifies its clip | Distinct captions |
|---|---|---|---|
{rows}

## Where it fails

It hears no sound and reads little text. It can only use the words of its training captions, shares
their biases, and on footage unlike theirs it writes fluent sentences that may be wrong.
"""


def _code(text: str) -> str:
    return "`" + " ".join(text.replace("`", "'").split()) + "`"
