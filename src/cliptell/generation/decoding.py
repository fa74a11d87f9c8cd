"""Beam search and sampling, in NumPy, for every model and runtime.

Rows are laid out clip by clip: row `clip * copies + copy`.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cliptell.errors import CliptellError
from cliptell.text.vocabulary import END, PAD, START, UNKNOWN

Floats = NDArray[np.float32]
Ids = NDArray[np.int64]
Tokens = tuple[int, ...]

Reward = Callable[[Floats, Ids, list[Tokens]], Floats]
"""From rows' log-probabilities, their clips and their tokens so far, to what each token scores.

It steers a search, and is no part of a hypothesis's log-probability."""

NEVER_WRITTEN = [PAD, START, UNKNOWN]


class Stepper(Protocol):
    """One search's view of a network. Caches stay inside, on the network's device."""

    @property
    def clips(self) -> int: ...

    @property
    def copies(self) -> int: ...

    def advance(self, tokens: Ids, parents: Ids) -> Floats:
        """Continue row `parents[i]` with `tokens[i]`; return (rows, vocabulary) log-probabilities.

        A parent is always a row of the same clip. Rows fed `PAD` have ended, and what is
        returned for them is ignored.
        """

    def attention(self) -> Floats:
        """(rows, frames + 1): the last step's weight on each frame, then on syntax."""


class Runtime(Protocol):
    @property
    def meanings(self) -> Floats | None:
        """(vocabulary, width): the concept hints' vector of each token, if the model has them."""

    def begin(self, features: Floats, copies: int) -> Stepper:
        """Encode (clips, frames, width) features once, for `copies` rows each."""

    def forecast(self, features: Floats) -> Floats | None:
        """(clips, vocabulary) logits of the words that people would use, if the model has them."""


@dataclass(frozen=True)
class Hypothesis:
    tokens: tuple[int, ...]
    """Without the start, and with the end if it was reached."""
    log_probability: float

    @property
    def finished(self) -> bool:
        return self.tokens[-1:] == (END,)


@dataclass(frozen=True)
class SearchOptions:
    max_tokens: int
    """The end included."""
    length_reward: float = 0.0


def beam_search(
    stepper: Stepper, options: SearchOptions, reward: Reward | None = None
) -> list[list[Hypothesis]]:
    """Each clip's hypotheses, best first. The beam is as wide as the stepper has copies."""
    clips, width = stepper.clips, stepper.copies
    first_rows = np.arange(clips)[:, None] * width
    # All copies start alike, so only the first may compete at the first step.
    scores = np.tile([0.0] + [-np.inf] * (width - 1), clips)
    log_probabilities = np.zeros(clips * width)
    history = np.full((clips * width, 1), START)
    parents = np.arange(clips * width)
    ended = np.zeros(clips * width, bool)

    for position in range(options.max_tokens):
        step = stepper.advance(np.where(ended, PAD, history[:, -1]), parents)
        gains = step + np.float32(options.length_reward)
        if reward is not None:
            live = np.flatnonzero(~ended)
            written = list(map(tuple, history[live, 1:].tolist()))
            gains[live] = reward(gains[live], live // width, written)
        gains[:, NEVER_WRITTEN] = -np.inf
        if position == options.max_tokens - 1:
            gains[:, END + 1 :] = -np.inf
        elif position == 0:
            gains[:, END] = -np.inf
        # An ended hypothesis stays in the beam at its score, by repeating PAD for free.
        gains[ended] = -np.inf
        gains[ended, PAD] = 0

        totals = (scores[:, None] + gains).reshape(clips, -1)
        chosen = _largest(totals, width)
        scores = np.take_along_axis(totals, chosen, axis=1).ravel()
        parents = (first_rows + chosen // step.shape[1]).ravel()
        tokens = (chosen % step.shape[1]).ravel()
        spent = np.where(ended[parents], 0, step[parents, tokens])
        log_probabilities = log_probabilities[parents] + spent
        history = np.column_stack([history[parents], tokens])
        ended = ended[parents] | (tokens == END) | np.isneginf(scores)
        if ended.all():
            break
    beams = _by_clip(history, log_probabilities, width, alive=np.isfinite(scores))
    if not all(beams):
        raise CliptellError(
            "the model's probabilities are not numbers; in training, try a lower learning rate"
        )
    return beams


def sample(
    stepper: Stepper, draws: NDArray[np.float64], *, spread: bool = False, enough: float = 1.0
) -> list[list[Hypothesis]]:
    """Draw a caption for each row at temperature 1, from (rows, max_tokens) uniform `draws`.

    The caller supplies the randomness so that a clip's samples need not depend on its batch.
    With `spread`, a clip's rows that have written the same so far divide the next token's
    probability evenly among them, which covers the likely sentences in fewer samples.
    Once the share `enough` of a clip's rows have ended, the rest are cut short.
    """
    rows = np.arange(stepper.clips * stepper.copies)
    log_probabilities = np.zeros(len(rows))
    history = np.full((len(rows), 1), START)
    ended = np.zeros(len(rows), bool)
    for draw in draws.T:
        step = stepper.advance(np.where(ended, PAD, history[:, -1]), rows)
        live = rows[~ended]
        weights = np.exp(step[live])
        weights[:, NEVER_WRITTEN] = 0
        cumulative = weights.cumsum(axis=1)
        points = _spread(draw, history, stepper.copies) if spread else draw
        thresholds = (points[live] * cumulative[:, -1]).astype(np.float32)
        tokens = np.full(len(rows), PAD)
        tokens[live] = (cumulative < np.maximum(thresholds, 1e-30)[:, None]).sum(axis=1)
        log_probabilities[live] += step[live, tokens[live]]
        history = np.column_stack([history, tokens])
        ended |= tokens == END
        ended |= (ended.reshape(stepper.clips, -1).mean(axis=1) >= enough).repeat(stepper.copies)
        if ended.all():
            break
    return _by_clip(history, log_probabilities, stepper.copies, alive=np.ones(len(rows), bool))


def trace_attention(stepper: Stepper, captions: Sequence[Sequence[int]]) -> list[Floats]:
    """Replay one caption a row; return the (tokens, frames + 1) attention behind each."""
    inputs = np.full((len(captions), max(map(len, captions))), PAD)
    for row, caption in enumerate(captions):
        inputs[row, : len(caption)] = (START, *caption[:-1])
    steps = []
    for tokens in inputs.T:
        stepper.advance(np.ascontiguousarray(tokens), np.arange(len(captions)))
        steps.append(stepper.attention())
    weights = np.stack(steps, axis=1)
    return [weights[row, : len(caption)] for row, caption in enumerate(captions)]


def _spread(draws: NDArray[np.float64], history: Ids, copies: int) -> NDArray[np.float64]:
    alike = defaultdict(list)
    for row, tokens in enumerate(history.tolist()):
        alike[row // copies, *tokens].append(row)
    points = np.empty_like(draws)
    for rows in alike.values():
        points[rows] = (np.arange(len(rows)) + draws[rows[0]]) / len(rows)
    return points


def _largest(values: NDArray[np.float64], count: int) -> Ids:
    """The columns of each row's `count` largest values, in falling order."""
    columns = np.argpartition(-values, count - 1, axis=1)[:, :count]
    order = np.argsort(-np.take_along_axis(values, columns, axis=1), axis=1, kind="stable")
    return np.take_along_axis(columns, order, axis=1)


def _by_clip(
    history: Ids, log_probabilities: NDArray[np.float64], copies: int, alive: NDArray[np.bool_]
) -> list[list[Hypothesis]]:
    return [
        [
            Hypothesis(
                tuple(token for token in history[row, 1:].tolist() if token != PAD),
                float(log_probabilities[row]),
            )
            for row in range(first, first + copies)
            if alive[row]
        ]
        for first in range(0, len(history), copies)
    ]


def sigmoid(log_odds: ArrayLike) -> Any:
    """By way of tanh, which cannot overflow."""
    return 0.5 + 0.5 * np.tanh(np.divide(log_odds, 2))
