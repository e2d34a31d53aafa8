"""Where a notification's link leads: a job's state and its cause, as plain text."""

import base64
from contextlib import suppress

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse

from trainshed.api.requests import Ctx
from trainshed.services.accounts import authenticate
from trainshed.services.explanations import explain_job
from trainshed.services.jobs import get_job
from trainshed.spec.errors import Unauthorized

router = APIRouter(include_in_schema=False)

_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
_HOW_TO_SEE = """Sign in with any user name, and a token as the password: `trainshed token create NAME` makes one.
Or run `trainshed job explain JOB`, with the job's id from this page's address.
"""


@router.get("/jobs/{job_id}")
def show_job(request: Request, ctx: Ctx, job_id: str) -> PlainTextResponse:
    try:
        caller = authenticate(ctx, _token(request), same_machine=False)
    except Unauthorized:
        # A browser then asks for the token by itself. No other route takes it in this form.
        return PlainTextResponse(_HOW_TO_SEE, 401, _HEADERS | {"WWW-Authenticate": 'Basic realm="Trainshed token"'})
    job, why = get_job(ctx, caller, job_id), explain_job(ctx, caller, job_id)
    parts = [[f"Job {job.name} ({job.id}): {job.status}"], [why.summary], why.evidence, why.advice]
    text = "\n\n".join("\n".join(lines) for lines in [*parts, [f"trainshed job logs {job.id}\n"]] if lines)
    return PlainTextResponse(text.encode(errors="replace"), headers=_HEADERS)


def _token(request: Request) -> str | None:
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(value).decode().partition(":")[2]
    return value.strip() if scheme.lower() == "bearer" else None
