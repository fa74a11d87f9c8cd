"""SmolVLM at work, on either runtime: show it pictures, ask it something, read its states."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from operator import eq
from typing import TYPE_CHECKING, Any

import numpy as np
from tokenizers import Tokenizer

from cliptell.describers.options import ModelOptions
from cliptell.describers.protocols import Description
from cliptell.describers.vlm.question import tidied
from cliptell.errors import InputError, UsageError, require_extra
from cliptell.generation.continuation import Answer, log_softmax, loops, search
from cliptell.generation.decoding import Floats, Ids, Tokens
from cliptell.onnx.llama import LanguageModel, Shape
from cliptell.onnx.smolvlm import ImageEncoder
from cliptell.storage.hub import fetch_file, fetch_json
from cliptell.storage.model_folder import Bundle

if TYPE_CHECKING:
    from cliptell.models.prior import TorchPrior

Steer = Callable[[Floats, Floats, Ids, list[Tokens]], Floats]
"""From the rows' states, logits, prompts and tokens so far, to other logits."""

BEFORE_IMAGE, AFTER_IMAGE = "<fake_token_around_image><global-img>", "<fake_token_around_image>"
_USER, _END, _ASSISTANT = "<|im_start|>User:", "<end_of_utterance>", "\nAssistant:"
_LAST_OF_SENTENCE = re.compile(r"[.!?][\"')]?$")


@dataclass(frozen=True, eq=False)
class Reading:
    """A prompt that the language model has read. Only one thread may use it at a time."""

    context: Any
    """The runtime's own."""
    state: Floats
    """From which the answer's first token is predicted."""
    length: int


class Prior:
    """Any number of threads may share one."""

    def __init__(
        self, source: tuple[str, str | None], options: ModelOptions, merge: float = 0
    ) -> None:
        self.name = source[0]
        path = fetch_file(*source, "tokenizer.json")
        try:
            self.tokenizer = Tokenizer.from_file(str(path))
        except Exception as error:  # tokenizers raises nothing narrower
            raise InputError(path, f"is not a tokenizer: {error}") from error
        self.shape = Shape.read(fetch_json(*source, "config.json")["text_config"])
        self._end = self.tokenizer.token_to_id(_END)
        self.see: ImageEncoder | TorchPrior
        self.language: LanguageModel | TorchPrior
        if options.wants_torch:
            require_extra("vlm", "The torch runtime", "torch", "transformers")
            from cliptell.models import prior, runtime

            self.see = self.language = prior.TorchPrior(
                *source, runtime.choose_device(options.device), options.threads
            )
        else:
            self.see, self.language = ImageEncoder(*source, merge=merge), LanguageModel(*source)

    def encode(self, text: str) -> Tokens:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False).ids)

    def decode(self, tokens: Tokens) -> str:
        return self.tokenizer.decode(list(tokens))

    def check(self, question: str) -> None:
        """Refuse a user's question that would be read as more than text."""
        for token in self.tokenizer.get_added_tokens_decoder().values():
            if token.special and token.content in question:
                raise UsageError(
                    f"leave {token.content} out of the prompt: it is a token of the model"
                )

    def prompt(self, *parts: str | Floats, answer: str = "") -> Floats:
        """The user's turn, of text and of what `see` gave, and the start of the `answer`."""
        pieces, text = [self.language.embed(self.encode(_USER))], ""
        for part in parts:
            if isinstance(part, str):
                text += part
            else:
                pieces += [self.language.embed(self.encode(text + BEFORE_IMAGE)), part]
                text = AFTER_IMAGE
        closing = self.language.embed(self.encode(text + _END + _ASSISTANT + answer))
        return np.concatenate([*pieces, closing])

    def ends_answer(self, tokens: Tokens) -> bool:
        return tokens[-1] == self._end

    def ends_sentence(self, tokens: Tokens) -> bool:
        return self.ends_answer(tokens) or bool(_LAST_OF_SENTENCE.search(self.decode(tokens[-1:])))

    def adapter_of(self, bundle: Bundle) -> Floats | None:
        adapter = bundle.syntax_weights.get("adapter")
        fitting = self.shape.depth, 2, self.shape.width
        if adapter is not None and (*adapter.shape[:2], *adapter.shape[3:]) != fitting:
            raise InputError(bundle.syntax_weights.path, f"the adapter does not fit {self.name}")
        return adapter

    def read(self, prompt: Floats, room: int, adapter: Floats | None = None) -> Reading:
        """Read a prompt once, for any number of answers of at most `room` tokens.

        An `adapter` begins at the last token: it changes what is said of a picture, not what is
        seen in it.
        """
        if adapter is None:
            context, state = self.language.begin(prompt, room)
        else:
            context, _ = self.language.begin(prompt[:-1], room + 1)
            context.adapter = adapter
            state = context.read(prompt[None, -1:])[0, 0]
        return Reading(context, state, len(prompt))

    def write(
        self,
        readings: Sequence[Reading],
        ends: Callable[[Tokens], bool],
        max_tokens: int,
        beam: int = 1,
        steer: Steer | None = None,
    ) -> list[list[Answer]]:
        """The answers to prompts of one length, which share each pass over the weights."""
        start = readings[0].length
        for reading in readings:
            reading.context.rewind(start)
        context = self.language.stack([reading.context for reading in readings], beam)

        def step(owners: Ids, parents: Ids, written: list[Tokens]) -> Floats:
            if written[0]:
                context.reorder(parents, start)
                states = context.read(self.language.embed([row[-1:] for row in written]))[:, 0]
            else:
                states = np.array([readings[owner].state for owner in owners])
            logits = self.language.logits(states)
            return log_softmax(steer(states, logits, owners, written) if steer else logits)

        return search(step, len(readings), beam, max_tokens, ends)

    def reply(self, prompt: Floats, max_tokens: int, beam: int) -> Description:
        """The whole answer to a user's question, as one line.

        Its confidence is the geometric mean of its tokens' probabilities.
        """
        if (room := min(max_tokens, self.shape.longest - len(prompt))) < 1:
            cause = f"the frames and the prompt take {len(prompt):,} tokens, and {self.name} reads"
            return Description(
                "", error=f"{cause} {self.shape.longest:,}; lower --frames or shorten --prompt"
            )

        def ends(tokens: Tokens) -> bool:
            return self.ends_answer(tokens) or loops(tokens)

        answer = self.write([self.read(prompt, room)], ends, room, beam)[0][0]
        if loops(answer.tokens):
            return Description("", error=f"{self.name} only repeats itself; reword --prompt")
        text = tidied(self.decode(answer.tokens), cut_short=not answer.finished)
        if not text:
            return Description("", error=f"{self.name} gave an empty answer")
        return Description(text, math.exp(answer.log_probability / len(answer.tokens)))

    def states(self, reading: Reading, answers: Sequence[Tokens]) -> list[Floats]:
        """For each answer, the (tokens, width) states from which its tokens are predicted.

        In sorted order, an answer is read only from where it differs from the one before.
        """
        found, states = {}, reading.state[None]
        held: Tokens = ()
        for answer in sorted(answers):
            shared = sum(takewhile(bool, map(eq, held, answer[:-1])))
            if rest := answer[shared:-1]:
                reading.context.rewind(reading.length + shared)
                read = reading.context.read(self.language.embed([rest]))[0]
                held, states = answer[:-1], np.concatenate([states[: shared + 1], read])
            found[answer] = states[: len(answer)]
        return [found[answer] for answer in answers]
