"""The papers' ablation tables: train each variant with several seeds, and compare in pairs."""

import json
import logging
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from cliptell.annotations import Dataset, locate_videos, read_annotations
from cliptell.describers.options import ModelOptions
from cliptell.describers.trained import TrainedDescriber
from cliptell.errors import InputError, UsageError
from cliptell.evaluation import captioning
from cliptell.metrics import Scores, bootstrap, score
from cliptell.models.runtime import choose_device, frame_embedder
from cliptell.storage.atomic import replacing, write_text
from cliptell.storage.features import FeatureFile, Features, pick_frames
from cliptell.storage.model_folder import CONFIG, Bundle, load_bundle, write_bundle
from cliptell.training import Track
from cliptell.training.checkpoint import load_checkpoint
from cliptell.training.footage import Extractor, frame_counts, read_extracted
from cliptell.training.loop import CHECKPOINT
from cliptell.training.material import Inputs
from cliptell.training.presets import SECOND_STAGE, ablation
from cliptell.training.recipe import Recipe, Settings, flatten
from cliptell.training.run import train
from cliptell.training.saving import RUN_FOLDER

logger = logging.getLogger(__name__)

_FINISHED = "recipe.json"


@dataclass(frozen=True)
class Row:
    label: str
    preset: str
    neighbour: str | None = None
    """The label of the row from which this one differs by one switch."""
    published: float | None = None
    """The paper's CIDEr on MSR-VTT."""
    teacher_share: float | None = None
    continues: bool = False
    """Whether it carries on its neighbour's finished run, rather than repeat it."""
    lighter: str | None = None
    """The preset that stands in at a laptop's size."""
    base: str | None = None
    """At a laptop's size, the preset whose finished model it starts from."""


TABLES: dict[str, Sequence[Row]] = {
    "d2": (
        Row("Baseline", "d2-baseline", None, 52.1),
        Row("+ RA", "d2-ra", "Baseline", 53.2),
        Row("+ TA", "d2-ta", "Baseline", 53.5),
        Row("+ RATB", "d2-ratb", "+ RA", 54.2),
        Row("+ SAD", "d2-sad", "Baseline", 53.9),
        Row("Full", "d2-full", "+ RATB", 56.3),
    ),
    "scst": (Row("Full", "d2-full"), Row("With SCST", "d2-full-scst", "Full", continues=True)),
    "vadd": (
        Row("Baseline", "vadd-baseline", None, 47.3),
        Row("VA", "vadd-va", "Baseline", 47.8),
        Row("DD", "vadd-dd", "Baseline", 48.9),
        Row("VADD", "vadd-full", "DD", 49.7),
    ),
    "gamma": (
        Row("γ = 1", "vadd-full", teacher_share=1),
        *(Row(f"γ = {g}", "vadd-full", "γ = 1", teacher_share=g) for g in (0.9, 0.7, 0.5, 0.3, 0)),
    ),
    "lambda": (
        Row("λ = 0.8", "vadd-full", None, 49.7),
        *(
            Row(f"λ = {weight}", f"vadd-lambda-{weight}", "λ = 0.8", published)
            for weight, published in ((0.4, 48.5), (0.6, 49.1), (1.0, 48.8), (1.2, 49.0))
        ),
    ),
    "frames": (
        Row("12 frames", "d2-full", None, 56.3),
        Row("8 frames", "d2-8-frames", "12 frames", 55.5),
        Row("16 frames", "d2-16-frames", "12 frames", 56.5),
    ),
    "backbones": (
        Row("SigLIP", "d2-baseline", None, 52.1),
        Row("ViT", "d2-vit", "SigLIP", 49.2),
        Row("ResNet", "d2-resnet", "SigLIP", 22.6, lighter="d2-resnet-50"),
    ),
    "encoder": (
        Row("Frozen", "d2-frozen", None, 54.8, base="d2-full"),
        Row("Trained", "d2-end-to-end", "Frozen", 56.3, lighter="d2-last-blocks", base="d2-full"),
    ),
}
_FROM_VIDEOS = ("backbones", "encoder")
"""The tables whose rows differ in their encoders, and so are tested on videos."""


@dataclass(frozen=True)
class Trial:
    """One row with one seed."""

    scores: Scores
    converged: bool


@dataclass(frozen=True)
class Benchmark:
    """What the rows of one table are tested on."""

    split: Dataset
    clips: Dataset
    """Those of `split` that are at hand."""
    features: FeatureFile | None = None
    """Without them, `clips` have videos."""


@dataclass(frozen=True)
class Study:
    """Finished variants and their captions are kept in `out`, so a stopped study carries on."""

    inputs: Inputs
    test: Path
    out: Path
    settings: Settings
    device: str
    track: Track
    seeds: int = 3
    paper: bool = False
    """Whether to train at the papers' full size, rather than a laptop's."""

    def tables(self, names: Sequence[str]) -> Iterator[str]:
        """Each table, in Markdown."""
        if unknown := [name for name in names if name not in TABLES]:
            raise UsageError(f"unknown table {unknown[0]!r}: choose from {', '.join(TABLES)}")
        if self.inputs.features and "backbones" in names:
            raise UsageError("the backbones table extracts its own features: give only --videos")
        if not self.inputs.videos and "encoder" in names:
            raise UsageError("the encoder table needs --videos")
        split = read_annotations(self.test).split("test")
        if not split:
            raise InputError(self.test, "has no test split; name the file that has with --test")
        for name in names:
            if self.inputs.features and name not in _FROM_VIDEOS:
                file = FeatureFile(self.inputs.features)
                test = Benchmark(split, captioning.with_features(split, file), file)
            else:
                test = Benchmark(split, locate_videos(split, self._videos))
            rows = TABLES[name]
            most = max(self._training_frames, default=np.inf) if name == "frames" else np.inf
            if most <= min(self._recipe(row, 0).encoder.frames for row in rows):
                table = f"Beyond this data: no training clip has more than {most} frames.\n"
            else:
                seeds = range(self.seeds)
                trials = {r.label: [self._trial(r, rows, s, test) for s in seeds] for r in rows}
                table = as_markdown(rows, trials)
            write_text(self.out / f"{name}.md", table)
            yield f"## {name}\n\n{table}"

    def _preset(self, row: Row) -> str:
        return row.lighter if row.lighter and not self.paper else row.preset

    def _base(self, row: Row) -> Row | None:
        return Row(row.base, row.base) if row.base and not self.paper else None

    def _recipe(self, row: Row, seed: int) -> Recipe:
        recipe = ablation(self._preset(row), paper=self.paper)
        recipe = recipe.changed(SECOND_STAGE if self._base(row) else {}).changed(self.settings)
        # More frames than any training clip has would only be repeats.
        frames = min(recipe.encoder.frames, max(self._training_frames, default=np.inf))
        return recipe.changed({"train.seed": recipe.train.seed + seed, "encoder.frames": frames})

    def _folder(self, row: Row, seed: int) -> Path:
        return self.out / (self._preset(row) + (f"-seed-{seed}" if seed else ""))

    def _trained(self, row: Row, seed: int) -> Bundle:
        folder, recipe = self._folder(row, seed), self._recipe(row, seed)
        finished = folder / RUN_FOLDER / _FINISHED
        if not ((folder / CONFIG).exists() and _is_finished(finished, recipe)):
            parent = self._trained(base, seed) if (base := self._base(row)) else None
            inputs = replace(self.inputs, features=None) if recipe.train.end_to_end else self.inputs
            logger.info("training %s", folder.name)
            train(
                inputs,
                recipe,
                folder,
                parent=parent,
                resume=True,
                device=self.device,
                track=self.track,
                check=False,
            )
            write_text(finished, recipe.model_dump_json())
        return load_bundle(folder)

    def _trial(self, row: Row, rows: Sequence[Row], seed: int, test: Benchmark) -> Trial:
        run, recipe = self._folder(row, seed) / RUN_FOLDER, self._recipe(row, seed)
        if row.continues:
            neighbour = next(each for each in rows if each.label == row.neighbour)
            _branch(self._folder(neighbour, seed) / RUN_FOLDER, run)
        bundle = self._trained(row, seed)
        if row.teacher_share is not None:
            bundle = _with_teacher_share(bundle, row.teacher_share)
        # If one row sees through cached activations, all do, so that their arithmetic is the same.
        blocks = max(self._recipe(each, seed).train.encoder_blocks or 0 for each in rows)
        captions, references = self._captions(bundle, test, blocks), test.split.references()
        scores = score(captions, references, idf_from=references, meteor=False)
        progress = load_checkpoint(run / CHECKPOINT, tensors=False).progress
        stage = recipe.scst if progress.stage else recipe.train
        return Trial(scores, progress.stale_epochs >= (stage.patience or 1))

    def _captions(self, bundle: Bundle, test: Benchmark, blocks: int) -> dict[str, str | None]:
        clips, kept = test.clips, bundle.folder / RUN_FOLDER / f"captions-{bundle.digest}.json"
        if kept.exists():
            captions = json.loads(kept.read_bytes())
            if captions.keys() == clips.references().keys():
                return captions

        options = ModelOptions(bundle.folder.name, device=self.device)
        describer = TrainedDescriber(bundle, options, from_video=False)
        counts = matched_counts(clips, self._training_frames)
        if (file := test.features) is not None:
            features = {c: pick_frames(file[c], min(n, len(file[c]))) for c, n in counts.items()}
        else:
            counts = {clip: min(n, describer.sampling.frames) for clip, n in counts.items()}
            features = dict(self._extracted(clips, counts, bundle, blocks))
        readable = Dataset(tuple(clip for clip in clips if clip.id in features))
        captions = dict.fromkeys(clips.references())
        for clip, result in captioning.from_features(readable, describer, features):
            captions[clip.id] = result.caption
        write_text(kept, json.dumps(captions))
        return captions

    def _extracted(
        self, clips: Dataset, counts: Mapping[str, int], bundle: Bundle, blocks: int
    ) -> Iterator[tuple[str, Features]]:
        """What is frozen is cached, so the rows and seeds that share it run it once."""
        encoder, options = bundle.encoder, ModelOptions(device=self.device)
        finish: Callable[[np.ndarray], Features] = np.asarray
        if blocks:
            from cliptell.models.backbones import LastBlocks

            finish = frame_embedder(LastBlocks(*encoder.source, blocks), choose_device(self.device))
            encoder = bundle.config.encoder
        for count in sorted(set(counts.values())):
            alike = [clip for clip in clips if counts[clip.id] == count]
            for clip, file in Extractor(encoder, count, options, blocks).files(alike, self.track):
                yield clip.id, finish(read_extracted(file))

    @property
    def _videos(self) -> Path:
        assert self.inputs.videos is not None
        return self.inputs.videos

    @cached_property
    def _training_frames(self) -> list[int]:
        """How many frames each training clip has."""
        annotated = read_annotations(self.inputs.annotations)
        clips = Dataset(tuple(clip for clip in annotated if clip.split in ("train", None)))
        if not self.inputs.features:
            return list(frame_counts(clips, self._videos))
        file = FeatureFile(self.inputs.features)
        return [len(file[clip.id]) for clip in clips if clip.id in file]


def matched_counts(clips: Dataset, training_frames: Sequence[int]) -> dict[str, int]:
    """For each test clip, the frames of a random training clip, to which every row thins it.

    Otherwise a temporal block would meet differences and positions that it never learned.
    """
    counts = np.random.default_rng(0).choice(training_frames, len(clips))
    return dict(zip(clips.references(), counts.tolist(), strict=True))


def _branch(earlier: Path, run: Path) -> None:
    """Start `run` from `earlier`'s checkpoint, and again whenever that has been trained further."""
    steps = load_checkpoint(earlier / CHECKPOINT, tensors=False).progress.steps
    mark = run / f"from-step-{steps}"
    if not mark.exists():
        (run / _FINISHED).unlink(missing_ok=True)
        with replacing(run / CHECKPOINT) as scratch:
            shutil.copy(earlier / CHECKPOINT, scratch)
        mark.touch()


def _is_finished(record: Path, recipe: Recipe) -> bool:
    """False too where only the caps on epochs have changed, so that the run carries on."""
    if not record.exists():
        return False
    then, now = flatten(json.loads(record.read_bytes())), flatten(recipe.model_dump(mode="json"))
    changed = {key for key in then if then[key] != now.get(key)}
    if changed - {"train.epochs", "scst.epochs"}:
        raise UsageError(
            f"{record.parents[1]} was trained with other settings: choose another --out"
        )
    return not changed


def _with_teacher_share(bundle: Bundle, share: float) -> Bundle:
    """A folder of its own, since graphs and captions are cached by what a folder holds."""
    vadd = bundle.config.vadd.model_copy(update={"teacher_share": float(share)})
    config = bundle.config.model_copy(update={"vadd": vadd})
    folder = bundle.folder / RUN_FOLDER / f"gamma-{share}-{bundle.digest}"
    if not folder.exists():
        manifest = bundle.manifest.model_copy(update={"model": config})
        with replacing(folder) as scratch:
            write_bundle(scratch, manifest, bundle.vocabulary, bundle.weights, {}, "")
    return load_bundle(folder)


def as_markdown(rows: Sequence[Row], trials: Mapping[str, Sequence[Trial]]) -> str:
    """Means over seeds. Intervals are bootstraps over clips, of each clip's mean over seeds."""
    ciders = {
        label: np.array([[c["CIDEr"] for c in t.scores.per_clip().values()] for t in each])
        for label, each in trials.items()
    }
    first, published = rows[0], {row.label: row.published for row in rows}
    lines = [
        "| Variant | BLEU-4 | ROUGE-L | CIDEr (95% interval) | Each seed | Against its neighbour "
        f"| Against {first.label} | Published on MSR-VTT | Verdict |",
        "|---" * 9 + "|",
    ]
    for row in rows:
        own, ours = trials[row.label], ciders[row.label]
        cells = [row.label + ("" if all(trial.converged for trial in own) else " †")]
        cells += [
            f"{np.mean([t.scores[name] or 0 for t in own]):.1f}" for name in ("BLEU-4", "ROUGE-L")
        ]
        cells += [_estimate(ours, ""), ", ".join(f"{seed:.1f}" for seed in ours.mean(1))]
        if row.neighbour:
            gains = ours - ciders[first.label]
            cells += [f"{_estimate(ours - ciders[row.neighbour], '+')} on {row.neighbour}"]
            cells += [_estimate(gains, "+")]
            if row.published and (base := published[first.label]):
                settled = all(trial.converged for trial in (*own, *trials[first.label]))
                claim = row.published - base
                cells += [f"{claim:+.1f}", verdict(gains, claim) if settled else "not converged"]
        lines.append("| " + " | ".join(cells + [""] * (9 - len(cells))) + " |")
    if not all(trial.converged for each in trials.values() for trial in each):
        lines += ["", "† Still improving at its last epoch: raise train.epochs or scst.epochs."]
    return "\n".join(lines) + "\n"


def verdict(gains: np.ndarray, claim: float) -> str:
    """What (seeds, clips) gains in CIDEr say of a paper's claimed gain, or loss."""
    gains = gains * np.sign(claim)
    low, high = _interval(gains)
    if low > 0 and (gains.mean(1) > 0).all():
        return "confirmed"
    return "not confirmed" if high < abs(claim) else "beyond this data"


def _interval(values: np.ndarray) -> tuple[float, float]:
    measure = bootstrap.Measure.mean(values.mean(0) / 100)
    return bootstrap.interval(bootstrap.resample({"": measure}, values.shape[1])[""])


def _estimate(values: np.ndarray, sign: str) -> str:
    low, high = _interval(values)
    return f"{values.mean():{sign}.1f} ({low:{sign}.1f} to {high:{sign}.1f})"
