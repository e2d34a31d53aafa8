"""What a job has written."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from trainshed.api.deferred import DEFERRED
from trainshed.api.requests import Ctx, Who
from trainshed.api.schemas import BINARY
from trainshed.services import outputs, uploads
from trainshed.spec.outputs import OutputFiles
from trainshed.spec.replies import Job

router = APIRouter(prefix="/jobs/{job_id}", tags=["outputs"], route_class=DEFERRED)

Part = Annotated[str, Query(description="Only this file or folder, such as outputs/train_url.")]


@router.get("/outputs")
def list_outputs(ctx: Ctx, caller: Who, job_id: str, path: Part = "") -> OutputFiles:
    """Its output folder, its named outputs, and the files that it made or changed in its working copy."""
    return outputs.list_outputs(ctx, caller, job_id, path)


@router.get(
    "/outputs/archive", response_class=StreamingResponse, responses={200: {"content": {"application/x-tar": BINARY}}}
)
def get_output_archive(ctx: Ctx, caller: Who, job_id: str, path: Part = "") -> StreamingResponse:
    """The same files as one .tar, which holds no links."""
    chunks = outputs.output_archive(ctx, caller, job_id, path)
    disposition = {"Content-Disposition": f'attachment; filename="{job_id}-outputs.tar"'}
    return StreamingResponse(chunks, media_type="application/x-tar", headers=disposition)


@router.post("/retry-upload")
def retry_upload(ctx: Ctx, caller: Who, job_id: str) -> Job:
    """Sends again what a failed upload left. The job's `upload_status` is `uploading` until the result is known."""
    return uploads.retry_upload(ctx, caller, job_id)
