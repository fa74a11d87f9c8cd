"""Reads what an OpenAI-compatible server sends back: an answer, a complaint, or a wait."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from cliptell.describers.vlm.question import MAX_NEW_TOKENS, tidied

MAX_ANSWER_CHARACTERS = 1200
"""About as much as `MAX_NEW_TOKENS`, for a model that was given more in order to think."""

_RETRY_DELAY = re.compile(rb'"retryDelay"\s*:\s*"([\d.]+)s"')  # google.rpc.RetryInfo


@dataclass(frozen=True)
class Reply:
    text: str
    is_cut: bool
    """By the limit on tokens."""
    shows_thoughts: bool
    """Whether thoughts are set apart from the text, by a closing tag or a field of their own."""
    fills_limit: bool
    """Whether enough is shown to account for the tokens; some servers hide a model's thoughts."""
    refusal: str | None

    @property
    def is_answer(self) -> bool:
        """A template may put the opening tag in the prompt, so cut thoughts look like an answer."""
        return bool(self.text) and (self.shows_thoughts or not self.is_cut)


def read_reply(body: bytes) -> Reply | None:
    """None unless it is a chat completion."""
    try:
        choice = json.loads(body)["choices"][0]
        message, reason = choice["message"], choice.get("finish_reason")
        content = message.get("content") or ""
        if not isinstance(content, str):
            content = " ".join(part["text"] for part in content if part["type"] == "text")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
    text = tidied(content, cut_short=reason == "length")
    if len(text) > MAX_ANSWER_CHARACTERS:
        text = tidied(text[:MAX_ANSWER_CHARACTERS], cut_short=True)
    declined = message.get("refusal") or reason == "content_filter"
    return Reply(
        text,
        is_cut=reason == "length",
        shows_thoughts="</think>" in content
        or any(message.get(field) for field in ("reasoning", "reasoning_content")),
        fills_limit=bool(text) and len(content) >= MAX_NEW_TOKENS,
        refusal=str(message.get("refusal") or "") if declined else None,
    )


def complaint_in(body: bytes) -> str:
    """The message of an error, in any of the shapes that servers give it."""
    try:
        said = json.loads(body)
    except (ValueError, RecursionError):
        text = body.decode(errors="replace")
        return "a web page" if text.lstrip().startswith("<") else text
    for key in ("error", "detail", "message"):
        if isinstance(said, list) and said:  # as from Gemini
            said = said[0]
        if isinstance(said, dict) and key in said:
            said = said[key]
    return said if isinstance(said, str) else json.dumps(said) if said else ""


def requested_wait(headers: Mapping[str, str], body: bytes) -> int | None:
    """The whole seconds that the server asks for, in any of the places where servers say so."""
    delay, after = _RETRY_DELAY.search(body), headers.get("Retry-After", "")
    for given, unit in ((headers.get("Retry-After-Ms"), 1e-3), (after, 1), (delay and delay[1], 1)):
        with suppress(ValueError, OverflowError):
            return max(0, math.ceil(float(given or "") * unit))
    with suppress(ValueError, TypeError, OverflowError):
        return max(0, math.ceil((parsedate_to_datetime(after) - datetime.now(UTC)).total_seconds()))
    return None
