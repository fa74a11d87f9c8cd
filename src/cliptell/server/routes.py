"""The API for uploads. The routes' docstrings are their descriptions in the OpenAPI document."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, Header, Path, Query, Request, Response
from fastapi.responses import JSONResponse
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from cliptell.archive.outputs import Renderer
from cliptell.server import schemas
from cliptell.server.jobs import Job, Jobs
from cliptell.server.uploads import FormReader, Upload

_Form = TypeVar("_Form", bound=BaseModel)
_Responses = dict[int | str, dict[str, Any]]

router = APIRouter(prefix="/v1")


def refusals(reasons: dict[int, str]) -> _Responses:
    reasons = reasons | {
        401: "The API key is missing or wrong.",
        403: "The Host or Origin header is foreign.",
    }
    return {s: {"model": schemas.Error, "description": reasons[s]} for s in sorted(reasons)}


UPLOAD_REFUSALS = {
    400: "The form is malformed or cut short.",
    408: "The upload stalled.",
    413: "The upload is over the limit, which `/health` states.",
    415: "The body is not a multipart form.",
    422: "A field is missing, unknown or wrong.",
    429: "The queue is full. `Retry-After` says when to try again.",
    503: "The service is stopping.",
    507: "The service's disk is full.",
}
_JOB_REFUSALS = {404: "There is no such job.", 422: "A parameter is wrong."}
_MODEL_FAILURE = {502: "The model's endpoint failed."}
_CAPTIONS: _Responses = {
    200: {
        "model": schemas.Result,
        "description": "The captions, in the format asked for.",
        "content": {kind: {} for kind in schemas.MEDIA_TYPES.values()},
    }
}


def form_body(form: type[BaseModel]) -> dict[str, Any]:
    """Describes a form by hand, since FastAPI must not be the one to read it."""
    schema = form.model_json_schema()
    file = {"type": "string", "format": "binary", "description": "A video or an image."}
    schema |= {"properties": {"file": file} | schema["properties"], "required": ["file"]}
    content = {"multipart/form-data": {"schema": schema}}
    return {"requestBody": {"required": True, "content": content}}


def _jobs(request: Request) -> Jobs:
    return request.app.state.jobs


async def _find_job(
    request: Request, id: Annotated[str, Path(description="From `POST /v1/jobs`.")]
) -> Job:
    return _jobs(request).find(id)


_FoundJob = Annotated[Job, Depends(_find_job)]


@router.post(
    "/captions",
    openapi_extra=form_body(schemas.CaptionForm),
    responses=_CAPTIONS
    | refusals(
        UPLOAD_REFUSALS | _MODEL_FAILURE | {422: "The file is not a video, or a field is wrong."}
    ),
)
async def caption(request: Request) -> Response:
    """Caption one video and wait for the answer. Hanging up cancels it."""
    upload, form = await receive(request, schemas.CaptionForm)
    _jobs(request).submit(job := Job(upload, form.timeline))
    waits = [asyncio.create_task(job.wait()), asyncio.create_task(_hang_up(request))]
    try:
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        if not job.ended:
            raise ClientDisconnect
    finally:
        _jobs(request).drop(job)
        for wait in waits:
            wait.cancel()
    return _captions(job, form.format)


@router.post(
    "/jobs",
    status_code=202,
    response_description="The job is queued. `Location` is its address.",
    openapi_extra=form_body(schemas.JobForm),
    responses=refusals(UPLOAD_REFUSALS),
)
async def create_job(request: Request, response: Response) -> schemas.Job:
    """Start on a long video without waiting. The job runs until it ends or is deleted."""
    upload, form = await receive(request, schemas.JobForm)
    job = Job(upload, form.timeline, form.explain, form.explain or form.thumbnails)
    return start_job(request, response, job)


@router.get("/jobs/{id}", response_description="The job.", responses=refusals(_JOB_REFUSALS))
async def get_job(job: _FoundJob) -> schemas.Job:
    """A job's state and progress, and in the end its result or error."""
    job.collected = job.ended
    return job.report()


@router.delete(
    "/jobs/{id}",
    status_code=204,
    response_description="The job and its upload are gone.",
    responses=refusals(_JOB_REFUSALS),
)
async def delete_job(request: Request, job: _FoundJob) -> None:
    """Cancel a job, or forget one that has ended."""
    _jobs(request).drop(job)


@router.get(
    "/jobs/{id}/events",
    response_class=EventSourceResponse,
    response_description="Server-sent events.",
    responses=refusals(_JOB_REFUSALS),
)
async def follow_job(
    job: _FoundJob,
    last_event_id: Annotated[int, Header(ge=0, description="The last cue received.")] = 0,
) -> AsyncIterator[ServerSentEvent]:
    """Stream a job from its first cue. A `cue` event holds a `Cue`; a `progress` event, and the
    final `end`, hold the `Job`."""
    sent = last_event_id
    while not job.ended or sent < len(job.cues):
        changed = job.changed
        while sent < len(job.cues):
            sent += 1
            yield ServerSentEvent(event="cue", id=str(sent), raw_data=job.cues[sent - 1])
        if not job.ended:
            yield ServerSentEvent(event="progress", data=job.report())
            await changed.wait()
    job.collected = True
    yield ServerSentEvent(event="end", data=job.report())


@router.get(
    "/jobs/{id}/captions",
    responses=_CAPTIONS
    | refusals(
        _JOB_REFUSALS
        | _MODEL_FAILURE
        | {409: "The job has not ended.", 422: "The file is not a video, or the format unknown."}
    ),
)
async def get_job_captions(
    job: _FoundJob,
    format: Annotated[schemas.Format, Query(description="As in `POST /v1/captions`.")] = "json",
) -> Response:
    """What `POST /v1/captions` would have answered, once the job has ended."""
    if not job.ended:
        raise HTTPException(409, f"the job is still {job.state}")
    job.collected = True
    return _captions(job, format)


def start_job(request: Request, response: Response, job: Job) -> schemas.Job:
    _jobs(request)[job.id] = job
    _jobs(request).submit(job)
    response.headers["Location"] = f"/v1/jobs/{job.id}"
    return job.report()


async def receive(
    request: Request, kind: type[_Form], check: Callable[[Upload, _Form], None] | None = None
) -> tuple[Upload, _Form]:
    """Read a form, whose fields may also be in the query. Submit the upload before any await.

    `check` runs in a thread, and may refuse the uploaded file by raising.
    """
    reader = FormReader(request, request.app.state.settings)
    with _jobs(request).place():
        try:
            fields = {k: v for k, v in request.query_params.items() if k in kind.model_fields}
            form = _validated(kind, fields | await reader.read())
            if check and reader.upload:
                await asyncio.to_thread(check, reader.upload, form)
        except BaseException:
            if reader.upload:
                reader.upload.remove()
            raise
    assert reader.upload
    return reader.upload, form


def _validated(kind: type[_Form], fields: dict[str, str]) -> _Form:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        name, reason = problem["loc"][0], problem["msg"]
        if problem["type"] == "extra_forbidden":
            reason = f"unknown field; the fields are file, {', '.join(kind.model_fields)}"
        raise HTTPException(422, f"{name!r}: {reason}") from None


async def _hang_up(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


def _captions(job: Job, format: schemas.Format) -> Response:
    if job.result is None:
        raise HTTPException(*(job.failure or (503, "the service is stopping")))
    if format == "json":
        return JSONResponse(job.result.to_row())
    render = Renderer(format)
    return Response(render.header + render(job.result), media_type=schemas.MEDIA_TYPES[format])
