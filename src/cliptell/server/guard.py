"""What every request passes through: who may ask, how much they may send, and our headers."""

import asyncio
import hmac
import re
import secrets
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import cookie_parser
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cliptell.server.settings import Settings

BODY_LIMIT = "cliptell.body_limit"
"""A key of a request's scope. A route that limits its own body sets it to None."""

_ANSWER_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; media-src 'self' blob:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",  # An <img> or a <video> sends no Origin.
    "Cache-Control": "no-store",
}
_OPEN_PATHS = ("/", "/docs", "/openapi.json", "/health")
_COOKIE_PATHS = re.compile(r"/v1/(videos/[^/]+/(media|thumbnail)|exports/[^/]+/file)")
_LINGER_SECONDS = 5


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def new_media_cookie(settings: Settings) -> tuple[str, str]:
    """The name and value of the cookie that stands in for the key where a page can send no header.

    It opens only pictures, videos and downloads, whose ids cannot be listed without the key. A
    browser also sends it to the host's other ports, so nothing in it comes from the key.
    """
    return f"cliptell-{settings.port}", secrets.token_hex(32)


class Guard:
    """Checks the key, and on loopback also keeps other sites' pages out.

    Any page in the user's browser can post to loopback (it has a foreign Origin), or point its
    own name there (a foreign Host). Elsewhere, such a page is stopped by not having the key.
    """

    def __init__(self, app: ASGIApp, settings: Settings, cookie: tuple[str, str]) -> None:
        self._app, self._key, self._cookie = app, settings.api_key, cookie
        self._on_loopback = is_loopback(settings.host)
        self._allowed = {name.lower() for name in settings.allowed_hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _ANSWER_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        app = self._refusal(scope["path"], Headers(scope=scope)) or self._app
        await app(scope, receive, send_with_headers)

    def _refusal(self, path: str, headers: Headers) -> JSONResponse | None:
        if self._on_loopback and (reason := self._foreign(headers)):
            return JSONResponse({"error": reason}, 403)
        if self._key and path not in _OPEN_PATHS and not path.startswith("/static/"):
            scheme, _, key = headers.get("authorization", "").partition(" ")
            right = hmac.compare_digest(key.strip().encode(), self._key.encode())
            if not ((right and scheme.lower() == "bearer") or self._has_cookie(path, headers)):
                reason = "the API key is missing or wrong: send 'Authorization: Bearer KEY'"
                return JSONResponse({"error": reason}, 401, {"WWW-Authenticate": "Bearer"})
        return None

    def _has_cookie(self, path: str, headers: Headers) -> bool:
        name, value = self._cookie
        given = cookie_parser(headers.get("cookie", "")).get(name, "")
        return bool(_COOKIE_PATHS.fullmatch(path)) and hmac.compare_digest(
            given.encode(), value.encode()
        )

    def _foreign(self, headers: Headers) -> str | None:
        host, port = _name_and_port("//" + headers.get("host", ""))
        if not (is_loopback(host) or host in self._allowed):
            return "the Host header is not this machine's; behind a proxy, use --allow-host"
        if "origin" in headers:
            site, site_port = _name_and_port(headers["origin"])
            # Another port of this machine is another site.
            if not ((is_loopback(site) and site_port == port) or site in self._allowed):
                return "the Origin header names another site, whose pages may not use this service"
        return None


def _name_and_port(url: str) -> tuple[str, int | None]:
    try:
        parts = urlsplit(url)
        return parts.hostname or "", parts.port
    except ValueError:
        return "", None


class Bodies:
    """Limits a body's size and silence, and reads on for a while after an early refusal.

    Many clients only read once they have sent everything. Closing on them would reset the
    connection, and they would see that instead of the 413 or 429.
    """

    def __init__(self, app: ASGIApp, patience: float) -> None:
        self._app, self._patience = app, patience

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        unread, size = scope["method"] in ("POST", "PUT"), 0

        async def receive_within_limits() -> Message:
            nonlocal unread, size
            try:
                message = await asyncio.wait_for(receive(), self._patience if unread else None)
            except TimeoutError:
                cause = f"the request sent nothing for {self._patience:g} s"
                raise HTTPException(408, cause) from None
            unread, size = message.get("more_body", False), size + len(message.get("body", b""))
            if (limit := scope.get(BODY_LIMIT, 1_000_000)) and size > limit:
                raise HTTPException(413, "the body is over the limit of 1 MB")
            return message

        async def send_lingering(message: Message) -> None:
            if unread and message["type"] == "http.response.body" and not message.get("more_body"):
                await send({**message, "more_body": True})
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LINGER_SECONDS):
                        while (await receive()).get("more_body"):
                            pass
                message = {"type": "http.response.body"}
            await send(message)

        await self._app(scope, receive_within_limits, send_lingering)
