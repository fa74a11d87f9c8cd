"""Results files typed by hand, which need no videos."""

import json
from pathlib import Path

from cliptell import Archive


def spans(*items):
    return [dict(zip(("start", "end", "text"), item, strict=True)) for item in items]


def row(file, *captions, speech=None, **tracks):
    """Each caption lasts ten seconds. A track that is one text covers the whole video."""
    captions, end = captions or ["A view."], 10.0 * max(len(captions), 1)
    segments = spans(*((10.0 * n, 10.0 * n + 10, text) for n, text in enumerate(captions)))

    def listed(track):
        return spans((0.0, end, track)) if isinstance(track, str) else spans(*track)

    data = {"file": file, "duration": end, "caption": captions[0], "segments": segments}
    data |= {"model": "d2", "tracks": {name: listed(track) for name, track in tracks.items()}}
    return data | ({"speech": listed(speech)} if speech else {})


def archive_of(*rows, path="r.jsonl"):
    Path(path).write_text("".join(json.dumps(data) + "\n" for data in rows))
    return Archive(path)


def files(hits):
    return [hit.file for hit in hits]
