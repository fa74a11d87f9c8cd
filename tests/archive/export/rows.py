"""The rows that the export tests start from."""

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
