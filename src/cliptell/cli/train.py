"""`cliptell train`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cliptell.cli.options import with_model_options
from cliptell.cli.terminal import tracking
from cliptell.describers.options import ModelOptions
from cliptell.errors import UsageError, require_extra

Annotations = Annotated[Path, Argument(help="Captions, in any format that cliptell reads.")]
Videos = Annotated[Path | None, Option(metavar="DIR", help="Searched recursively for the clips.")]
Features = Annotated[
    Path | None,
    Option(metavar="FILE", help="In place of --videos: safetensors, HDF5, or a folder of .npy."),
]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change one setting; repeatable.")
]


def require_training() -> None:
    modules = ("torch", "transformers", "accelerate", "tensorboard", "matplotlib")
    require_extra("train", "Training", *modules)


@with_model_options("device")
def train(
    annotations: Annotations,
    out: Annotated[Path, Option(metavar="DIR", help="The model folder to write.")],
    videos: Videos = None,
    features: Features = None,
    preset: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="d2 (the default), d2-vl, vadd, d2-paper, vadd-paper, or an ablation.",
        ),
    ] = None,
    start_from: Annotated[
        str | None, Option("--from", metavar="MODEL", help="Fine-tune this model.")
    ] = None,
    text: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Also learn these captions, without video; repeatable."),
    ] = None,
    hold_out: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="Learn nothing of the videos in this folder; repeatable."),
    ] = None,
    epochs: Annotated[int | None, Option(min=1, metavar="N", help="Caps each stage.")] = None,
    config: Annotated[Path | None, Option(metavar="FILE.toml", help="Settings.")] = None,
    assignments: Assignments = None,
    resume: Annotated[bool, Option("--resume", help="Carry on the run in --out.")] = False,
    *,
    options: ModelOptions,
) -> None:
    """Train a model, or teach an existing one your own footage."""
    if preset and start_from:
        raise UsageError("give --preset or --from, not both")
    from cliptell.describers.loading import BUNDLED_MODELS, load_trained
    from cliptell.training import presets
    from cliptell.training.recipe import parse_assignments, read_settings

    parent = load_trained(start_from) if start_from else None
    recipe = presets.fine_tuning(parent.config) if parent else presets.preset(preset or "d2")
    if resume:
        require_training()
        from cliptell.training.resuming import preset_as_begun

        recipe = preset_as_begun(recipe, out)
    if config:
        recipe = recipe.changed(read_settings(config), str(config))
    recipe = recipe.changed(parse_assignments(assignments or ()))
    if epochs:
        recipe = recipe.with_epochs(epochs)

    require_training()
    from cliptell.training.material import Inputs

    if videos is None and annotations.is_dir():
        videos = annotations  # captions in .txt files beside their videos
    inputs = Inputs(annotations, videos, features, tuple(text or ()), tuple(hold_out or ()))
    with tracking() as track:
        summary = recipe.family.load("trainer")(
            inputs, recipe, out, parent=parent, resume=resume, device=options.device, track=track
        )
    if summary is None:
        return
    print(f"On {summary.clips:,} held-out clip{'s' * (summary.clips != 1)}:")
    for label, scores in (("before", summary.before), ("after", summary.after)):
        if scores:
            shown = f"CIDEr {scores['CIDEr']:5.1f}   identified {scores['identified']:5.1f}%"
            print(f"  {label + ':':8}{shown}" if summary.before else f"  {shown}")
    if report := summary.fine_tuning:
        if report.clips:
            print(
                f"It uses a new word for {report.clips_using_them} of the {report.clips} "
                "training clips that were checked and have one."
            )
        for label, words in (("Learned", report.used), ("Not yet used", report.unused)):
            if words:
                print(f"  {label}: {', '.join(words[:12])}" + ", ..." * (len(words) > 12))
        if report.agreement is not None:
            print(
                f"On other subjects, {1 - report.agreement:.0%} of its word choices have changed."
            )
    model = shlex.quote(f"./{out}" if str(out) in BUNDLED_MODELS else str(out))
    if summary.reads_video:
        print(f"Use it with: cliptell caption --model {model} VIDEO")
    else:
        print(f"Use it with: cliptell evaluate ANNOTATIONS --model {model} --features FILE")
