"""The measured columns of a data set, and the filters on them.

What is measured is kept in the cache, so that an export resumes and thresholds are quick to try.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from cliptell.archive.export import measuring
from cliptell.archive.export.job import Dropped, Job, place_of
from cliptell.archive.export.measuring import Measures
from cliptell.archive.hits import Hit
from cliptell.errors import InputError
from cliptell.storage.atomic import write_text
from cliptell.storage.cache import cache_dir
from cliptell.tracks.screen import require_ocr

_VERSION = 2


def sift(job: Job, hits: list[Hit], top: int | None, keep_unread: bool) -> list[Hit]:
    """The first `top` that pass the measured filters. No more is measured than that takes."""
    count = top or len(hits)
    while len(passed := _passing(job, hits[:count], keep_unread)) < (top or 0) and hits[count:]:
        count *= 2
    return passed[:top]


def columns(job: Job, names: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    """The measured columns of each hit, by its id. `names` are those of their clips."""
    measures, texts = _measures(job, job.hits), _texts(job, job.hits, look=False)
    originals = _originals(measures)
    return {
        hit.id: {
            "motion": measures[hit.id].motion if hit.id in measures else None,
            "sharpness": measures[hit.id].sharpness if hit.id in measures else None,
            "text_on_screen": texts.get(hit.id),
            "duplicate_of": names[originals[hit.id]] if hit.id in originals else "",
        }
        for hit in job.hits
    }


def _passing(job: Job, hits: list[Hit], keep_unread: bool) -> list[Hit]:
    """Copies go last, so that one is not dropped for an original that is dropped too."""
    options = job.options
    job.left_out, job.dropped = 0, []

    def keep(name: str, faults: Mapping[str, str]) -> list[Hit]:
        """`faults` is empty for a hit that passes, and lacks those that cannot be read."""
        job.dropped += [Dropped(hit, name, faults[hit.id]) for hit in hits if faults.get(hit.id)]
        job.left_out += 0 if keep_unread else sum(hit.id not in faults for hit in hits)
        return [hit for hit in hits if not faults.get(hit.id, not keep_unread)]

    for name, least in (("motion", options.min_motion), ("sharpness", options.min_sharpness)):
        if least is not None:
            values = ((id, getattr(own, name)) for id, own in _measures(job, hits).items())
            faults = {id: f"its {name} is {value:g}" * (value < least) for id, value in values}
            hits = keep(f"min_{name}", faults)
    if options.without_text:
        texts = _texts(job, hits, look=True)
        hits = keep(
            "without_text", {id: "it has text on screen" * has for id, has in texts.items()}
        )
    if options.distinct:
        measures, places = _measures(job, hits), {hit.id: place_of(hit) for hit in hits}
        copies = {id: f"it repeats {places[its]}" for id, its in _originals(measures).items()}
        hits = keep("distinct", {id: copies.get(id, "") for id in measures})
    return hits


def _measures(job: Job, hits: list[Hit]) -> dict[str, Measures]:
    return {id: Measures(*own) for id, own in _cached(job, measuring.measure, hits).items()}


def _originals(measures: Mapping[str, Measures]) -> dict[str, str]:
    ids, copies = list(measures), measuring.find_duplicates([*measures.values()])
    return {ids[copy]: ids[its] for copy, its in copies.items()}


def _texts(job: Job, hits: list[Hit], look: bool) -> dict[str, bool]:
    """By the `screen` track, or else by reading frames, which is slow, and done only to `look`."""
    known = {
        hit.id: any(measuring.is_text(s.text) and not s.values.get("in_scene") for s in spans)
        for hit in hits
        if (spans := job.spans(hit).get("screen")) is not None
    }
    unknown = [hit for hit in hits if hit.id not in known]
    if look and unknown:
        require_ocr()
    return known | _cached(job, measuring.find_text, unknown, look)


def _cached(
    job: Job, function: Callable[..., Iterable[Any]], hits: list[Hit], look: bool = True
) -> dict[str, Any]:
    """What `function` says of each hit that can be read, in their order."""

    def entry(hit: Hit) -> Path:
        key = job.key(hit)
        return cache_dir() / "measures" / key[:2] / f"{key}.{function.__name__}.{_VERSION}.json"

    found = job.measured.setdefault(function.__name__, {})
    for hit in hits:
        if hit.id not in found:
            with suppress(OSError, ValueError):
                found[hit.id] = json.loads(entry(hit).read_bytes())
    if look and (missing := [hit for hit in hits if hit.id not in found]):
        job.begin(len(missing))
        found |= dict.fromkeys(hit.id for hit in missing)
        for hit, value in job.read(function, missing, lambda hit: (hit.start, hit.end)):
            found[hit.id] = value
            with suppress(InputError):  # A cache that cannot be written only costs time.
                write_text(entry(hit), json.dumps(value))
    return {hit.id: found[hit.id] for hit in hits if found.get(hit.id) is not None}
