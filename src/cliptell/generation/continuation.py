"""Beam search for a pretrained language model, with a large vocabulary and costly hypotheses.

`decoding.beam_search` keeps every row to the end. Here a hypothesis that ends leaves the beam for
a pool, and a prompt that is done gives up its rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from cliptell.generation.decoding import Floats, Ids, Tokens

_LOOP_TOKENS = 12
"""The fewest that make a loop, since "no, no, no" and "1000" are none."""


class Writer(Protocol):
    def __call__(self, prompts: Ids, parents: Ids, written: list[Tokens], /) -> Floats:
        """(rows, vocabulary) log-probabilities of the token after `written[i]` for `prompts[i]`.

        Row i carries on from row `parents[i]` of the last call. Each prompt has as many rows.
        """


@dataclass(frozen=True)
class Answer:
    tokens: Tokens = ()
    log_probability: float = 0.0
    finished: bool = False


def search(
    writer: Writer,
    prompts: int,
    width: int,
    max_tokens: int,
    ends: Callable[[Tokens], bool],
) -> list[list[Answer]]:
    """For each prompt, at least one answer, best first. A `width` of 1 is greedy decoding."""
    pools: list[list[Answer]] = [[] for _ in range(prompts)]
    beams = {prompt: [Answer()] for prompt in range(prompts)}
    parents = list(range(prompts * width))
    while beams:
        # A short beam, such as the first, is padded with rows whose result is ignored.
        rows = [answer.tokens for beam in beams.values() for answer in (beam * width)[:width]]
        owners = np.repeat(list(beams), width)
        step = writer(owners, np.array(parents), rows)
        following, parents = {}, []
        for first, (prompt, beam) in zip(range(0, len(rows), width), beams.items(), strict=True):
            pool, live = pools[prompt], []
            extended = _extend(beam, step[first:], 2 * width)
            for rank, (row, answer) in enumerate(extended):
                if not ends(answer.tokens):
                    live.append((first + row, answer))
                elif rank < width:
                    pool.append(replace(answer, finished=True))
            del live[width:]
            if live and _may_win(live[0][1], pool, width) and len(live[0][1].tokens) < max_tokens:
                following[prompt] = [answer for _, answer in live]
                parents += ([row for row, _ in live] * width)[:width]
            elif not pool:
                pool += [answer for _, answer in live]
        beams = following
    return [sorted(pool, key=lambda answer: -answer.log_probability) for pool in pools]


def loops(tokens: Tokens) -> bool:
    """Whether it ends with the same tokens three times or more in a row."""
    periods = ((n, max(3 * n, _LOOP_TOKENS)) for n in range(1, len(tokens) // 3 + 1))
    return any(len(tokens) >= run and tokens[-run:-n] == tokens[n - run :] for n, run in periods)


def log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def _may_win(leader: Answer, pool: list[Answer], width: int) -> bool:
    """Poor answers can fill the pool while the best one is still being written."""
    return len(pool) < width or all(leader.log_probability > a.log_probability for a in pool)


def _extend(beam: list[Answer], step: Floats, count: int) -> list[tuple[int, Answer]]:
    """The `count` best continuations of the beam, each with its place in the beam."""
    so_far = np.array([[answer.log_probability] for answer in beam], np.float32)
    totals = (so_far + step[: len(beam)]).ravel()
    # At least `count` totals reach the least of as many parts' maxima, and few others do.
    floor = min(part.max() for part in np.array_split(totals, min(count, len(totals))))
    contenders, extended = np.flatnonzero(totals >= floor), []
    for index in contenders[np.argsort(-totals[contenders], kind="stable")[:count]].tolist():
        row, token = divmod(index, step.shape[1])
        extended.append((row, Answer((*beam[row].tokens, token), float(totals[index]))))
    return extended
