"""One self-contained page: the scores, and the best and worst clips with their frames."""

import base64
import io
from collections.abc import Mapping, Sequence
from contextlib import closing
from html import escape
from importlib.resources import files
from pathlib import Path

from PIL import Image

from cliptell.annotations import Dataset, Example
from cliptell.errors import InputError
from cliptell.evaluation.summary import notes, score_rows
from cliptell.metrics import Scores
from cliptell.results import Result
from cliptell.storage.atomic import write_text
from cliptell.storage.writers import encodable
from cliptell.video.clip import Clip, Sampling
from cliptell.video.pool import Decoders, decoding_task

_CLIPS_AT_EACH_END = 10
_REFERENCES_IN_VIEW = 4
_THUMBNAILS = Sampling(frames=4, size=256, keep_aspect=True)
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def write_report(
    path: Path, title: str, clips: Dataset, results: Mapping[str, Result], scores: Scores
) -> None:
    """`results` are by clip id. Clips without a `path` are shown without frames."""
    per_clip = scores.per_clip()
    metric = "ROUGE-L" if scores["CIDEr"] is None else "CIDEr"
    captioned = [clip for clip in clips if not results[clip.id].error]
    ranked = sorted(captioned, key=lambda clip: (-per_clip[clip.id][metric], clip.id))
    best = ranked[: min(_CLIPS_AT_EACH_END, (len(ranked) + 1) // 2)]
    worst = ranked[len(best) :][::-1][:_CLIPS_AT_EACH_END]
    frames = _frames(best + worst)

    body = [f"<h1>{escape(title)}</h1>", _scores(scores)]
    for heading, chosen in (("Best", best), ("Worst", worst)):
        if chosen:
            body.append(f"<h2>{heading} clips by {metric}</h2>")
            body += [
                _card(clip, results[clip.id], per_clip[clip.id], frames.get(clip.id, ""))
                for clip in chosen
            ]
    # The page is for others, and an error begins with the video's path.
    failed = ((clip, result.error, result.file) for clip, result in results.items())
    if errors := [clip + error.removeprefix(file) for clip, error, file in failed if error]:
        body += ["<h2>Failed clips</h2>", _list(errors)]
    style = files("cliptell.evaluation").joinpath("report.css").read_text(encoding="utf-8")
    page = [
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"<title>{escape(title)}</title>\n<style>\n{style}</style>\n</head>\n<body>\n<main>",
        *body,
        "</main>\n</body>\n</html>\n",
    ]
    write_text(path, encodable("\n".join(page)))


def _scores(scores: Scores) -> str:
    (_, *headings), *rows = score_rows(scores)
    head = "".join(f'<th scope="col">{heading}</th>' for heading in headings)
    lines = [f"<table>\n<thead><tr><td></td>{head}</tr></thead>"]
    for label, *cells in rows:
        data = "".join(f"<td>{cell}</td>" for cell in cells)
        lines.append(f'<tr><th scope="row">{label}</th>{data}</tr>')
    lines += ["</table>", *(f"<p>{escape(note)}</p>" for note in notes(scores))]
    return "\n".join([*lines, f"<p><code>{escape(scores.signature)}</code></p>"])


def _card(clip: Example, result: Result, values: Mapping[str, float], frames: str) -> str:
    facts = [escape(clip.id)]
    facts += [f"{name} {values[name]:.1f}" for name in ("CIDEr", "ROUGE-L") if name in values]
    if (confidence := result.segments[0].confidence) is not None:
        facts.append(f"confidence {confidence:.2f}")
    if values.get("identified"):
        facts.append("identifies its clip")
    references = _list(clip.captions[:_REFERENCES_IN_VIEW])
    if rest := clip.captions[_REFERENCES_IN_VIEW:]:
        references += f"<details><summary>{len(rest)} more</summary>{_list(rest)}</details>"
    return (
        f"<article>\n<h3>{escape(result.caption or '(empty caption)')}</h3>\n"
        f'<p class="facts">{" &middot; ".join(facts)}</p>\n{frames}\n'
        f"<h4>References</h4>\n{references}\n</article>"
    )


def _list(items: Sequence[str]) -> str:
    return f"<ul>{''.join(f'<li>{escape(item)}</li>' for item in items)}</ul>"


def _frames(clips: Sequence[Example]) -> dict[str, str]:
    """Each clip's strip of pictures, by id."""
    located = [clip for clip in clips if clip.path]
    tasks = [decoding_task(str(clip.path), _THUMBNAILS, False, clip.span) for clip in located]
    strips = {}
    with closing(Decoders(width=1)) as decoders, closing(decoders.run(tasks)) as decoded:
        for (_, worker), clip in zip(decoded, located, strict=True):
            try:
                (part,) = worker.collect()
                strips[clip.id] = _strip(part.clip)
            except InputError as error:
                strips[clip.id] = f'<p class="facts">No frames: {escape(error.cause)}</p>'
    return strips


def _strip(clip: Clip) -> str:
    pictures = []
    for time, frame in dict(zip(clip.times, clip.frames, strict=True)).items():
        jpeg = io.BytesIO()
        Image.fromarray(frame).save(jpeg, "JPEG", quality=80)
        source = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
        pictures.append(f'<img src="{source}" alt="The frame at {time:.1f} s">')
    return f'<div class="frames">{"".join(pictures)}</div>'
