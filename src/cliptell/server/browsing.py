"""The API of an archive. The routes' docstrings are their descriptions in the OpenAPI document."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi import Path as InPath
from fastapi.responses import FileResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from cliptell.archive.archive import Archive
from cliptell.archive.export.formats import FORMATS
from cliptell.archive.hits import Hit, Hits
from cliptell.errors import InputError
from cliptell.server import routes, schemas
from cliptell.server.exports import Export
from cliptell.server.jobs import Job
from cliptell.server.library import ADDED, Library
from cliptell.server.media import Probe
from cliptell.server.routes import refusals
from cliptell.server.uploads import Scratch
from cliptell.storage.writers import encodable
from cliptell.tracks import TRACKS
from cliptell.video.discover import IMAGE_SUFFIXES, VIDEO_SUFFIXES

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

_REFUSALS = {
    404: "There is no such id, or its file is gone.",
    422: "A parameter is wrong, or the file cannot be read.",
    503: "The results file cannot be read or written.",
}
_BODY_REFUSALS = {400: "The body is not text.", 408: "It stalled.", 413: "It is over 1 MB."}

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


def _file(archive: _Archive, id: _VideoId) -> Path:
    if path := _look_up(archive.media, id):
        return path
    raise HTTPException(404, _MISSING)


async def _export(
    request: Request, id: Annotated[str, InPath(description="From `POST /v1/exports`.")]
) -> Export:
    return request.app.state.exports.find(id)


async def _set_cookie(request: Request, response: Response) -> None:
    if request.app.state.settings.api_key:
        # With no path, it covers this route's folder, wherever a proxy has put that.
        name, value = request.app.state.cookie
        response.set_cookie(name, value, path=None, httponly=True, samesite="strict")


_Export = Annotated[Export, Depends(_export)]
_File = Annotated[Path, Depends(_file)]
_Seconds = Annotated[float, Query(ge=0, le=1e9, description="Seconds into the video.")]


def _gives(media_type: str, description: str) -> dict[str, Any]:
    responses = {200: {"description": description, "content": {media_type: {}}}}
    return {"response_class": Response, "responses": responses}


@router.post(
    "/session", response_description="The key is right.", dependencies=[Depends(_set_cookie)]
)
async def start_session(request: Request, library: _Library) -> schemas.Session:
    """Check the key, and set a cookie that lets a browser load media, thumbnails and exports."""
    settings = request.app.state.settings
    archive = schemas.Archive(
        id=library.id,
        name=encodable((library.folder or library.results).name),
        path=encodable(str(library.results)),
        added=encodable(str(library.results.parent / ADDED)),
        watched=bool(library.folder),
        # Any other address needs a key, and a proxy an allowed host.
        personal=library.is_default and not (settings.api_key or settings.allowed_hosts),
    )
    return schemas.Session(
        archive=archive,
        tracks={name: track.label for name, track in TRACKS.items()},
        formats={name: format.label for name, format in FORMATS.items()},
        options={name: format.options for name, format in FORMATS.items()},
        suffixes=sorted(VIDEO_SUFFIXES | IMAGE_SUFFIXES),
    )


@router.get("/search", response_model=list[Hit], response_description="Best first.")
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
    response_model=Hit,
    response_description="The moment as saved. A new `start` gives it a new `id`.",
    responses=refusals(_BODY_REFUSALS | {409: "A value is no longer what `was` says."}),
)
def correct(archive: _Archive, id: _MomentId, body: schemas.Correction) -> Response:
    """Save a correction to the results file. The same caption again marks it as reviewed."""
    if body.caption is None and body.start is None and body.end is None:
        raise HTTPException(422, "a correction needs a 'caption', a 'start' or an 'end'")
    save = partial(archive.correct, **body.model_dump(exclude_none=True))
    return _json(_look_up(save, id).to_json())


@router.post("/moments/{id}/restore", response_model=Hit, response_description="As saved.")
def restore(archive: _Archive, id: _MomentId) -> Response:
    """Give a hidden moment the caption that it had before it was emptied."""
    return _json(_look_up(archive.restore, id).to_json())


@router.get("/status", response_description="The status.", dependencies=[Depends(_set_cookie)])
async def get_status(request: Request, library: _Library) -> schemas.Status:
    """Whether the archive has changed, and what is being added. It renews the cookie."""
    state = request.app.state
    # The work first, so that whatever it says is done is in the revision.
    jobs = [job.report() for job in state.jobs.values() if job.store and not job.ended]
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
    upload, form = await routes.receive(request, schemas.AddForm, library.refuse_a_copy)
    job = Job(upload, form.timeline, store=partial(library.keep, upload, form))
    return routes.start_job(request, response, job)


@router.post(
    "/imports",
    status_code=201,
    response_model=Hit,
    response_description="The video's first moment.",
    responses=refusals(_BODY_REFUSALS),
)
def import_video(library: _Library, body: schemas.Import) -> Response:
    """Add captions whose video is yet to come. It is missing until `POST /v1/videos` brings it."""
    return _json(library.expect(body).to_json(), 201)


@router.delete("/videos/{id}", status_code=204, response_description="The video is gone.")
def remove_video(request: Request, library: _Library, archive: _Archive, id: _VideoId) -> None:
    """Take a video out of the archive. Its file is deleted only if the service stored it."""
    if path := _look_up(archive.media, id):
        request.app.state.media.forget(path)
    _look_up(library.remove, id)


@router.get("/videos/{id}", response_model=schemas.Video, response_description="The video.")
def get_video(request: Request, library: _Library, archive: _Archive, id: _VideoId) -> Response:
    """A video's moments and tracks, and how to play it."""
    result, path = _look_up(archive.video, id).result, _look_up(archive.media, id)
    media = request.app.state.media
    try:  # Its captions can be read and corrected whatever has become of its file.
        probe, problem = (media.probe(path), None) if path else (Probe(None), _MISSING)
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
async def get_media(request: Request, path: _File) -> Response:
    """The original file, whole or by `Range`."""
    # A results file can name anything, so only what opens as a video or an image is sent.
    await _decoded(request.app.state.media.probe, path)
    kind = _VIDEO_TYPES.get(path.suffix.lower(), "application/octet-stream")
    return FileResponse(path, media_type=kind)


@router.get("/videos/{id}/thumbnail", **_gives("image/jpeg", "The frame."))
async def get_thumbnail(
    request: Request,
    path: _File,
    at: _Seconds = 0,
    large: Annotated[bool, Query(description="Up to 1,280 pixels, in place of 480.")] = False,
) -> Response:
    """The frame that is on display at a time."""
    state, frame = request.app.state, (path, at, _LARGE_SIDE if large else _THUMBNAIL_SIDE)
    picture = await _decoded(state.media.cached_thumbnail, *frame)
    if picture is None:
        picture = await _in_turn(request, state.thumbnail_turns, state.media.thumbnail, *frame)
    return Response(picture, 200, {"Cache-Control": "private, max-age=600"}, "image/jpeg")


@router.get("/videos/{id}/preview", **_gives("video/mp4", "The piece."))
async def get_preview(request: Request, path: _File, start: _Seconds, end: _Seconds) -> Response:
    """Up to 30 seconds, converted to a small H.264 MP4 that any browser plays."""
    if not start < end <= start + _LONGEST_PREVIEW:
        raise HTTPException(422, f"'end' must come within {_LONGEST_PREVIEW} s after 'start'")
    state, scratch = request.app.state, Scratch()
    try:
        piece = path, (start, end), scratch.folder / "preview.mp4"
        movie = await _in_turn(request, state.playback_turns, state.media.preview, *piece)
        return Response(movie, media_type="video/mp4")
    finally:
        scratch.remove()


@router.post(
    "/exports",
    status_code=202,
    response_description="The export has begun.",
    responses=refusals(_BODY_REFUSALS | {429: "Two exports are running."}),
)
async def create_export(
    request: Request, archive: _Archive, body: schemas.Selection
) -> schemas.Export:
    """Export some moments, in the order given, as `cliptell export` does."""
    hits = (_look_up(archive.segment, id) for id in dict.fromkeys(body.moments))
    found: list[Hit] = await asyncio.to_thread(list, hits)
    return request.app.state.exports.start(archive, found, body).report()


@router.get("/exports/{id}", response_description="The export.")
async def get_export(export: _Export) -> schemas.Export:
    """An export's progress, and in the end its file's name or its error."""
    return export.report()


@router.get("/exports/{id}/file", **_gives("application/octet-stream", "The file."))
async def get_export_file(export: _Export) -> Response:
    """The finished export. A format that is a folder comes as a ZIP file."""
    if (file := export.file) is None:
        raise HTTPException(404, "that export has no file; it is still running, or it failed")
    return FileResponse(file, filename=file.name, media_type="application/octet-stream")


@router.delete("/exports/{id}", status_code=204, response_description="The export is gone.")
async def delete_export(request: Request, export: _Export) -> None:
    """Stop an export, or delete its file."""
    request.app.state.exports.drop(export)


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


def _json(content: object, status: int = 200) -> Response:
    """With escapes for all but ASCII, since a file's name may be in no valid encoding."""
    return Response(json.dumps(content), status, media_type="application/json")
