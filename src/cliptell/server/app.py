"""Puts the service together: the API, the page, the probes, and one shape for every error."""

import asyncio
import mimetypes
from pathlib import Path

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from cliptell.cpu import available_cores
from cliptell.errors import CliptellError, Conflict, UsageError
from cliptell.server import browsing, routes, schemas
from cliptell.server.captioning import SharedModel
from cliptell.server.exports import Exports
from cliptell.server.folder import FolderWatcher
from cliptell.server.guard import Bodies, Guard, new_media_cookie
from cliptell.server.jobs import Jobs
from cliptell.server.library import Library
from cliptell.server.media import Media
from cliptell.server.monitoring import CountRequests, Metrics
from cliptell.server.settings import Settings
from cliptell.storage.writers import encodable
from cliptell.version import __version__

_STATIC = Path(__file__).with_name("static")
# The system's own table can be wrong, and browsers then refuse the files.
_STATIC_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_DESCRIPTION = (
    "Says what happens in a video. A service that has an API key wants "
    "`Authorization: Bearer KEY` on `/v1` and `/metrics`."
)

_router = APIRouter()


def create_app(
    model: SharedModel, settings: Settings, library: Library, watcher: FolderWatcher | None
) -> FastAPI:
    app = FastAPI(
        title="cliptell",
        version=__version__,
        description=_DESCRIPTION,
        openapi_url=None,  # FastAPI's own pages come with it, and load their scripts from a CDN.
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={
            HTTPException: _refused,
            RequestValidationError: _invalid,
            ClientDisconnect: _left,
            CliptellError: _failed,
        },
    )
    state = app.state
    # /health needs no key, so of a model's folder it gives only the last name.
    state.model = Path(model.name).name if Path(model.name).is_dir() else model.name
    state.settings, state.library, state.watcher = settings, library, watcher
    state.cookie, state.metrics = new_media_cookie(settings), Metrics()
    state.jobs, state.exports = Jobs(model, settings, state.metrics), Exports(settings)
    state.media = Media(settings.decode_timeout)
    # Apart, so that a page of thumbnails never holds up the video that was clicked.
    state.thumbnail_turns = asyncio.Semaphore(min(4, max(2, available_cores() // 2)))
    state.playback_turns = asyncio.Semaphore(2)
    for router in (routes.router, browsing.router, _router):
        app.include_router(router)
    for suffix, kind in _STATIC_TYPES.items():
        mimetypes.add_type(kind, suffix)
    app.mount("/static", StaticFiles(directory=_STATIC))
    app.add_middleware(Guard, settings, state.cookie)
    app.add_middleware(Bodies, settings.upload_timeout)
    app.add_middleware(CountRequests, state.metrics)
    return app


@_router.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
async def page() -> Response:
    return FileResponse(_STATIC / "index.html")


@_router.api_route("/docs", methods=["GET", "HEAD"], include_in_schema=False)
async def reference() -> Response:
    return FileResponse(_STATIC / "docs.html")


@_router.get("/openapi.json", include_in_schema=False)
def describe(request: Request) -> Response:
    """With what no route's signature shows: the streamed cues, and the key."""
    document = request.app.openapi()
    components = document["components"]
    cue = schemas.Cue.model_json_schema(ref_template="#/components/schemas/{model}")
    components["schemas"] |= cue.pop("$defs") | {"Cue": cue}
    if request.app.state.settings.api_key:
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"key": []}]
        document["paths"]["/health"]["get"]["security"] = []
    return JSONResponse(document)


@_router.get(
    "/health",
    response_description="The service is ready.",
    responses={503: {"model": schemas.Health, "description": "The service is stopping."}},
)
async def health(request: Request, response: Response) -> schemas.Health:
    """The readiness check. It needs no key."""
    state = request.app.state
    if state.jobs.stopping:
        response.status_code = 503
    return schemas.Health(
        status="stopping" if state.jobs.stopping else "ok",
        version=__version__,
        model=state.model,
        max_upload_bytes=state.settings.max_upload_bytes,
        needs_key=bool(state.settings.api_key),
    )


@_router.get("/metrics", response_class=PlainTextResponse, response_description="The metrics.")
async def metrics(request: Request) -> Response:
    """Requests, the queue and the process, for Prometheus."""
    return Response(
        generate_latest(request.app.state.metrics.registry), media_type=CONTENT_TYPE_LATEST
    )


async def _refused(request: Request, error: HTTPException) -> Response:
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    problem = error.errors()[0]
    *_, name = (part for part in problem["loc"] if isinstance(part, str))
    return JSONResponse({"error": f"{name!r}: {problem['msg']}"}, 422)


async def _failed(request: Request, error: CliptellError) -> Response:
    status = 409 if isinstance(error, Conflict) else 422 if isinstance(error, UsageError) else 503
    return JSONResponse({"error": encodable(str(error))}, status)


async def _left(request: Request, error: ClientDisconnect) -> Response:
    return Response(status_code=499)  # Nobody reads it, but the metrics count it.
