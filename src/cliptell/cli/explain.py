"""`cliptell explain`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cliptell.cli.options import with_model_options
from cliptell.cli.terminal import say, warn
from cliptell.describers.options import ModelOptions
from cliptell.errors import UsageError


@with_model_options("model", "profile", "runtime", "device", "frames")
def explain(
    video: Annotated[Path, Argument(help="A video or an image.")],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE.png", help="Draw it as a picture too.")
    ] = None,
    *,
    options: ModelOptions,
) -> None:
    """Show which frames each word looked at, and how far it leaned on video or on syntax."""
    from cliptell.captioner import Captioner
    from cliptell.describers.loading import find_bundle, load_describer
    from cliptell.evaluation.explanation import THUMBNAIL_SIZE, draw_explanation
    from cliptell.storage.atomic import replacing
    from cliptell.video.reader import read_clip

    if output and (output.suffix.lower() != ".png" or output.resolve() == video.resolve()):
        raise UsageError(f"{output}: --output must be a .png file other than the input")
    if find_bundle(options.model_name) is None:
        raise UsageError(f"{options.model} is not a cliptell model, so it shows no attention")
    with Captioner(load_describer(options)) as captioner:
        result = captioner.caption(video, timeline=False, explain=True)
    for warning in result.warnings:
        warn(f"{video}: {warning}")

    (segment,) = result.segments
    print(segment.text)
    for word in segment.words:
        time = segment.frame_times[word.frames.index(max(word.frames))]
        lean = "" if word.syntax is None else f"video {1 - word.syntax:4.0%}  "
        print(f"  {word.text:<16}{lean}mostly at {time:.1f} s")
    if output:
        small = replace(captioner.describer.sampling, size=THUMBNAIL_SIZE, keep_aspect=True)
        picture = draw_explanation(segment, list(read_clip(video, replace(small, window=0)).frames))
        with replacing(output) as scratch:
            picture.save(scratch, "PNG")
        say(f"wrote {output}")
