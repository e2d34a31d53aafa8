"""The one route that takes no token."""

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse

from trainshed.api.addresses import caller_address
from trainshed.api.requests import Ctx, JsonBody
from trainshed.api.schemas import json_body
from trainshed.services import login
from trainshed.spec.confidential import parse_confidential
from trainshed.spec.errors import RateLimited
from trainshed.spec.replies import ErrorDetail, ErrorReply
from trainshed.spec.token import Credentials, NewToken

router = APIRouter(tags=["account"])


@router.post("/login", openapi_extra=json_body(Credentials))
def log_in(ctx: Ctx, request: Request, body: JsonBody) -> NewToken:
    """Gives a token that lasts 30 days at most. After too many failures it answers 429, with Retry-After."""
    return login.log_in(ctx, parse_confidential(Credentials, body), caller_address(ctx, request))


async def ask_to_wait(request: Request, error: RateLimited) -> JSONResponse:
    reply = ErrorReply(error=ErrorDetail(code=error.code, message=error.message))
    return JSONResponse(reply.model_dump(), error.http_status, {"Retry-After": str(error.retry_after_seconds)})
