"""A client for OpenAI-compatible chat completions that waits, retries and keeps its key private."""

import ipaddress
import json
import logging
import os
import re
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, NoReturn

import httpx2

from cliptell.describers.vlm.question import MAX_NEW_TOKENS, tidied
from cliptell.errors import CliptellError, UsageError
from cliptell.version import __version__

logger = logging.getLogger(__name__)

KEY_VARIABLE = "CLIPTELL_API_KEY"
TIMEOUT_VARIABLE = "CLIPTELL_ENDPOINT_TIMEOUT"
MAX_REPLY_BYTES = 2**20

MAX_REASONING_TOKENS = 8192
"""The limit for a second try at a reply that the usual one cut short."""

_PASSING = frozenset({408, 409, 425, 429})
_SAME_FAILURES = 3  # in a row, after which no other file is expected to do better
_CAPS = ("max_tokens", "max_completion_tokens")
_TOO_MUCH = re.compile(
    r"(at most(?! 0)|up to|more than|too many|only|maximum|limit|multiple|single)\b.{0,40}\bimage"
    r"|context (size|length|window)|too (long|large)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Patience:
    """How long one request may take, and how often it is tried. Times are seconds."""

    timeout: float = 120.0
    attempts: int = 4
    first_wait: float = 1.0
    """Doubled after each failure, unless the server says how long to wait."""
    longest_wait: float = 60.0


class NoAnswerError(Exception):
    """This request got no text, though the next one might."""


class _DeclinedError(NoAnswerError):
    """The model will not describe these frames, which says nothing of any others."""


class _PassingError(Exception):
    """Worth another attempt, after `wait` seconds where the server has said so."""

    def __init__(self, cause: str, wait: float | None = None) -> None:
        super().__init__(cause)
        self.wait = wait


class _UnreachableError(_PassingError):
    pass


class ChatClient:
    def __init__(self, endpoint: str, model: str, patience: Patience) -> None:
        self._url = _completions_url(endpoint)
        self.address = str(self._url.copy_with(query=None))
        """Safe to show: a query may hold a key."""
        self._key = api_key(self._url.host)
        self._patience = patience
        self._settings: dict[str, Any] = {
            "model": model,
            "temperature": 0,
            "max_tokens": MAX_NEW_TOKENS,
        }
        self._last_failure = "", 0  # and how many requests in a row have met it
        self._is_local = _is_loopback(self._url.host)
        if self._key and self._url.scheme == "http" and not self._is_local:
            logger.warning("%s is not https, so the key travels unencrypted", self.address)

    def ask(self, content: list[dict[str, Any]]) -> str:
        """The answer to one message.

        Raises `NoAnswerError`, or `CliptellError` where every other message would fail too.
        """
        try:
            answer = self._ask_patiently(content)
        except NoAnswerError as error:
            # Servers number their requests, and count each one's tokens.
            gist = re.sub(r"\w*\d\w*", "", str(error))
            times = self._last_failure[1] + 1 if gist == self._last_failure[0] else 1
            self._last_failure = gist, times
            if times >= _SAME_FAILURES and not isinstance(error, _DeclinedError):
                raise CliptellError(
                    f"{error}; stopped after {times} such failures in a row"
                ) from None
            raise
        self._last_failure = "", 0
        return answer

    def _ask_patiently(self, content: list[dict[str, Any]]) -> str:
        attempts = self._patience.attempts
        attempt = 1
        with self._connection() as client:
            while True:
                try:
                    return self._attempt(client, content)
                except _PassingError as error:
                    if attempt < attempts:
                        self._wait(error, attempt)
                        attempt += 1
                        continue
                    down = isinstance(error, _UnreachableError)
                    message = f"{self.address}: {error} (tried {attempts} times)"
                    raise (CliptellError if down else NoAnswerError)(message) from None

    def _connection(self) -> httpx2.Client:
        headers = {"User-Agent": f"cliptell/{__version__}"}
        if self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        timeout = self._patience.timeout
        try:
            return httpx2.Client(
                headers=headers,
                timeout=httpx2.Timeout(timeout, connect=min(timeout, 10)),
                follow_redirects=False,  # the frames and the key go only where the user said
                trust_env=not self._is_local,  # a proxy cannot reach this machine's own ports
            )
        except ImportError:
            raise CliptellError(
                "the SOCKS proxy in ALL_PROXY or HTTPS_PROXY needs a package: pip install socksio"
            ) from None
        except (ValueError, httpx2.InvalidURL):  # its words would show the proxy's password
            raise UsageError(
                "the proxy in ALL_PROXY, HTTPS_PROXY or HTTP_PROXY must be a URL "
                "that begins with http://, https:// or socks5://"
            ) from None

    def _wait(self, error: _PassingError, attempt: int) -> None:
        wait = self._patience.first_wait * 2 ** (attempt - 1) if error.wait is None else error.wait
        if wait > self._patience.longest_wait:
            raise CliptellError(
                f"{self.address}: {error}, and asks for a wait of {wait:.0f} s; try again later"
            ) from None
        logger.info("%s: %s; trying again in %.0f s", self.address, error, wait)
        time.sleep(wait)

    def _attempt(self, client: httpx2.Client, content: list[dict[str, Any]]) -> str:
        response, body = self._post(client, content)
        status = response.status_code
        if response.is_success:
            return self._answer(body)
        complaint = _complaint(body)
        cause = f"answered {status}{self._quoted(complaint)}"
        if status == 429 and b"insufficient_quota" in body:  # no wait refills it
            raise CliptellError(f"{self.address}: {cause}")
        if status == 400 and self._give_way(complaint):
            return self._attempt(client, content)
        if status == 413 or (status != 429 and _TOO_MUCH.search(complaint)):
            raise NoAnswerError(f"{self.address}: {cause}; try fewer frames, such as --frames 1")
        if status in _PASSING or status >= 500:
            raise _PassingError(cause, _retry_after(response.headers.get("Retry-After")))
        if 300 <= status < 400:
            advice = "redirects are not followed, so give the final URL"
        elif status in (401, 402, 403) or "API key" in complaint:
            advice = "check the key" if self._key else f"put a key in {KEY_VARIABLE}"
        elif status in (404, 405):
            advice = f"check the URL and the model's name, {self._settings['model']}"
        else:
            raise NoAnswerError(f"{self.address}: {cause}")
        raise CliptellError(f"{self.address}: {cause}; {advice}")

    def _post(
        self, client: httpx2.Client, content: list[dict[str, Any]]
    ) -> tuple[httpx2.Response, bytes]:
        request = {**self._settings, "messages": [{"role": "user", "content": content}]}
        too_slow = _PassingError(f"gave no answer within {self._patience.timeout:g} s")
        deadline = time.monotonic() + self._patience.timeout
        body = bytearray()
        try:
            with client.stream("POST", self._url, json=request) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        limit = f"{MAX_REPLY_BYTES // 2**20} MiB"
                        raise NoAnswerError(f"{self.address}: the reply is over {limit}")
                    if time.monotonic() > deadline:  # the client's time-out is for each read
                        raise too_slow
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            raise _UnreachableError(f"cannot be reached{self._quoted(str(error))}") from None
        except httpx2.TimeoutException:
            raise too_slow from None
        except httpx2.RequestError as error:
            raise _PassingError(f"broke off its answer{self._quoted(str(error))}") from None
        return response, bytes(body)

    def _answer(self, body: bytes) -> str:
        try:
            choice = json.loads(body)["choices"][0]
            message, reason = choice["message"], choice.get("finish_reason")
            content = message.get("content") or ""
            if not isinstance(content, str):
                content = " ".join(part["text"] for part in content if part["type"] == "text")
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            cause = f"sent no chat completion{self._quoted(_complaint(body))}"
            raise _PassingError(cause) from None
        # A template may put the opening tag in the prompt, so thoughts that the limit has cut
        # look just like an answer. Only a closing tag, or a field of their own, sets them apart.
        thoughts_ended = "</think>" in content or any(
            message.get(field) for field in ("reasoning", "reasoning_content")
        )
        text = tidied(self._redacted(content), cut_short=reason == "length")
        if text and (reason != "length" or thoughts_ended):
            return text
        if message.get("refusal") or reason == "content_filter":
            refusal = self._quoted(str(message.get("refusal") or ""))
            raise _DeclinedError(f"{self.address}: the model declined to answer{refusal}")
        if reason == "length":
            self._raise_cap()
        raise _PassingError("sent an empty reply")

    def _raise_cap(self) -> NoReturn:
        """Allow a reply that was cut short many more tokens, once."""
        cap = next((name for name in _CAPS if name in self._settings), None)
        if cap is None or self._settings[cap] >= MAX_REASONING_TOKENS:
            raise NoAnswerError(f"{self.address}: spent its tokens before it finished an answer")
        self._settings[cap] = MAX_REASONING_TOKENS
        raise _PassingError("spent its tokens before it finished an answer", wait=0)

    def _give_way(self, complaint: str) -> bool:
        """Rename or drop a setting that `complaint` names, as reasoning models demand."""
        old, new = _CAPS
        if new in complaint and old in self._settings:
            self._settings[new] = self._settings.pop(old)
            return True
        named = [name for name in ("temperature", *_CAPS) if name in complaint]
        return any([self._settings.pop(name, None) is not None for name in named])  # noqa: C419

    def _quoted(self, text: str) -> str:
        """Someone else's words, made short and safe for a message."""
        line = tidied(self._redacted(text), cut_short=False)
        return f" ({line[:200]}{'...' if len(line) > 200 else ''})" if line else ""

    def _redacted(self, text: str) -> str:
        # Local servers take a short stand-in such as "none", which is also a word in captions.
        return text.replace(self._key, "[key]") if len(self._key) >= 6 else text


def api_key(host: str) -> str:
    """The key for `host`. One that OpenAI issued is not offered to anyone else."""
    variable = KEY_VARIABLE
    if host == "api.openai.com" and not os.environ.get(variable):
        variable = "OPENAI_API_KEY"
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"{variable} holds characters that no key has")
    return key


def patience_from_environment() -> Patience:
    text = os.environ.get(TIMEOUT_VARIABLE, "").strip()
    if not text:
        return Patience()
    try:
        if 0 < float(text) <= 86_400:
            return Patience(timeout=float(text))
    except ValueError:
        pass
    raise UsageError(f"{TIMEOUT_VARIABLE} must be a number of seconds, not {text!r}")


def _completions_url(endpoint: str) -> httpx2.URL:
    wrong = UsageError("the endpoint must be a URL such as http://localhost:8080/v1")
    try:
        url = httpx2.URL(endpoint.strip())
    except httpx2.InvalidURL:
        raise wrong from None
    if url.scheme not in ("http", "https") or not url.host or not 0 <= (url.port or 0) < 2**16:
        raise wrong
    if url.userinfo:
        raise UsageError(f"put the endpoint's key in {KEY_VARIABLE}, not in its URL")
    base = url.path.rstrip("/").removesuffix("/chat/completions") if url.path != "/" else "/v1"
    return url.copy_with(path=f"{base}/chat/completions", fragment=None)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _complaint(body: bytes) -> str:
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


def _retry_after(header: str | None) -> float | None:
    """Seconds to wait, from a number or a date."""
    if header is None:
        return None
    try:
        return max(0.0, float(header))
    except ValueError:
        try:
            return max(0.0, (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds())
        except (ValueError, TypeError, OverflowError):
            return None
