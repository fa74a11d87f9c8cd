"""How a row changes: by cliptell's new work, or by a person's correction. Both are pure."""

from collections.abc import Collection

from cliptell.rows.row import (
    HIDDEN,
    MODEL,
    PICTURE,
    Caption,
    Row,
    checksum,
    is_blank,
    track_checksum,
    warning_checksum,
    with_track,
)


def merge(old: Row, new: Row, *, discard_edits: bool = False, grown: bool = False) -> Row:
    """`old` with the work in `new`, which replaces a value only where cliptell wrote it.

    `new` may hold captions, tracks or a failure. `grown` says that `old` describes only the
    start of the video, as it does of a file that was still being copied.
    """
    if new.error and old.captions:
        return old
    row, redone = old, False
    if new.captions or new.error:
        captions = _captions(old, new, discard_edits, grown)
        anew = grown or not old.captions
        if redone := anew or any(caption not in old.captions for caption in captions):
            row = old.with_captions(captions, new.model) if captions else old
        elif captions:  # The model has said the same again.
            redone = any(caption.corrected is False for caption in captions)
        if redone:
            about = (n for n in ("duration", *PICTURE) if anew or is_blank(old.data.get(n)))
            row = row.updated(model=new.model, **{name: new.data[name] for name in about})
            row = row.with_facts(**{"timeline": None} | new.facts)
        if not old.captions:
            row = row.updated(error=new.error)

    data, sums, tracks = row.data, row.checksums, old.tracks
    for name, spans in new.tracks.items():
        before = track_checksum(name, tracks.get(name, ()))
        if name not in tracks or before in sums or discard_edits:
            data = with_track(data, name, [span.to_row() for span in spans])
            sums = [*(other for other in sums if other != before), track_checksum(name, spans)]
    warnings, sums = _warnings(old, new, sums, redone)
    if "; ".join(warnings) != "; ".join(old.warnings):
        data = data | {"warnings": warnings}
    if set(sums) != set(row.checksums):
        data = data | {"checksum": " ".join(sums)}
    return old if data == old.data else Row(data)


def correct(row: Row, old: Caption, text: str, start: float, end: float) -> Row:
    """With a person's caption in place of `old`. The same again confirms it, and "" hides it."""
    start, end = round(start, 3), round(end, 3)
    undone = (start, end, text) != old[:3] and checksum(MODEL, start, end, text) in row.checksums
    fields = {name: value for name, value in old.fields.items() if name != HIDDEN}
    if not text and (hidden := old.text or old.hidden):
        fields[HIDDEN] = hidden
    other = old.other if text == old.text else ""
    new = Caption(start, end, text, old.confidence, not undone, old.model, other, fields)
    return row.with_captions(new if caption is old else caption for caption in row.captions)


def has_fixed_cuts(row: Row) -> bool:
    """Whether something of a person's would have no place if the row had other segments."""
    return any(map(_is_fixed, row.captions))


def _is_fixed(caption: Caption) -> bool:
    return caption.corrected is not False or not all(map(is_blank, caption.extra.values()))


def _captions(old: Row, new: Row, discard_edits: bool, grown: bool) -> list[Caption]:
    fresh = {caption[:2]: caption for caption in new.captions}
    spans = [caption[:2] for caption in old.captions]
    # Where the cuts are the same, a segment that a person has deleted stays away.
    among = bool(spans) and fresh.keys() >= set(spans) and old.duration == new.duration
    same_cuts = spans == list(fresh) or (among and not discard_edits)
    if not same_cuts and (discard_edits or not has_fixed_cuts(old)):
        return new.captions
    kept = old.captions
    if grown:
        kept = [_stretched(caption, old, fresh) for caption in kept if _is_fixed(caption)]

    captions = []
    for caption in kept:
        again = fresh.get(caption[:2])
        # An unmarked caption is shown to be the model's if the model writes it again.
        proven = again and caption.corrected is None and again.text == caption.text
        if again and (caption.corrected is False or proven or discard_edits):
            caption = again._replace(fields=again.fields | caption.extra)
        captions.append(caption)
    if grown:
        free = (c for c in new.captions if all(k.end <= c.start or c.end <= k.start for k in kept))
        captions += free
    return captions


def _stretched(caption: Caption, old: Row, spans: Collection[tuple[float, float]]) -> Caption:
    """A caption that ran to the end of the unfinished video runs to the end of its shot."""
    if caption.end < (old.duration or 0):
        return caption
    ends = (end for start, end in spans if start < caption.end <= end)
    return caption._replace(end=next(ends, caption.end))


def _warnings(old: Row, new: Row, sums: list[str], redone: bool) -> tuple[list[str], list[str]]:
    """A person's stay. cliptell's go when their captions or their track has been done again."""
    tried = [f"no {name} track: " for name in new.tracks]
    tried += [f"{text.partition(': ')[0]}: " for text in new.warnings if " track: " in text]

    def is_outdated(part: str) -> bool:
        done = part.startswith(tuple(tried)) if " track: " in part else redone
        return done and warning_checksum(part) in sums

    # CSV joins the warnings in one cell, so they are compared in parts.
    parts = [text.split("; ") for text in old.warnings]
    gone = {warning_checksum(part) for own in parts for part in own if is_outdated(part)}
    kept = list(filter(None, ("; ".join(p for p in own if not is_outdated(p)) for own in parts)))
    added = [text for text in new.warnings if text not in "; ".join(kept)]
    marks = [warning_checksum(part) for text in added for part in text.split("; ")]
    return kept + added, [*(other for other in sums if other not in gone), *marks]
