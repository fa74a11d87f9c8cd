"""The papers' ablation tables: train each variant, caption the test clips, compare in pairs."""

import json
import logging
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cliptell.annotations import Dataset, locate_videos, read_annotations
from cliptell.captioner import Captioner
from cliptell.describers.options import ModelOptions
from cliptell.describers.trained import TrainedDescriber
from cliptell.errors import InputError, UsageError
from cliptell.evaluation import captioning
from cliptell.metrics import Scores, compare, score
from cliptell.storage.atomic import replacing, write_text
from cliptell.storage.features import FeatureFile
from cliptell.storage.model_folder import CONFIG, Bundle, load_bundle
from cliptell.training import Track
from cliptell.training.loop import CHECKPOINT
from cliptell.training.material import Inputs
from cliptell.training.presets import preset
from cliptell.training.recipe import Settings
from cliptell.training.run import train
from cliptell.training.saving import RUN_FOLDER

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Row:
    label: str
    preset: str
    teacher_share: float | None = None
    continues: str | None = None
    """The preset whose finished run this one carries on, rather than repeat it."""


TABLES: dict[str, Sequence[Row]] = {
    "d2": (
        Row("Baseline", "d2-baseline"),
        Row("+ RA", "d2-ra"),
        Row("+ TA", "d2-ta"),
        Row("+ RATB", "d2-ratb"),
        Row("+ SAD", "d2-sad"),
        Row("Full", "d2-full"),
        Row("Full, with SCST", "d2-full-scst", continues="d2-full"),
    ),
    "vadd": (
        Row("Baseline", "vadd-baseline"),
        Row("VA", "vadd-va"),
        Row("DD", "vadd-dd"),
        Row("VADD", "vadd-full"),
    ),
    "gamma": [Row(f"γ = {share}", "vadd-full", share) for share in (1, 0.9, 0.7, 0.5, 0.3, 0)],
    "frames": (
        Row("12 frames", "d2-full"),
        Row("8 frames", "d2-8-frames"),
        Row("16 frames", "d2-16-frames"),
    ),
    "lambda": (
        Row("λ = 0.8", "vadd-full"),
        *(Row(f"λ = {weight}", f"vadd-lambda-{weight}") for weight in (0.4, 0.6, 1.0, 1.2)),
    ),
    "backbones": (Row("SigLIP", "d2-baseline"), Row("ViT", "d2-vit"), Row("ResNet", "d2-resnet")),
}
"""Each row is compared with its table's first."""


@dataclass(frozen=True)
class Study:
    """Finished variants and their captions are kept in `out`, so a stopped study carries on."""

    inputs: Inputs
    test: Path
    out: Path
    settings: Settings
    device: str
    track: Track

    def tables(self, names: Sequence[str]) -> Iterator[str]:
        """Each table, in Markdown."""
        if unknown := [name for name in names if name not in TABLES]:
            raise UsageError(f"unknown table {unknown[0]!r}: choose from {', '.join(TABLES)}")
        if "backbones" in names and self.inputs.features:
            raise UsageError("the backbones table extracts its own features: give only --videos")
        split = read_annotations(self.test).split("test")
        if not split:
            raise InputError(self.test, "has no test split; name the file that has with --test")
        if self.inputs.features:
            clips = captioning.with_features(split, FeatureFile(self.inputs.features))
        else:
            clips = locate_videos(split, self.inputs.videos or "")
        references = split.references()
        for name in names:
            scores = {
                row.label: score(
                    self._captions(row, clips), references, idf_from=references, meteor=False
                )
                for row in TABLES[name]
            }
            table = _as_markdown(scores)
            write_text(self.out / f"{name}.md", table)
            yield f"## {name}\n\n{table}"

    def _trained(self, row: Row) -> Bundle:
        folder, recipe = self.out / row.preset, preset(row.preset).changed(self.settings)
        checkpoint, finished = folder / RUN_FOLDER / CHECKPOINT, folder / RUN_FOLDER / "recipe.json"
        if (folder / CONFIG).exists() and finished.exists():
            if finished.read_text(encoding="utf-8") != recipe.model_dump_json():
                raise UsageError(f"{folder} was trained with other settings: choose another --out")
            return load_bundle(folder)
        if row.continues and not checkpoint.exists():
            earlier = self.out / row.continues / RUN_FOLDER / CHECKPOINT
            if earlier.exists():
                with replacing(checkpoint) as scratch:
                    shutil.copy(earlier, scratch)
        logger.info("training %s", row.preset)
        train(self.inputs, recipe, folder, resume=True, device=self.device, track=self.track)
        write_text(finished, recipe.model_dump_json())
        return load_bundle(folder)

    def _captions(self, row: Row, clips: Dataset) -> dict[str, str | None]:
        bundle = self._trained(row)
        if row.teacher_share is not None:
            vadd = bundle.config.vadd.model_copy(update={"teacher_share": row.teacher_share})
            config = bundle.config.model_copy(update={"vadd": vadd})
            bundle = replace(bundle, manifest=bundle.manifest.model_copy(update={"model": config}))
        kept = bundle.folder / RUN_FOLDER / f"test-{bundle.digest}.json"
        if kept.exists():
            captions = json.loads(kept.read_bytes())
            if captions.keys() == clips.references().keys():
                return captions

        options, features = ModelOptions(row.preset, device=self.device), self.inputs.features
        describer = TrainedDescriber(bundle, options, from_video=features is None)
        with Captioner(describer) as captioner:
            outcomes = (
                captioning.from_features(clips, describer, FeatureFile(features))
                if features
                else captioning.from_videos(clips, captioner)
            )
            captions = {clip.id: result.caption for clip, result in outcomes}
        write_text(kept, json.dumps(captions))
        return captions


def _as_markdown(rows: dict[str, Scores]) -> str:
    baseline = next(iter(rows.values()))
    lines = [
        "| Variant | BLEU-4 | ROUGE-L | CIDEr | CIDEr against the first row (95% interval) |",
        "|---|---|---|---|---|",
    ]
    for label, scores in rows.items():
        change = ""
        if scores is not baseline:
            difference = compare(scores, baseline)["CIDEr"]
            low, high = difference.interval
            change = f"{difference.value:+.1f} ({low:+.1f} to {high:+.1f})"
        figures = " | ".join(f"{scores[name]:.1f}" for name in ("BLEU-4", "ROUGE-L", "CIDEr"))
        lines.append(f"| {label} | {figures} | {change} |")
    return "\n".join(lines) + "\n"
