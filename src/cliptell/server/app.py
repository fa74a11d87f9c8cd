"""Puts the service together: the API, the page, the probes, and one shape for every error."""

from importlib.resources import files
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from cliptell.archive.export.formats import FORMATS
from cliptell.errors import CliptellError, Conflict, UsageError
from cliptell.server import browsing, routes, schemas
from cliptell.server.captioning import Pipeline
from cliptell.server.guard import Guard, Linger, new_media_cookie
from cliptell.server.jobs import Jobs
from cliptell.server.library import ADDED, Library
from cliptell.server.monitoring import CountRequests, Metrics
from cliptell.server.settings import Settings
from cliptell.storage.writers import encodable
from cliptell.tracks import TRACKS
from cliptell.version import __version__
from cliptell.video.discover import IMAGE_SUFFIXES, VIDEO_SUFFIXES

# Stated here because the system's own table can be wrong, and browsers then refuse the scripts.
_STATIC_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_DESCRIPTION = (
    "Says what happens in a video. A service that has an API key wants "
    "`Authorization: Bearer KEY` on `/v1` and `/metrics`."
)

_probes = APIRouter()


def create_app(pipeline: Pipeline, settings: Settings, library: Library) -> FastAPI:
    app = FastAPI(
        title="cliptell",
        version=__version__,
        description=_DESCRIPTION,
        docs_url=None,  # FastAPI's own pages come from a CDN.
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={
            HTTPException: _refused,
            RequestValidationError: _invalid,
            ClientDisconnect: _left,
            CliptellError: _failed,
        },
    )
    app.state.settings = settings
    app.state.library = library
    app.state.watcher = None
    # /health needs no key, so of a model's folder it gives only the last name.
    model = Path(pipeline.model.name)
    app.state.model = model.name if model.is_dir() else pipeline.model.name
    app.state.cookie = new_media_cookie(settings)
    app.state.metrics = metrics = Metrics()
    app.state.jobs = Jobs(pipeline, settings, metrics)
    for router in (routes.router, browsing.router, _probes, _pages()):
        app.include_router(router)
    app.add_middleware(Guard, settings, app.state.cookie)
    app.add_middleware(Linger)
    app.add_middleware(CountRequests, metrics)
    _complete_openapi(app.openapi(), settings)
    return app


def _complete_openapi(document: dict[str, Any], settings: Settings) -> None:
    """Add what no route's signature shows: the streamed cues, the JSON bodies, and the key."""
    components = document["components"]
    for model in (schemas.Cue, schemas.Correction, schemas.Import, schemas.Selection):
        schema = model.model_json_schema(ref_template="#/components/schemas/{model}")
        components["schemas"] |= schema.pop("$defs", {}) | {model.__name__: schema}
    if settings.api_key:
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"key": []}]
        document["paths"]["/health"]["get"]["security"] = []


@_probes.post(
    "/v1/session", response_description="The key is right.", responses=routes.refusals({})
)
async def start_session(request: Request, response: Response) -> schemas.Session:
    """Check the key, and set a cookie that lets a browser load media, thumbnails and exports."""
    settings, library = request.app.state.settings, request.app.state.library
    routes.set_cookie(request, response)
    archive = schemas.Archive(
        id=library.id,
        name=encodable((library.folder or library.results).name),
        path=encodable(str(library.results)),
        added=encodable(str(library.results.parent / ADDED)),
        # Any other address needs a key, and a proxy an allowed host.
        personal=library.is_default and not (settings.api_key or settings.allowed_hosts),
    )
    return schemas.Session(
        archive=archive,
        tracks={name: track.label for name, track in TRACKS.items()},
        formats={
            name: schemas.ExportFormat(label=format.label, options=list(format.options))
            for name, format in FORMATS.items()
        },
        suffixes=sorted(VIDEO_SUFFIXES | IMAGE_SUFFIXES),
    )


@_probes.get(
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


@_probes.get("/metrics", response_class=PlainTextResponse, response_description="The metrics.")
async def metrics(request: Request) -> Response:
    """Requests, the queue and the process, for Prometheus."""
    return Response(
        generate_latest(request.app.state.metrics.registry), media_type=CONTENT_TYPE_LATEST
    )


def _pages() -> APIRouter:
    """A route for each packaged file, so that no path is ever made from a request."""
    router = APIRouter(include_in_schema=False)

    def add(path: str, content: bytes, media_type: str) -> None:
        async def static() -> Response:
            return Response(content, media_type=media_type)

        router.add_api_route(path, static, methods=["GET", "HEAD"])

    for file in (files(__package__) / "static").iterdir():
        if media_type := _STATIC_TYPES.get(Path(file.name).suffix):
            path = {"index.html": "/", "docs.html": "/docs"}.get(file.name, f"/static/{file.name}")
            add(path, file.read_bytes(), media_type)
    return router


async def _refused(request: Request, error: HTTPException) -> Response:
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    problem = error.errors()[0]
    return JSONResponse({"error": f"{problem['loc'][-1]!r}: {problem['msg']}"}, 422)


async def _failed(request: Request, error: CliptellError) -> Response:
    status = 409 if isinstance(error, Conflict) else 422 if isinstance(error, UsageError) else 503
    return JSONResponse({"error": encodable(str(error))}, status)


async def _left(request: Request, error: ClientDisconnect) -> Response:
    return Response(status_code=499)  # Nobody reads it, but the metrics count it.
