"""Every failure leaves the API in one form: {"error": {"code", "message", "field"}}."""

import logging

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from trainshed.services.health import FAULTS, passing_fault
from trainshed.spec.errors import InvalidInput, TrainshedError, Unauthorized
from trainshed.spec.parse import describe_errors

logger = logging.getLogger(__name__)


def handle_errors(app: FastAPI) -> None:
    kinds = (TrainshedError, RequestValidationError, HTTPException, ClientDisconnect, *FAULTS)
    for kind in (*kinds, Exception):
        app.add_exception_handler(kind, _respond)


async def _respond(request: Request, exception: Exception) -> JSONResponse:
    error = _as_trainshed_error(request, exception)
    status, headers = error.http_status, None
    if isinstance(exception, HTTPException):
        status, headers = exception.status_code, exception.headers
    elif isinstance(error, Unauthorized):
        headers = {"WWW-Authenticate": "Bearer"}
    message = error.message.encode(errors="replace").decode()
    return JSONResponse({"error": {"code": error.code, "message": message, "field": error.field}}, status, headers)


def _as_trainshed_error(request: Request, exception: Exception) -> TrainshedError:
    match exception:
        case TrainshedError():
            return exception
        case RequestValidationError():
            # The first part of a location is "query", "path" or "header".
            return describe_errors([error | {"loc": error["loc"][1:2]} for error in exception.errors()[:1]])
        case HTTPException():
            message = f"{exception.detail}: {request.method} {request.url.path}. See /api/v1/openapi.json."
            return InvalidInput(message, code=str(exception.detail).lower().replace(" ", "_"))
        case ClientDisconnect():
            return InvalidInput("The request was cut off.")
    if isinstance(exception, FAULTS):
        logger.error("A request failed", exc_info=exception)
        if (fault := passing_fault(exception)) is not None:
            return fault
    return TrainshedError("The server failed unexpectedly. Its log has the details.", code="internal_error")
