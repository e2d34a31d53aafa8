"""A job's logs."""

import time
from collections.abc import AsyncIterator, Iterator
from typing import Annotated

from fastapi import APIRouter, Header, Query
from fastapi.concurrency import iterate_in_threadpool
from fastapi.responses import StreamingResponse

from trainshed.api.deferred import DEFERRED
from trainshed.api.requests import Ctx, PageSize, Who
from trainshed.api.schemas import BINARY
from trainshed.api.waiting import watching
from trainshed.services import logs
from trainshed.services.context import Context
from trainshed.services.following import Follower, Selection
from trainshed.spec.logs import STREAM_EVENTS, LogFile, LogPreview
from trainshed.spec.replies import Page

router = APIRouter(prefix="/jobs/{job_id}/logs", tags=["logs"], route_class=DEFERRED)

_EVENT_NAMES = {kind: name for name, kind in STREAM_EVENTS.items()}
_BUSY_POLL_SECONDS = 0.05
_QUIET_POLL_SECONDS = 0.4
_HEARTBEAT_SECONDS = 15.0


@router.get("")
def list_logs(ctx: Ctx, caller: Who, job_id: str) -> Page[LogFile]:
    """A runner.log and a model.log for each replica of each attempt."""
    return logs.list_logs(ctx, caller, job_id)


@router.get("/preview")
def preview_log(
    ctx: Ctx,
    caller: Who,
    job_id: str,
    file: str = "model.log",
    lines: PageSize = 50,
    start: Annotated[int | None, Query(ge=1, le=2**53, description="The page begins with this line.")] = None,
    before: Annotated[int | None, Query(ge=1, le=2**53, description="The page ends just before this line.")] = None,
) -> LogPreview:
    """A page of one log, named in full or by the end of its name. Without `start` or `before`, the last page."""
    return logs.preview_log(ctx, caller, job_id, file, lines, start, before)


@router.get("/search")
def search_log(
    ctx: Ctx,
    caller: Who,
    job_id: str,
    text: Annotated[str, Query(max_length=500)] = "",
    file: str = "model.log",
    lines: PageSize = 50,
    start: Annotated[int, Query(ge=1, le=2**53)] = 1,
) -> LogPreview:
    """The lines that hold the text, in either case. It reads 64 MiB at most: carry on from `next_line`."""
    return logs.search_log(ctx, caller, job_id, file, text, start, lines)


@router.get(
    "/raw", response_class=StreamingResponse, responses={200: {"content": {"application/octet-stream": BINARY}}}
)
def get_raw_log(ctx: Ctx, caller: Who, job_id: str, file: str = "model.log") -> StreamingResponse:
    """One log, byte for byte."""
    return StreamingResponse(logs.raw_log(ctx, caller, job_id, file), media_type="application/octet-stream")


@router.get("/archive", response_class=StreamingResponse, responses={200: {"content": {"application/gzip": BINARY}}})
def get_log_archive(ctx: Ctx, caller: Who, job_id: str) -> StreamingResponse:
    """All logs as one .tar.gz."""
    chunks = logs.log_archive(ctx, caller, job_id)
    disposition = {"Content-Disposition": f'attachment; filename="{job_id}-logs.tar.gz"'}
    return StreamingResponse(chunks, media_type="application/gzip", headers=disposition)


@router.get("/stream", response_class=StreamingResponse, responses={200: {"content": {"text/event-stream": {}}}})
def stream_logs(
    ctx: Ctx,
    caller: Who,
    job_id: str,
    follow: bool = False,
    attempt: Annotated[int | None, Query(ge=1)] = None,
    replica: str | None = None,
    tail: Annotated[int | None, Query(ge=0, le=10**9)] = None,
    cursor: Annotated[str | None, Header(alias="Last-Event-ID")] = None,
) -> StreamingResponse:
    """Server-sent events: `output` and `event` as they happened, then `end` with the job.

    With `follow`, `end` comes when the job has ended. A stream that breaks off is taken up again by `Last-Event-ID`.
    """
    follower = Follower(ctx, caller, job_id, Selection(attempt, replica, tail), cursor)
    headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return StreamingResponse(_stream(ctx, job_id, follower, follow), media_type="text/event-stream", headers=headers)


async def _stream(ctx: Context, job_id: str, follower: Follower, follow: bool) -> AsyncIterator[str]:
    poll_seconds, last_sent = _BUSY_POLL_SECONDS, time.monotonic()
    with watching(ctx, job_id) as sleep:
        while not ctx.changes.closed:
            poll_seconds = min(poll_seconds * 1.5, _QUIET_POLL_SECONDS)
            async for name, frame in iterate_in_threadpool(_frames(follower, last=not follow)):
                yield frame
                if name == "end":
                    return
                poll_seconds, last_sent = _BUSY_POLL_SECONDS, time.monotonic()
            if time.monotonic() > last_sent + _HEARTBEAT_SECONDS:
                last_sent = time.monotonic()
                yield ":\n\n"
            await sleep(poll_seconds)


def _frames(follower: Follower, *, last: bool) -> Iterator[tuple[str, str]]:
    for item in follower.poll(last=last):
        name = _EVENT_NAMES[type(item)]
        yield name, f"event: {name}\nid: {follower.cursor}\ndata: {item.model_dump_json()}\n\n"
