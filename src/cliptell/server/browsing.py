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

from cliptell.archive.hits import Hit, Hits
from cliptell.errors import InputError
from cliptell.server import routes, schemas
from cliptell.server.captioning import Order
from cliptell.server.library import Library
from cliptell.server.routes import refusals
from cliptell.storage.writers import encodable

_BODY_BYTES = 1_000_000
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
    404: "There is no such id, its file is gone, or the service has no archive.",
    422: "A parameter is wrong, or the file cannot be read.",
    503: "The results file cannot be read or written.",
}
_BODY_REFUSALS = {408: "The body stalled.", 413: "The body is over 1 MB."}

router = APIRouter(prefix="/v1", responses=refusals(_REFUSALS))


async def _library(request: Request) -> Library:
    if request.app.state.library is None:
        raise HTTPException(404, "this service has no archive; run cliptell serve RESULTS")
    return request.app.state.library


_Library = Annotated[Library, Depends(_library)]
_MomentId = Annotated[str, InPath(description="A hit's `id`.")]
_VideoId = Annotated[str, InPath(description="A hit's `video`.")]
_ExportId = Annotated[str, InPath(description="From `POST /v1/exports`.")]
_Seconds = Annotated[float, Query(ge=0, le=1e9, description="Seconds into the video.")]


def _gives(media_type: str, description: str) -> dict[str, Any]:
    responses = {200: {"description": description, "content": {media_type: {}}}}
    return {"response_class": Response, "responses": responses}


def _takes(body: type[BaseModel]) -> dict[str, Any]:
    content = {"application/json": {"schema": body.model_json_schema()}}
    return {"requestBody": {"required": True, "content": content}}


@router.get("/search", response_model=list[schemas.Hit], response_description="Best first.")
def search(library: _Library, query: Annotated[schemas.Query, Query()]) -> Response:
    """The hits that `cliptell search --json` prints. Without `q`, every moment in order."""
    return _json([hit.to_json() for hit in _find(library, query)])


@router.get("/moments", response_model=schemas.Moments, response_description="One page.")
def list_moments(library: _Library, query: Annotated[schemas.Query, Query()]) -> Response:
    """The same hits, with how many there are in all."""
    hits = _find(library, query)
    return _json({"total": hits.total, "moments": [hit.to_json() for hit in hits]})


@router.put(
    "/moments/{id}",
    response_model=schemas.Hit,
    response_description="The moment as saved. A new `start` gives it a new `id`.",
    responses=refusals(_BODY_REFUSALS),
    openapi_extra=_takes(schemas.Correction),
)
async def correct(request: Request, library: _Library, id: _MomentId) -> Response:
    """Save a correction to the results file. The same caption again marks it as reviewed."""
    body = await _read(request, schemas.Correction)
    save = partial(library.archive.correct, caption=body.caption, start=body.start, end=body.end)
    return _json((await asyncio.to_thread(_look_up, save, id)).to_json())


@router.get("/folders", response_model=list[str], response_description="Sorted by name.")
def list_folders(library: _Library) -> Response:
    """The values of `folder` that narrow a search: at most 2,000, the largest."""
    sizes, everything = library.archive.folders(), len(library.archive)
    narrower = [folder for folder, size in sizes.items() if size < everything]
    return _json(sorted(sorted(narrower, key=lambda name: -sizes[name])[:_MOST_FOLDERS]))


@router.post(
    "/videos",
    status_code=202,
    response_description="The job is queued. `Location` is its address.",
    openapi_extra=routes.form_body(schemas.AddForm),
    responses=refusals(routes.UPLOAD_REFUSALS | {409: "The archive has this video already."}),
)
async def add_video(request: Request, response: Response, library: _Library) -> schemas.Job:
    """Caption a video shot by shot, store it beside the results file, and add its row."""

    def refuse_a_copy(path: Path) -> None:
        if known := library.archive.known(path):
            name = encodable(known[0].file)
            raise HTTPException(409, f"the archive has this video already, as {name}")

    upload, form = await routes.receive(request, schemas.AddForm, refuse_a_copy)
    order = Order(upload, timeline=True, keep=partial(library.keep, upload, form.folder))
    return routes.start_job(request, response, order)


@router.get("/videos/{id}", response_model=schemas.Video, response_description="The video.")
async def get_video(library: _Library, id: _VideoId) -> Response:
    """A video's moments and speech, and how to play it."""
    result = (await asyncio.to_thread(_look_up, library.archive.video, id)).result
    hits = await asyncio.to_thread(_look_up, library.archive.segments, id)
    try:
        probe = await _decoded(library.media.probe, await _file(library, id))
        playback = asdict(probe) | {"problem": None}
    except HTTPException as refusal:  # Its captions can still be read and corrected.
        playback = {"playback": None, "picture_start": 0, "problem": refusal.detail}
    row = result.to_row()
    facts = {name: row[name] for name in ("file", "duration", "warnings")}
    contents = {"moments": [hit.to_json() for hit in hits], "speech": row.get("speech", [])}
    return _json({"id": id} | facts | contents | playback)


@router.get("/videos/{id}/media", **_gives("application/octet-stream", "The file."))
async def get_media(library: _Library, id: _VideoId) -> Response:
    """The original file, whole or by `Range`."""
    path = await _file(library, id)
    # A results file can name anything, so only what opens as a video or an image is sent.
    await _decoded(library.media.probe, path)
    kind = _VIDEO_TYPES.get(path.suffix.lower(), "application/octet-stream")
    return FileResponse(path, media_type=kind)


@router.get("/videos/{id}/thumbnail", **_gives("image/jpeg", "The frame."))
async def get_thumbnail(
    request: Request,
    library: _Library,
    id: _VideoId,
    at: _Seconds = 0,
    large: Annotated[bool, Query(description="Up to 1,280 pixels, in place of 480.")] = False,
) -> Response:
    """The frame that is on display at a time."""
    frame = await _file(library, id), at, _LARGE_SIDE if large else _THUMBNAIL_SIDE
    picture = await _decoded(library.media.cached_thumbnail, *frame)
    if picture is None:
        picture = await _in_turn(request, library.thumbnail_turns, library.media.thumbnail, *frame)
    return Response(picture, 200, {"Cache-Control": "private, max-age=600"}, "image/jpeg")


@router.get("/videos/{id}/preview", **_gives("video/mp4", "The piece."))
async def get_preview(
    request: Request, library: _Library, id: _VideoId, start: _Seconds, end: _Seconds
) -> Response:
    """Up to 30 seconds, converted to a small H.264 MP4 that any browser plays."""
    if not start < end <= start + _LONGEST_PREVIEW:
        raise HTTPException(422, f"'end' must come within {_LONGEST_PREVIEW} s after 'start'")
    path, out = await _file(library, id), library.scratch.path / f"{secrets.token_hex(8)}.mp4"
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
async def create_export(request: Request, library: _Library) -> schemas.Export:
    """Export some moments, in the order given, as `cliptell export` does."""
    body = await _read(request, schemas.Selection)

    def selected() -> list[Hit]:
        return [_look_up(library.archive.segment, id) for id in dict.fromkeys(body.moments)]

    return library.exports.start(await asyncio.to_thread(selected), body.format).report()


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
    options = query.model_dump(exclude={"q", "order"})
    return library.archive.search(query.q, doubtful_first=query.order == "doubtful", **options)


def _look_up(find: Callable[[str], _T], id: str) -> _T:
    try:
        return find(id)
    except KeyError:
        raise HTTPException(404, "the archive has no such id; it may have changed") from None


async def _file(library: Library, id: str) -> Path:
    path = await asyncio.to_thread(_look_up, library.archive.media, id)
    if path is None:
        raise HTTPException(404, "the file has been moved, deleted or replaced")
    return path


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


def _json(content: object) -> Response:
    """With escapes for all but ASCII, since a file's name may be in no valid encoding."""
    return Response(json.dumps(content), media_type="application/json")
