"""A job's logs."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from typing import Annotated

from fastapi import APIRouter, Header, Query
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from trainshed.api.deferred import DEFERRED
from trainshed.api.requests import Ctx, PageSize, Who
from trainshed.api.schemas import BINARY
from trainshed.api.waiting import watching
from trainshed.services import logs
from trainshed.services.context import Context
from trainshed.services.following import Follower, Selection
from trainshed.spec.logs import STREAM_EVENTS, LogFile, LogPreview, Output
from trainshed.spec.replies import Event, Job, Page

router = APIRouter(prefix="/jobs/{job_id}/logs", tags=["logs"], route_class=DEFERRED)

_EVENT_NAMES = {kind: name for name, kind in STREAM_EVENTS.items()}
_HEARTBEAT_SECONDS = 15.0
#: Each sending costs the server, so lines are left to gather after it. A new stream takes some seconds to slow down.
_GATHER_SECONDS, _SLOWING_SECONDS = 0.4, 5.0
_BATCH_BYTES = 2**16
#: Behind a job that floods its log, a follower rests so many times as long as it works, for the sake of others.
_REST_RATIO = 15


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


async def _stream(ctx: Context, job_id: str, follower: Follower, follow: bool) -> AsyncIterator[bytes]:
    """The database is read when the job has changed, and with each heartbeat. In between, only the logs are."""
    began = time.monotonic()
    next_beat, has_changed = began + _HEARTBEAT_SECONDS, True
    with watching(ctx, job_id) as sleeper:
        while not ctx.changes.closed:
            items, has_more = follower.poll(last=not follow) if has_changed else follower.poll_files(), True
            while has_more:
                if ctx.changes.closed:
                    return
                frames, has_more, cpu_seconds = await run_in_threadpool(_next_frames, follower, items)
                if frames:
                    yield frames
                if has_more and not follower.is_closing:
                    await asyncio.sleep(cpu_seconds * _REST_RATIO)
            if follower.is_closing:
                return
            has_changed = await sleeper.sleep(_GATHER_SECONDS * min((time.monotonic() - began) / _SLOWING_SECONDS, 1))
            if not has_changed:
                with ctx.log_watch.waiting(follower.has_unread_output, sleeper.wake):
                    has_changed = await sleeper.sleep(next_beat - time.monotonic())
            if time.monotonic() >= next_beat:
                next_beat, has_changed = time.monotonic() + _HEARTBEAT_SECONDS, True
                yield b":\n\n"


def _next_frames(follower: Follower, items: Iterator[Output | Event | Job]) -> tuple[bytes, bool, float]:
    """With whether more may follow, and the processor time that they took."""
    frames, began = bytearray(), time.thread_time()
    for item in items:
        frames += f"event: {_EVENT_NAMES[type(item)]}\nid: {follower.cursor}\ndata: ".encode()
        frames += item.model_dump_json().encode() + b"\n\n"
        if len(frames) >= _BATCH_BYTES:
            break
    return bytes(frames), len(frames) >= _BATCH_BYTES, time.thread_time() - began
