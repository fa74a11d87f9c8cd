"""ROUGE-L (Lin, 2004) as captioning has it: the best precision and recall of any reference."""

from collections.abc import Sequence

from cliptell.metrics.ngrams import Tokens

_RECALL_WEIGHT = 1.2**2


def rouge_l(caption: Tokens, references: Sequence[Tokens]) -> float:
    places: dict[str, int] = {}
    for place, word in enumerate(caption):
        places[word] = places.get(word, 0) | 1 << place
    everywhere = (1 << len(caption)) - 1

    longest, recall = 0, 0.0
    for reference in references:
        # The longest common subsequence, with a row of its table held as bits (Hyyro, 2004).
        row = everywhere
        for matching in filter(None, map(places.get, reference)):
            taken = row & matching
            row = (row + taken) | (row - taken)
        common = len(caption) - (row & everywhere).bit_count()
        if common > longest:
            longest = common
        if common > recall * len(reference):
            recall = common / len(reference)
    if not longest:
        return 0.0
    precision = longest / len(caption)
    return (1 + _RECALL_WEIGHT) * precision * recall / (recall + _RECALL_WEIGHT * precision)
