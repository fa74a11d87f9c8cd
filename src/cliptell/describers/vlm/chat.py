"""A client for OpenAI-compatible chat completions that waits, retries and keeps its key private."""

import ipaddress
import logging
import os
import re
import time
from contextlib import suppress
from typing import Any

import httpx2
import tenacity

from cliptell.describers.vlm.question import MAX_NEW_TOKENS, tidied
from cliptell.describers.vlm.replies import Reply, complaint_in, read_reply, requested_wait
from cliptell.errors import CliptellError, UsageError
from cliptell.version import __version__

logger = logging.getLogger(__name__)

KEY_VARIABLE = "CLIPTELL_ENDPOINT_KEY"
TIMEOUT_VARIABLE = "CLIPTELL_ENDPOINT_TIMEOUT"
MAX_REPLY_BYTES = 2**20
MAX_REASONING_TOKENS = 8192
"""The limit for a model that thinks before it answers."""

_ATTEMPTS = 4
_BACKOFF = tenacity.wait_exponential()
_QUOTA_BACKOFF = tenacity.wait_exponential(10)  # outlasts a quota that is counted by the minute
_LONGEST_WAIT = 120
_PASSING = frozenset({408, 409, 425, 429})
_SAME_FAILURES = 3  # in a row, after which no other file is expected to do better
_CAPS = ("max_tokens", "max_completion_tokens")
_SECRET = re.compile("key|token|sig|code|auth", re.IGNORECASE)
_TOO_MUCH = re.compile(
    r"(at most(?! 0)|up to|more than|too many|only|maximum|limit|multiple|single)\b.{0,40}\bimage"
    r"|context (size|length|window)|too (long|large)",
    re.IGNORECASE,
)


Content = list[dict[str, Any]]


class NoAnswerError(Exception):
    """This request got no text, though the next one might."""


class _DeclinedError(NoAnswerError):
    """The model will not describe these frames, which says nothing of any others."""


class _PassingError(Exception):
    """Worth another attempt, after this `wait`."""

    def __init__(self, cause: str, wait: tenacity.wait.wait_base = _BACKOFF) -> None:
        super().__init__(cause)
        self.wait = wait


class _UnreachableError(_PassingError):
    pass


class ChatClient:
    def __init__(self, endpoint: str, model: str) -> None:
        self._url = _completions_url(endpoint)
        self.address = str(self._url.copy_with(query=None))
        """Safe to show: a query may hold a key."""
        self._key = api_key(self._url.host)
        self._timeout = _timeout()
        self._settings: dict[str, Any] = {
            "model": model,
            "temperature": 0,
            "max_tokens": MAX_NEW_TOKENS,
        }
        self._reasons: bool | None = None  # unknown until the limit has cut a reply
        self._last_failure = "", 0  # and how many requests in a row have met it
        self._is_local = _is_loopback(self._url.host)
        if self._key and self._url.scheme == "http" and not self._is_local:
            logger.warning("%s is not https, so the key travels unencrypted", self.address)

    def ask(self, content: Content) -> str:
        """The answer to one message.

        Raises `NoAnswerError`, or `CliptellError` where every other message would fail too.
        """
        try:
            with self._connection() as client:
                answer = self._redacted(self._answer(client, content))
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

    def _answer(self, client: httpx2.Client, content: Content) -> str:
        """A cut reply may be thoughts or a wordy answer. Letting it finish, once, tells which."""
        reply = self._reply(client, content, roomy=bool(self._reasons))
        if reply.is_answer or (self._reasons is False and reply.fills_limit):
            return reply.text
        if not self._reasons and (whole := self._reply(client, content, roomy=True)).is_answer:
            self._reasons = whole.shows_thoughts or not reply.fills_limit
            return (whole if self._reasons else reply).text
        raise NoAnswerError(f"{self.address}: spent its tokens before it finished an answer")

    def _reply(self, client: httpx2.Client, content: Content, *, roomy: bool) -> Reply:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_PassingError),
            stop=tenacity.stop_after_attempt(_ATTEMPTS),
            wait=lambda state: _failure(state).wait(state),
            before_sleep=self._announce_wait,
            reraise=True,
        )
        try:
            return retrying(self._attempt, client, content, roomy)
        except _PassingError as error:
            kind = CliptellError if isinstance(error, _UnreachableError) else NoAnswerError
            raise kind(f"{self.address}: {error} (tried {_ATTEMPTS} times)") from None

    def _announce_wait(self, state: tenacity.RetryCallState) -> None:
        cause, wait = f"{self.address}: {_failure(state)}", state.upcoming_sleep
        if wait > _LONGEST_WAIT:
            raise CliptellError(f"{cause}, and asks for a wait of {wait:.0f} s; try again later")
        logger.info("%s; trying again in %.0f s", cause, wait)

    def _connection(self) -> httpx2.Client:
        headers = {"User-Agent": f"cliptell/{__version__}"}
        if self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        try:
            return httpx2.Client(
                headers=headers,
                timeout=httpx2.Timeout(self._timeout, connect=min(self._timeout, 10)),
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

    def _attempt(self, client: httpx2.Client, content: Content, roomy: bool) -> Reply:
        request = self._settings | {"messages": [{"role": "user", "content": content}]}
        request |= {cap: MAX_REASONING_TOKENS for cap in _CAPS if roomy and cap in request}
        response, body = self._post(client, request)
        if response.is_success:
            return self._read(body)
        status, complaint = response.status_code, complaint_in(body)
        cause = f"answered {status}{self._quoted(complaint)}"
        if status == 429 and b"insufficient_quota" in body:  # no wait refills it
            raise CliptellError(f"{self.address}: {cause}")
        if status == 400 and self._give_way(complaint):
            return self._attempt(client, content, roomy)
        if status == 413 or (status != 429 and _TOO_MUCH.search(complaint)):
            raise NoAnswerError(f"{self.address}: {cause}; try fewer frames, such as --frames 1")
        if status in _PASSING or status >= 500:
            if (seconds := requested_wait(response.headers, body)) is not None:
                raise _PassingError(cause, tenacity.wait_fixed(seconds))
            raise _PassingError(cause, _QUOTA_BACKOFF if status == 429 else _BACKOFF)
        if 300 <= status < 400:
            advice = "redirects are not followed, so give the final URL"
        elif status in (401, 402, 403) or "API key" in complaint:
            advice = f"{'check the' if self._key else 'put its'} key in {KEY_VARIABLE}"
        elif status in (404, 405):
            advice = f"check the URL and the model's name, {self._settings['model']}"
        else:
            raise NoAnswerError(f"{self.address}: {cause}")
        raise CliptellError(f"{self.address}: {cause}; {advice}")

    def _post(
        self, client: httpx2.Client, request: dict[str, Any]
    ) -> tuple[httpx2.Response, bytes]:
        too_slow = _PassingError(f"gave no answer within {self._timeout:g} s")
        deadline = time.monotonic() + self._timeout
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

    def _read(self, body: bytes) -> Reply:
        if (reply := read_reply(body)) is None:
            raise _PassingError(f"sent no chat completion{self._quoted(complaint_in(body))}")
        if reply.refusal is not None and not reply.text:
            refusal = self._quoted(reply.refusal)
            raise _DeclinedError(f"{self.address}: the model declined to answer{refusal}")
        if not reply.text and not reply.is_cut:
            raise _PassingError("sent an empty reply")
        return reply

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
        in_query = [value for name, value in self._url.params.items() if _SECRET.search(name)]
        for secret in (self._key, *in_query):
            text = text.replace(secret, "[key]") if len(secret) >= 6 else text
        return text


def _failure(state: tenacity.RetryCallState) -> Any:
    return state.outcome and state.outcome.exception()


def api_key(host: str) -> str:
    """The key for `host`. One that OpenAI issued is not offered to anyone else."""
    variable = KEY_VARIABLE
    if host == "api.openai.com" and not os.environ.get(variable):
        variable = "OPENAI_API_KEY"
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"{variable} holds characters that no key has")
    return key


def _timeout() -> float:
    text = os.environ.get(TIMEOUT_VARIABLE, "").strip() or "120"
    with suppress(ValueError):
        if 0 < float(text) <= 86_400:
            return float(text)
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
