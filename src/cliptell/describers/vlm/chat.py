"""A client for OpenAI-compatible chat completions that waits, retries and keeps its key private."""

import ipaddress
import json
import logging
import os
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

from cliptell.describers.vlm.question import MAX_NEW_TOKENS, tidied
from cliptell.errors import CliptellError, UsageError
from cliptell.version import __version__

logger = logging.getLogger(__name__)

KEY_VARIABLE = "CLIPTELL_API_KEY"
TIMEOUT_VARIABLE = "CLIPTELL_ENDPOINT_TIMEOUT"
MAX_REPLY_BYTES = 2**20

_PASSING = frozenset({408, 409, 425, 429})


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
        self._is_local = _is_loopback(self._url.host)
        if self._key and self._url.scheme == "http" and not self._is_local:
            logger.warning("%s is not https, so the key travels unencrypted", self.address)

    def ask(self, content: list[dict[str, Any]]) -> str:
        """The answer to one message.

        Raises `NoAnswerError`, or `CliptellError` where every other message would fail too.
        """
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
        return httpx2.Client(
            headers=headers,
            timeout=httpx2.Timeout(timeout, connect=min(timeout, 10)),
            follow_redirects=False,  # the frames and the key go only where the user said
            trust_env=not self._is_local,  # a proxy cannot reach this machine's own ports
        )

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
        if status in _PASSING or status >= 500:
            raise _PassingError(cause, _retry_after(response.headers.get("Retry-After")))
        if status == 400 and self._give_way(complaint):
            return self._attempt(client, content)
        if 300 <= status < 400:
            advice = "redirects are not followed, so give the final URL"
        elif status in (401, 402, 403):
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
        if text := tidied(self._redacted(content), cut_short=reason == "length"):
            return text
        if message.get("refusal") or reason == "content_filter":
            refusal = self._quoted(str(message.get("refusal") or ""))
            raise NoAnswerError(f"{self.address}: the model declined to answer{refusal}")
        if reason == "length" and self._give_way("max_tokens"):
            raise _PassingError("spent its tokens before it answered", wait=0)
        raise _PassingError("sent an empty reply")

    def _give_way(self, complaint: str) -> bool:
        """Drop a setting that is named in `complaint`. Reasoning models refuse or outgrow both."""
        named = [name for name in ("temperature", "max_tokens") if name in complaint]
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
        if isinstance(said, dict) and key in said:
            said = said[key]
    return said if isinstance(said, str) else ""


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
