"""A few clips of our own, and the published cases in the shared data."""

import json

from cliptell.annotations import read_annotations, read_predictions

REFERENCES = {
    "bike": ["A man rides a bike.", "a man rides a bike on a road", "Someone is cycling."],
    "cafe": ["Two friends drink coffee in a café.", "a woman sips from her cup"],
    "dog": ["A dog catches a ball.", "the puppy's running on the grass", "a dog plays fetch"],
    "onion": ["A cook slices 1 1/2 onions.", "a woman is cutting an onion (quickly)"],
    "piano": ["A girl plays the piano.", "a child is practising music"],
}
CAPTIONS = {
    "bike": "A man rides a bike.",
    "cafe": "A lady drinks in the café",
    "dog": "a puppy runs after the ball",
    "onion": "someone chops 1 1/2 onions (fast)",
    "piano": "zzz",
}
_PUBLISHED_REFERENCES = {
    "msrvtt_saat": "msrvtt/test_videodatainfo.json.gz",
    "vatex_human": "metrics/vatex_human.references.json",
}
PUBLISHED = tuple(_PUBLISHED_REFERENCES)


def published(shared, case):
    """Predictions, references and pycocoevalcap's scores."""
    data = shared / "data"
    return (
        read_predictions(data / f"metrics/{case}.predictions.json"),
        read_annotations(data / _PUBLISHED_REFERENCES[case]).references(),
        json.loads((data / "metrics/expected.json").read_text())[case],
    )
