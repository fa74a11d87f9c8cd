"""One HTML file of thumbnails and captions, which needs no server and loads nothing else."""

import base64
import hashlib
import io
from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files
from string import Template

from PIL import Image

from cliptell.archive.export.destination import already_there, is_in_the_way, new_file
from cliptell.archive.export.job import Job
from cliptell.archive.hits import Hit
from cliptell.errors import UsageError
from cliptell.storage.writers import encodable, one_line, timestamp
from cliptell.tracks import TRACKS
from cliptell.video.clip import Interval, Sampling
from cliptell.video.reader import Video

MAX_SEGMENTS = 10_000
"""About 130 MB of page."""

_THUMBNAIL = Sampling(frames=1, size=320, keep_aspect=True)


def write_html(job: Job) -> None:
    if len(job.hits) > MAX_SEGMENTS:
        raise UsageError(
            f"a page holds at most {MAX_SEGMENTS:,} segments, not {len(job.hits):,}; "
            "filter them, or browse them all with cliptell serve"
        )
    with new_file(job) as out:
        if is_in_the_way(job):  # Said now, rather than after minutes of decoding.
            raise already_there(job.out)
        read = job.read(_thumbnails, job.hits, lambda hit: (hit.start, hit.end))
        pictures = {hit.id: jpeg for hit, jpeg in read}
        template = files(__package__).joinpath("gallery.html").read_text(encoding="utf-8")
        script = template.partition("<script>")[2].partition("</script>")[0]
        page = Template(template).substitute(
            title=_text(job.out.stem),
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            cards="\n".join(_card(job, hit, pictures.get(hit.id)) for hit in job.hits),
        )
        out.write_text(page, encoding="utf-8", newline="")


def _thumbnails(path: str, spans: Sequence[Interval]) -> Iterator[bytes]:
    with Video(path) as video:
        for span in spans:
            jpeg = io.BytesIO()
            Image.fromarray(video.clip(_THUMBNAIL, span).frames[0]).save(jpeg, "JPEG", quality=70)
            yield jpeg.getvalue()


def _card(job: Job, hit: Hit, jpeg: bytes | None) -> str:
    picture = '<div class="picture">No picture</div>'
    if jpeg:
        source = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
        picture = f'<img class="picture" alt="" loading="lazy" src="{source}">'
    texts = job.tracks(hit)
    said = " ".join(
        f"<p><b>{track.label}</b> {_text(texts[name])}</p>"
        for name, track in TRACKS.items()
        if texts.get(name)
    )
    times = " to ".join(timestamp(time)[:-2] for time in (hit.start, hit.end))
    return (
        f"<li>{picture}<p>{_text(hit.caption)}</p> {said} "
        f"<small>{_text(str(job.names[hit.path]))}</small> <small>{times}</small></li>"
    )


def _text(text: str) -> str:
    return escape(encodable(one_line(text)))
