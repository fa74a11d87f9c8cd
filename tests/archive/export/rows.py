"""The rows that the export tests start from."""

import json

from cliptell import Archive
from cliptell.archive.identity import fingerprint_of

AWKWARD = '=SUM(A1) "quoted" <script>alert(1)</script> & ]]> $title {\\an8} 猫'
AWKWARD_NAME = "=train test <b> 'a' \"b\" #1 100%.v2.mp4"
CUTS = (0, 37, 121, 180)
"""In frames of the film, none but the first a keyframe."""
CAPTIONS = ["A dog runs.", "A cat sleeps.", "A dog swims.", AWKWARD]

_TIMES = [round(frame * 1001 / 30000, 3) for frame in CUTS]
_COMMON = {"model": "fake", "warnings": [], "error": None}
FILM_ROW = _COMMON | {
    "duration": _TIMES[-1],
    "caption": CAPTIONS[1],
    "segments": [
        {"start": _TIMES[n], "end": _TIMES[n + 1], "text": CAPTIONS[n], "confidence": confidence}
        for n, confidence in enumerate((0.9, 0.2, 0.6))
    ],
    "speech": [{"start": 2.0, "end": 3.0, "text": "Wake up."}],
}
OTHER_ROW = _COMMON | {
    "duration": 2.0,
    "caption": AWKWARD,
    "segments": [{"start": 0, "end": 2.0, "text": AWKWARD, "confidence": 0.5}],
}


def row(path, *segments, **fields):
    """The row of the video at `path`, with a segment for each (start, end, text)."""
    parts = [{"start": a, "end": b, "text": text, "confidence": 0.5} for a, b, text in segments]
    own = {"file": str(path), "duration": parts[-1]["end"], "caption": parts[0]["text"]}
    return _COMMON | own | {"segments": parts, "fingerprint": fingerprint_of(str(path))} | fields


def archive_of(folder, *rows):
    (folder / "r.jsonl").write_text("".join(json.dumps(each) + "\n" for each in rows))
    return Archive(folder / "r.jsonl")
