"""The API of an archive. The routes' docstrings are their descriptions in the OpenAPI document."""

import asyncio
import json
import secrets
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi import Path as InPath
from fastapi.responses import FileResponse
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from cliptell.archive.archive import Archive
from cliptell.archive.hits import Hit, Hits
from cliptell.errors import InputError
from cliptell.server import routes, schemas
from cliptell.server.captioning import Order
from cliptell.server.library import AlreadyThere, Library
from cliptell.server.media import Probe
from cliptell.server.routes import refusals

_BODY_BYTES = 1_000_000
_NO_SUCH_ID = "the archive has no such id; it may have changed"
_MISSING = "the file has been moved, deleted or replaced"
_LONGEST_PREVIEW = 30
_MOST_FOLDERS = 2000
_THUMBNAIL_SIDE, _LARGE_SIDE = 480, 1280
# Never guessed from the name, or a file called "x.html" could be shown as a page of this site.
_VIDEO_TYPES = {
    ".mp4": "video/mp4",
    ".m4v": "video/mp4",
    ".mov": "video/quicktime",
    ".webm": "video/webm",
}
_T = TypeVar("_T")
_Body = TypeVar("_Body", bound=BaseModel)

_REFUSALS = {
    404: "There is no such id, or its file is gone.",
    422: "A parameter is wrong, or the file cannot be read.",
    503: "The results file cannot be read or written.",
}
_BODY_REFUSALS = {408: "The body stalled.", 413: "The body is over 1 MB."}

router = APIRouter(prefix="/v1", responses=refusals(_REFUSALS))


async def _library(request: Request) -> Library:
    return request.app.state.library


def _archive(request: Request) -> Archive:
    if not request.app.state.library.exists:
        raise HTTPException(404, _NO_SUCH_ID)
    return request.app.state.library.archive


_Library = Annotated[Library, Depends(_library)]
_Archive = Annotated[Archive, Depends(_archive)]
_MomentId = Annotated[str, InPath(description="A hit's `id`.")]
_VideoId = Annotated[str, InPath(description="A hit's `video`.")]
_ExportId = Annotated[str, InPath(description="From `POST /v1/exports`.")]


def _file(archive: _Archive, id: _VideoId) -> Path:
    if path := _look_up(archive.media, id):
        return path
    raise HTTPException(404, _MISSING)


_File = Annotated[Path, Depends(_file)]
_Seconds = Annotated[float, Query(ge=0, le=1e9, description="Seconds into the video.")]


def _gives(media_type: str, description: str) -> dict[str, Any]:
    responses = {200: {"description": description, "content": {media_type: {}}}}
    return {"response_class": Response, "responses": responses}


def _takes(body: type[BaseModel]) -> dict[str, Any]:
    schema = {"$ref": f"#/components/schemas/{body.__name__}"}
    content = {"application/json": {"schema": schema}}
    return {"requestBody": {"required": True, "content": content}}


@router.get("/search", response_model=list[schemas.Hit], response_description="Best first.")
def search(library: _Library, query: Annotated[schemas.Query, Query()]) -> Response:
    """The hits that `cliptell search --json` prints. Without `q`, every moment in order."""
    return _json([hit.to_json() for hit in _find(library, query)])


@router.get("/moments", response_model=schemas.Moments, response_description="One page.")
def list_moments(library: _Library, query: Annotated[schemas.Query, Query()]) -> Response:
    """The same hits, with how many there are in all, and whose files are gone."""
    hits = _find(library, query)
    videos = dict.fromkeys(hit.video for hit in hits)
    missing = [video for video in videos if not _look_up(library.archive.media, video)]
    moments = [hit.to_json() for hit in hits]
    return _json({"total": hits.total, "weak": hits.weak, "moments": moments, "missing": missing})


@router.put(
    "/moments/{id}",
    response_model=schemas.Hit,
    response_description="The moment as saved. A new `start` gives it a new `id`.",
    responses=refusals(_BODY_REFUSALS | {409: "A value is no longer what `was` says."}),
    openapi_extra=_takes(schemas.Correction),
)
async def correct(request: Request, archive: _Archive, id: _MomentId) -> Response:
    """Save a correction to the results file. The same caption again marks it as reviewed."""
    body = await _read(request, schemas.Correction)
    if body.caption is None and body.start is None and body.end is None:
        raise HTTPException(422, "a correction needs a 'caption', a 'start' or an 'end'")
    save = partial(archive.correct, **body.model_dump(exclude_none=True))
    return _json((await asyncio.to_thread(_look_up, save, id)).to_json())


@router.post("/moments/{id}/restore", response_model=schemas.Hit, response_description="As saved.")
def restore(archive: _Archive, id: _MomentId) -> Response:
    """Give a hidden moment the caption that it had before it was emptied."""
    return _json(_look_up(archive.restore, id).to_json())


@router.get("/status", response_description="The status.")
async def get_status(request: Request, response: Response, library: _Library) -> schemas.Status:
    """Whether the archive has changed, and what is being added to it."""
    state = request.app.state
    routes.set_cookie(request, response)  # It is a new one after a restart.
    # The work first, so that whatever it says is done is in the revision.
    jobs = [job.report() for job in state.jobs.adding]
    folder = state.watcher and state.watcher.report()
    rows = await asyncio.to_thread(lambda: library.exists and library.archive.revision)
    revision = f"{rows or 0}-{state.watcher.changes if state.watcher else 0}"
    return schemas.Status(revision=revision, jobs=jobs, folder=folder)


@router.get("/folders", response_model=list[str], response_description="Sorted by name.")
def list_folders(library: _Library) -> Response:
    """The values of `folder` that narrow a search: at most 2,000, the largest."""
    if not library.exists:
        return _json([])
    sizes, everything = library.archive.folders(), len(library.archive)
    narrower = [folder for folder, size in sizes.items() if size < everything]
    return _json(sorted(sorted(narrower, key=lambda name: -sizes[name])[:_MOST_FOLDERS]))


@router.post(
    "/videos",
    status_code=202,
    response_description="The job is queued. `Location` is its address.",
    openapi_extra=routes.form_body(schemas.AddForm),
    responses=refusals(routes.UPLOAD_REFUSALS | {409: "It is there already, at `Location`."}),
)
async def add_video(request: Request, response: Response, library: _Library) -> schemas.Job:
    """Caption a video shot by shot, store it beside the results file, and add its row."""
    try:
        upload, form = await routes.receive(request, schemas.AddForm, library.refuse_a_copy)
    except AlreadyThere as error:
        raise HTTPException(
            409, str(error), {"Location": f"/v1/videos/{error.hit.video}"}
        ) from None
    order = Order(upload, form.timeline, keep=partial(library.keep, upload, form))
    return routes.start_job(request, response, order)


@router.post(
    "/imports",
    status_code=201,
    response_model=schemas.Hit,
    response_description="The video's first moment.",
    responses=refusals(_BODY_REFUSALS),
    openapi_extra=_takes(schemas.Import),
)
async def import_video(request: Request, library: _Library) -> Response:
    """Add captions whose video is yet to come. It is missing until `POST /v1/videos` brings it."""
    hit = await asyncio.to_thread(library.expect, await _read(request, schemas.Import))
    return _json(hit.to_json(), 201)


@router.delete("/videos/{id}", status_code=204, response_description="The video is gone.")
def remove_video(library: _Library, archive: _Archive, id: _VideoId) -> None:
    """Take a video out of the archive. Its file is deleted only if the service stored it."""
    _look_up(library.remove, id)


@router.get("/videos/{id}", response_model=schemas.Video, response_description="The video.")
def get_video(library: _Library, archive: _Archive, id: _VideoId) -> Response:
    """A video's moments and tracks, and how to play it."""
    result, path = _look_up(archive.video, id).result, _look_up(archive.media, id)
    try:  # Its captions can be read and corrected whatever has become of its file.
        probe, problem = (library.media.probe(path), None) if path else (Probe(None), _MISSING)
    except InputError as error:
        probe, problem = Probe(None), f"the file cannot be shown: {error.cause}"
    tracks = {name: [s.to_row() for s in spans] for name, spans in result.all_tracks.items()}
    video = {
        "id": id,
        "file": result.file,
        "duration": result.duration,
        "warnings": result.warnings,
        "moments": [hit.to_json() for hit in _look_up(archive.segments, id)],
        "tracks": tracks,
        "speech": tracks.get("speech", []),
        "is_copy": library.is_copy(path),
        "problem": problem,
    }
    return _json(video | asdict(probe))


@router.get("/videos/{id}/media", **_gives("application/octet-stream", "The file."))
async def get_media(library: _Library, path: _File) -> Response:
    """The original file, whole or by `Range`."""
    # A results file can name anything, so only what opens as a video or an image is sent.
    await _decoded(library.media.probe, path)
    kind = _VIDEO_TYPES.get(path.suffix.lower(), "application/octet-stream")
    return FileResponse(path, media_type=kind)


@router.get("/videos/{id}/thumbnail", **_gives("image/jpeg", "The frame."))
async def get_thumbnail(
    request: Request,
    library: _Library,
    path: _File,
    at: _Seconds = 0,
    large: Annotated[bool, Query(description="Up to 1,280 pixels, in place of 480.")] = False,
) -> Response:
    """The frame that is on display at a time."""
    frame = path, at, _LARGE_SIDE if large else _THUMBNAIL_SIDE
    picture = await _decoded(library.media.cached_thumbnail, *frame)
    if picture is None:
        picture = await _in_turn(request, library.thumbnail_turns, library.media.thumbnail, *frame)
    return Response(picture, 200, {"Cache-Control": "private, max-age=600"}, "image/jpeg")


@router.get("/videos/{id}/preview", **_gives("video/mp4", "The piece."))
async def get_preview(
    request: Request, library: _Library, path: _File, start: _Seconds, end: _Seconds
) -> Response:
    """Up to 30 seconds, converted to a small H.264 MP4 that any browser plays."""
    if not start < end <= start + _LONGEST_PREVIEW:
        raise HTTPException(422, f"'end' must come within {_LONGEST_PREVIEW} s after 'start'")
    out = library.scratch.path / f"{secrets.token_hex(8)}.mp4"
    try:
        convert = library.media.preview
        await _in_turn(request, library.playback_turns, convert, path, (start, end), out)
        return Response(await asyncio.to_thread(out.read_bytes), media_type="video/mp4")
    finally:
        out.unlink(missing_ok=True)


@router.post(
    "/exports",
    status_code=202,
    response_description="The export has begun.",
    responses=refusals(_BODY_REFUSALS | {429: "Two exports are running."}),
    openapi_extra=_takes(schemas.Selection),
)
async def create_export(request: Request, library: _Library, archive: _Archive) -> schemas.Export:
    """Export some moments, in the order given, as `cliptell export` does."""
    body = await _read(request, schemas.Selection)

    def selected() -> list[Hit]:
        return [_look_up(archive.segment, id) for id in dict.fromkeys(body.moments)]

    hits = await asyncio.to_thread(selected)
    return library.exports.start(archive, hits, body, library.scratch.path).report()


@router.get("/exports/{id}", response_description="The export.")
async def get_export(library: _Library, id: _ExportId) -> schemas.Export:
    """An export's progress, and in the end its file's name or its error."""
    return library.exports.find(id).report()


@router.get("/exports/{id}/file", **_gives("application/octet-stream", "The file."))
async def get_export_file(library: _Library, id: _ExportId) -> Response:
    """The finished export. A format that is a folder comes as a ZIP file."""
    if (file := library.exports.find(id).file) is None:
        raise HTTPException(404, "that export has no file; it is still running, or it failed")
    return FileResponse(file, filename=file.name, media_type="application/octet-stream")


@router.delete("/exports/{id}", status_code=204, response_description="The export is gone.")
async def delete_export(library: _Library, id: _ExportId) -> None:
    """Stop an export, or delete its file."""
    library.exports.drop(library.exports.find(id))


def _find(library: Library, query: schemas.Query) -> Hits:
    if not library.exists:
        return Hits([], 0)
    # Never the string itself, which `search` might take for a path.
    like = _look_up(library.archive.segment, query.like) if query.like else None
    return library.archive.search(query.q, like=like, **query.model_dump(exclude={"q", "like"}))


def _look_up(find: Callable[[str], _T], id: str) -> _T:
    try:
        return find(id)
    except KeyError:
        raise HTTPException(404, _NO_SUCH_ID) from None


async def _decoded(read: Callable[..., _T], *arguments: object) -> _T:
    try:
        return await asyncio.to_thread(read, *arguments)
    except InputError as error:
        raise HTTPException(422, f"the file cannot be shown: {error.cause}") from None


async def _in_turn(
    request: Request, turns: asyncio.Semaphore, read: Callable[..., _T], *arguments: object
) -> _T:
    async with turns:
        if await request.is_disconnected():  # It has been scrolled past, or searched away.
            raise ClientDisconnect
        return await _decoded(read, *arguments)


async def _read(request: Request, kind: type[_Body]) -> _Body:
    """A JSON body. FastAPI's own reading has no limit of size or time."""
    body = bytearray()
    try:
        async with asyncio.timeout(request.app.state.settings.upload_timeout):
            async for chunk in request.stream():
                body += chunk
                if len(body) > _BODY_BYTES:
                    raise HTTPException(413, "the body is over the limit of 1 MB")
        return kind.model_validate_json(body)
    except TimeoutError:
        raise HTTPException(408, "the body did not arrive in time") from None
    except ValidationError as error:
        problem = error.errors()[0]
        raise HTTPException(422, f"{(*problem['loc'], 'body')[0]!r}: {problem['msg']}") from None


def _json(content: object, status: int = 200) -> Response:
    """With escapes for all but ASCII, since a file's name may be in no valid encoding."""
    return Response(json.dumps(content), status, media_type="application/json")
