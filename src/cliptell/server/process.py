"""The service as a process: its socket, its signals, and what it cleans up."""

import logging
import math
import os
import re
import socket
import threading
from contextlib import ExitStack
from dataclasses import replace
from types import FrameType

import uvicorn

from cliptell.errors import CliptellError, UsageError
from cliptell.server.app import create_app
from cliptell.server.captioning import SharedModel
from cliptell.server.folder import FolderWatcher
from cliptell.server.guard import is_loopback
from cliptell.server.library import Library
from cliptell.server.settings import Settings
from cliptell.server.uploads import remove_orphans

log = logging.getLogger(__name__)


class Server(uvicorn.Server):
    """On a signal it refuses uploads but answers all else, until the work in flight is fetched."""

    def __init__(
        self,
        model: SharedModel,
        settings: Settings,
        library: Library,
        watcher: FolderWatcher | None,
    ) -> None:
        self._listener = _listen(settings)  # So that a wrong address shows before the model loads.
        address, port = self._listener.getsockname()[:2]
        if not is_loopback(settings.host) and is_loopback(address):
            # Such as this machine's own name, which Debian points at loopback.
            settings = replace(settings, allowed_hosts=(*settings.allowed_hosts, settings.host))
        self.url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        app = create_app(model, replace(settings, host=address, port=port), library, watcher)
        self._state, self._jobs, self._signals = app.state, app.state.jobs, 0
        self._parts = model, self._jobs, app.state.media, app.state.exports, watcher, self._listener
        super().__init__(
            uvicorn.Config(
                app,
                lifespan="off",
                ws="none",
                log_level="error",
                server_header=False,
                timeout_graceful_shutdown=10,
            )
        )

    def run_until_stopped(self) -> None:
        remove_orphans()
        threading.Thread(target=self._state.library.warm, daemon=True).start()
        if self._state.watcher:
            self._state.watcher.start()
        with ExitStack() as stack:
            for part in self._parts:
                if part is not None:
                    stack.callback(part.close)
            self.run([self._listener])

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        log.info("Serving %s at %s (Ctrl-C to stop)", self._state.library.results, self.url)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._signals += 1

    async def on_tick(self, counter: int) -> bool:
        jobs = self._jobs
        if counter % 100 == 0:
            jobs.expire()
            self._state.exports.expire()
        if self._signals and not jobs.stopping:
            jobs.stopping = True
            if jobs.held:
                log.info("Finishing the videos in flight (%d); Ctrl-C drops them", jobs.held)
        if self._signals > 1 or (self._signals and jobs.idle):
            self.should_exit = True
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._jobs.stopping = True
        dropping = self._jobs.held
        self._jobs.drop_unfinished()
        for connection in list(self.server_state.connections):
            # A paused video stops reading its answer, and would be waited for in vain.
            path = (getattr(connection, "scope", None) or {}).get("path", "")
            if dropping or path.endswith("/media"):
                connection.transport.abort()
        await super().shutdown(sockets)
        self._jobs.drop_unfinished()


def _listen(settings: Settings) -> socket.socket:
    host, port = settings.host, settings.port
    if not 0 < settings.max_upload_mb < math.inf:
        raise UsageError("--max-upload-mb must be a number above 0")
    if settings.api_key and not re.fullmatch(r"[!-~]+", settings.api_key):
        raise UsageError("the API key must be printable ASCII without spaces, to fit a header")
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise UsageError(f"--host {host!r} is not a known name or address") from None
    # Of localhost's two addresses, IPv4 is the one that every client tries.
    family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    if not (is_loopback(str(address[0])) or settings.api_key):
        raise UsageError(
            f"other machines can reach {host}, so it needs an API key: "
            "set CLIPTELL_API_KEY, or pass --api-key"
        )
    try:
        both = address[0] == "::" and socket.has_dualstack_ipv6()
        listener = socket.create_server(address, family=family, dualstack_ipv6=both)
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise CliptellError(f"cannot listen on {host} port {port}: {cause}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each answer waits 40 ms.
    return listener
