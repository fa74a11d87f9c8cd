"""SmolVLM at work, on either runtime: show it pictures, ask it something, read its states."""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from tokenizers import Tokenizer

from cliptell.describers.options import ModelOptions
from cliptell.describers.protocols import Description
from cliptell.describers.vlm.question import tidied
from cliptell.errors import InputError, UsageError, require_extra
from cliptell.generation.continuation import Answer, log_softmax, search
from cliptell.generation.decoding import Floats, Ids, Reward, Tokens
from cliptell.onnx.llama import LanguageModel, Shape
from cliptell.onnx.smolvlm import ImageEncoder
from cliptell.storage.hub import fetch_file, fetch_json

if TYPE_CHECKING:
    from cliptell.models.prior import TorchPrior

Steer = Callable[[Floats, Floats, Ids, list[Tokens]], Floats]
"""From the rows' states, logits, prompts and tokens so far, to other logits."""

BEFORE_IMAGE, AFTER_IMAGE = "<fake_token_around_image><global-img>", "<fake_token_around_image>"
_USER, _END, _ASSISTANT = "<|im_start|>User:", "<end_of_utterance>", "\nAssistant:"
_LAST_OF_SENTENCE = re.compile(r"[.!?][\"')]?$")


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
        self._longest = Shape.read(fetch_json(*source, "config.json")["text_config"]).longest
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
        self._opening = self.language.embed(self.encode(_USER))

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
        pieces, text = [], ""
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

    def write(
        self,
        prompts: Sequence[Floats],
        ends: Callable[[Tokens], bool],
        max_tokens: int,
        beam: int = 1,
        steer: Steer | None = None,
        reward: Reward | None = None,
    ) -> list[list[Answer]]:
        """The answers to prompts of one length, which share each reading of the weights."""
        context, first_states = self.language.begin(self._opening, prompts, beam, max_tokens)
        start = context.length

        def step(owners: Ids, parents: Ids, written: list[Tokens]) -> Floats:
            states = first_states
            if written[0]:
                context.reorder(parents, start)
                states = context.read(self.language.embed([row[-1:] for row in written]))[:, 0]
            logits = self.language.logits(states)
            return log_softmax(steer(states, logits, owners, written) if steer else logits)

        return search(step, len(prompts), beam, max_tokens, ends, reward)

    def reply(self, prompt: Floats, max_tokens: int, beam: int) -> Description:
        """The whole answer to a user's question, as one line."""
        length = len(self._opening) + len(prompt)
        if (room := min(max_tokens, self._longest - length)) < 1:
            cause = f"the frames and the prompt take {length:,} tokens, and {self.name} reads"
            return Description(
                "", error=f"{cause} {self._longest:,}; lower --frames or shorten --prompt"
            )
        answer = self.write([prompt], self.ends_answer, room, beam)[0][0]
        text = tidied(self.decode(answer.tokens), cut_short=not answer.finished)
        return Description(text, error=None if text else f"{self.name} gave an empty answer")

    def states(self, prompt: Floats, answers: Sequence[Tokens]) -> list[Floats]:
        """For each answer, the (tokens, width) states from which its tokens are predicted."""
        context, first = self.language.begin(self._opening, [prompt], 1, max(map(len, answers)))
        start, states = context.length, []
        for answer in answers:
            context.rewind(start)
            rest = context.read(self.language.embed([answer[:-1]]))[0] if answer[1:] else first[:0]
            states.append(np.concatenate([first, rest]))
        return states
