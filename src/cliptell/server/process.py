"""The service as a process: its socket, its signals, and what it cleans up."""

import logging
import math
import os
import re
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from types import FrameType

import uvicorn

from cliptell.archive.options import RunOptions
from cliptell.describers.options import ModelOptions
from cliptell.describers.protocols import Describer
from cliptell.errors import CliptellError, UsageError
from cliptell.server.app import create_app
from cliptell.server.captioning import Pipeline
from cliptell.server.folder import FolderWatcher
from cliptell.server.guard import is_loopback
from cliptell.server.jobs import Jobs
from cliptell.server.library import Library
from cliptell.server.settings import Settings
from cliptell.server.turns import LazyModel
from cliptell.server.uploads import remove_orphans

log = logging.getLogger(__name__)


def run(
    load_model: Callable[[], Describer | LazyModel],
    settings: Settings,
    library: Library,
    for_folder: tuple[RunOptions, ModelOptions] | None = None,
) -> None:
    """Serve until SIGTERM or Ctrl-C. A wrong address is reported before the model loads.

    `for_folder` holds the options with which the library's folder is captioned, if it has one.
    """
    with bind(settings) as listener:
        Server(load_model(), settings, listener, library, for_folder).run_until_stopped()


def bind(settings: Settings) -> socket.socket:
    """Claim the address. Connections are refused until the server is ready for them."""
    if not 0 < settings.max_upload_mb < math.inf:
        raise UsageError("--max-upload-mb must be a number above 0")
    if settings.api_key and not re.fullmatch(r"[!-~]+", settings.api_key):
        raise UsageError("the API key must be printable ASCII without spaces, to fit a header")
    try:
        found = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise UsageError(f"--host {settings.host!r} is not a known name or address") from None
    # Of localhost's two addresses, IPv4 is the one that every client tries.
    family, kind, protocol, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    if not (is_loopback(str(address[0])) or settings.api_key):
        raise UsageError(
            f"other machines can reach {settings.host}, so it needs an API key: "
            "set CLIPTELL_API_KEY, or pass --api-key"
        )
    listener = socket.socket(family, kind, protocol)
    try:
        if os.name == "posix":  # On Windows it would let two services share the port.
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        listener.close()
        raise _cannot_listen(settings, error) from None
    return listener


def _cannot_listen(settings: Settings, error: OSError) -> CliptellError:
    return CliptellError(f"cannot listen on {settings.host} port {settings.port}: {error.strerror}")


class Server(uvicorn.Server):
    """On a signal it refuses uploads but answers all else, until the work in flight is fetched."""

    def __init__(
        self,
        model: Describer | LazyModel,
        settings: Settings,
        listener: socket.socket,
        library: Library,
        for_folder: tuple[RunOptions, ModelOptions] | None = None,
    ) -> None:
        address, port = listener.getsockname()[:2]
        if not is_loopback(settings.host) and is_loopback(address):
            # Such as this machine's own name, which Debian points at loopback.
            settings = replace(settings, allowed_hosts=(*settings.allowed_hosts, settings.host))
        self.url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        self._settings = replace(settings, host=address, port=port)
        self._listener = listener
        self._pipeline = Pipeline(model, settings.decode_timeout)
        self._library = library
        self._for_folder = for_folder or (RunOptions(()), ModelOptions(model.name))
        self._app = app = create_app(self._pipeline, self._settings, library)
        self.jobs: Jobs = app.state.jobs
        self._signals = 0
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
        library = self._library
        with closing(self._pipeline), closing(library), ExitStack() as stack:
            try:
                self._listener.listen()
            except OSError as error:
                raise _cannot_listen(self._settings, error) from None
            threading.Thread(target=library.warm, daemon=True).start()
            if library.folder:
                asked, options = self._for_folder
                asked = replace(asked, output=library.results, base=library.results.parent)
                watcher = FolderWatcher(library.folder, asked, options, self._pipeline.model)
                self._app.state.watcher = stack.enter_context(closing(watcher))
            self.run([self._listener])

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        log.info("Serving %s at %s (Ctrl-C to stop)", self._library.results, self.url)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._signals += 1

    async def on_tick(self, counter: int) -> bool:
        if counter % 100 == 0:
            self.jobs.expire()
            self._library.exports.expire()
        if self._signals and not self.jobs.stopping:
            self.jobs.stopping = True
            if self.jobs.held:
                log.info("Finishing the videos in flight (%d); Ctrl-C drops them", self.jobs.held)
        if self._signals > 1 or (self._signals and self.jobs.idle):
            self.should_exit = True
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.jobs.stopping = True
        dropping = self.jobs.held
        self.jobs.drop_all()
        for connection in list(self.server_state.connections):
            # A paused video stops reading its answer, and would be waited for in vain.
            path = (getattr(connection, "scope", None) or {}).get("path", "")
            if dropping or path.endswith("/media"):
                connection.transport.abort()
        await super().shutdown(sockets)
        self.jobs.drop_all()
