"""The changes that a run makes to rows that exist. None of them loses what a person wrote.

Each is called within `ResultFile.change`, and finds its rows anew by their keys, as a person may
have saved the file since the run read it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from cliptell.archive.matching import Match
from cliptell.results import Result, Speech
from cliptell.storage.result_files import ResultFile
from cliptell.storage.rows import Key, Row, new_records

_ABOUT_THE_VIDEO = ("warnings", "width", "height", "frame_rate")


def rearrange(
    file: ResultFile, arrivals: Sequence[Match], displaced: Mapping[Key, str], gone: Sequence[Row]
) -> None:
    """Rename the rows of moved videos, add those of copies, and remove those that are `gone`.

    A `displaced` row gets its fingerprint, which tells it from the video that has its name now.
    """

    def current(rows: Sequence[Row]) -> list[Row]:
        return [now for row in rows if (now := file.rows.get(row.key))]

    # Looked up before any is renamed, since that changes its key.
    found = [(match, current(match.rows), current(match.original)) for match in arrivals]
    removed = current(gone)
    for key, fingerprint in displaced.items():
        if row := file.rows.get(key):
            row.set(fingerprint=fingerprint)
    copies = []
    for match, own, original in found:
        copies += [(match, record.copy()) for row in original for record in row.records]
        for row in own:
            if not row.captions and any(r.captions for r in own + original) and not _extras(row):
                removed.append(row)  # It says only that an earlier file here could not be read.
            else:
                row.set(file=match.file, fingerprint=match.fingerprint)
    for match, record in copies:
        record.set(file=match.file, fingerprint=match.fingerprint)
    if copies:
        file.add([record for _, record in copies])
    for row in removed:
        file.replace(row, [])


def update(
    file: ResultFile,
    rows: Sequence[Row],
    fingerprint: str,
    result: Result | None,
    speech: tuple[Speech, ...] | None,
    discard_edits: bool,
) -> None:
    """Put a new result, or speech, into the rows of one video."""
    if not rows:
        return
    main = next((row for row in rows if row.model), rows[0])
    if speech is not None and main.speech is None and main.captions:
        main.set_speech(speech)
    if result is None or (result.error and main.captions):
        return
    for row in rows:
        if fingerprint and row.fingerprint != fingerprint:
            row.set(fingerprint=fingerprint)

    written = {(round(new.start, 3), round(new.end, 3)): new for new in result.segments}
    replaceable = [
        caption
        for caption in main.captions
        if caption.corrected is False
        or (caption.corrected is None and written.get(caption[:2], caption).text == caption.text)
    ]
    same_spans = bool(main.captions) and all(caption[:2] in written for caption in main.captions)
    untouched = all(caption.corrected is False for caption in main.captions)
    if discard_edits and same_spans and len(main.captions) == len(written):
        replaceable = main.captions
    elif discard_edits or (untouched and not same_spans and not _notes_on_segments(main)):
        heard = main.speech if speech is None else speech
        _replace(file, main, replace(result, file=main.file, speech=heard), fingerprint)
        return
    for caption in replaceable:
        if new := written.get(caption[:2]):
            main.rewrite(caption, new, result.model)
    described = result.to_row()
    for name in _ABOUT_THE_VIDEO[1:]:
        if replaceable and described[name] and main.first(name) is None:
            main.set(**{name: described[name]})


def _replace(file: ResultFile, row: Row, result: Result, fingerprint: str) -> None:
    """New records, with the user's own fields, in their order."""
    records = new_records(result, fingerprint, file.layout)
    old = row.records[0].fields
    kept = {name: old[name] for name in _ABOUT_THE_VIDEO if old.get(name)}
    for record in records:
        record.fields = old | record.fields | kept
    file.replace(row, records)


def _extras(row: Row) -> bool:
    return any(row.extras()[0].values())


def _notes_on_segments(row: Row) -> bool:
    """Whether the user's own fields would have no place if the row had other segments."""
    if any(caption.part for caption in row.captions):
        return len(row.records) > 1 or any(row.extras()[1])
    notes = [{name: cell for name, cell in own.items() if cell} for own in row.extras()[1]]
    return any(own != notes[0] for own in notes)
