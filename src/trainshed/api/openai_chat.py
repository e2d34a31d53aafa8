"""OpenAI's chat API for an inference job, behind the server's login. A request waits without holding a thread."""

import asyncio
import json
import secrets
from collections.abc import AsyncIterator
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, StreamingResponse

from trainshed.api.deferred import DEFERRED
from trainshed.api.requests import Ctx, JsonBody, Who
from trainshed.api.schemas import json_body
from trainshed.services import inference
from trainshed.services.answering import Answering
from trainshed.spec.chat import (
    AssistantMessage,
    ChatChunk,
    ChatCompletion,
    ChatRequest,
    Choice,
    ChunkChoice,
    Delta,
    ServedModels,
)
from trainshed.spec.errors import Conflict, InvalidInput, TrainshedError, Unavailable

router = APIRouter(prefix="/jobs/{job_id}/openai", tags=["inference"], route_class=DEFERRED)

#: The event loop holds its tasks only weakly.
_watchers: set[asyncio.Task[None]] = set()


@router.get("/models", response_model=ServedModels)
def list_served_models(ctx: Ctx, caller: Who, job_id: str) -> Any:
    """`before` and `after`, once the job is ready."""
    try:
        return ServedModels(data=inference.served_models(ctx, caller, job_id))
    except TrainshedError as error:
        return _refusal(error)


@router.post(
    "/chat/completions",
    response_model=ChatCompletion,
    openapi_extra=json_body(ChatRequest),
    responses={200: {"content": {"text/event-stream": {}}}},
)
async def complete_chat(ctx: Ctx, caller: Who, request: Request, job_id: str, body: JsonBody) -> Any:
    """With `stream`, server-sent chunks. The generation stops when the client leaves."""
    try:
        address, asked = await run_in_threadpool(inference.admit_chat, ctx, caller, job_id, body)
        answering = Answering(address)
        _watchers.add(watcher := asyncio.create_task(_close_at_end(request, answering)))
        watcher.add_done_callback(_watchers.discard)
        await answering.begin(asked)
        if watcher.done():  # the client left before there was a connection to close
            answering.close()
        head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(ctx.clock()), "model": asked.model}
        if asked.stream:
            events = _events(answering, head, with_usage=asked.stream_options.include_usage)
            headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
            return StreamingResponse(events, media_type="text/event-stream", headers=headers)
        message = AssistantMessage(content="".join([piece async for piece in answering.pieces()]))
    except TrainshedError as error:
        return _refusal(error)
    choice = Choice(message=message, finish_reason=answering.finish_reason)
    return ChatCompletion.model_validate(head | {"choices": [choice], "usage": answering.usage})


async def _close_at_end(request: Request, answering: Answering) -> None:
    """A disconnect is reported when the client leaves, and also when the response is complete."""
    try:
        while (await request.receive())["type"] != "http.disconnect":
            pass
    finally:
        answering.close()


async def _events(answering: Answering, head: dict[str, Any], *, with_usage: bool) -> AsyncIterator[str]:
    def chunk(*choices: ChunkChoice, **more: object) -> str:
        data = ChatChunk.model_validate(head | {"choices": choices} | more).model_dump(mode="json")
        for choice in data["choices"]:
            choice["delta"] = {key: value for key, value in choice["delta"].items() if value is not None}
        return _event(data)

    yield chunk(ChunkChoice(delta=Delta(role="assistant", content="")))
    try:
        async for piece in answering.pieces():
            yield chunk(ChunkChoice(delta=Delta(content=piece)))
    except TrainshedError as error:
        yield _event(_described(error))
        return
    yield chunk(ChunkChoice(delta=Delta(), finish_reason=answering.finish_reason))
    if with_usage:
        yield chunk(usage=answering.usage)
    yield "data: [DONE]\n\n"


def _event(data: object) -> str:
    # In ASCII, since some clients also split lines at U+2028 and the like.
    return f"data: {json.dumps(data)}\n\n"


def _refusal(error: TrainshedError) -> Response:
    status = 400 if error.http_status == InvalidInput.http_status else error.http_status
    headers = {"Retry-After": "2"} if isinstance(error, Unavailable) else {}
    if isinstance(error, Conflict):  # OpenAI's clients would try a 409 again
        headers["X-Should-Retry"] = "false"
    return JSONResponse(_described(error), status, headers)


def _described(error: TrainshedError) -> dict[str, Any]:
    """The API's usual form, with OpenAI's two further keys."""
    kind = "invalid_request_error" if error.http_status < 500 else "server_error"
    message = error.message.encode(errors="replace").decode()
    return {"error": {"code": error.code, "message": message, "field": error.field, "param": error.field, "type": kind}}
