"""An evaluation's report, and confusion matrices."""

from typing import Annotated

from fastapi import APIRouter, Path, Response
from fastapi.responses import StreamingResponse

from trainshed.api.deferred import DEFERRED
from trainshed.api.requests import Ctx, PageSize, Who
from trainshed.api.schemas import BINARY
from trainshed.reports.page import CONTENT_POLICY
from trainshed.services import reports
from trainshed.spec.confusion import ConfusionMatrix, ConfusionSummary
from trainshed.spec.replies import Page
from trainshed.spec.report import Report, ReportFile, Sample

router = APIRouter(prefix="/jobs/{job_id}", tags=["reports"], route_class=DEFERRED)

Which = Annotated[str, Path(description="A fine-tune's step; `model` or `baseline` in an evaluation; or `last`.")]
_TYPES = {"html": "text/html", "json": "application/json", "csv": "text/csv"}
_SVG = "image/svg+xml"
_INERT = {"Content-Security-Policy": f"{CONTENT_POLICY}; sandbox", "X-Content-Type-Options": "nosniff"}


@router.get("/report")
def get_report(ctx: Ctx, caller: Who, job_id: str) -> Report:
    """An evaluation's report. For a fine-tune, that of the evaluation which it queued."""
    return reports.get_report(ctx, caller, job_id)


@router.get("/report/samples")
def list_samples(ctx: Ctx, caller: Who, job_id: str, limit: PageSize = 100, cursor: str | None = None) -> Page[Sample]:
    """Every sample with its outputs and scores, by row."""
    return reports.list_samples(ctx, caller, job_id, limit, cursor)


@router.get(
    "/report/files/{report_file}",
    response_class=StreamingResponse,
    responses={200: {"content": dict.fromkeys(_TYPES.values(), BINARY)}},
)
def get_report_file(ctx: Ctx, caller: Who, job_id: str, report_file: ReportFile) -> StreamingResponse:
    """The page needs no other file. The JSON is the report with every sample, under `items`."""
    evaluation, chunks = reports.report_file(ctx, caller, job_id, report_file)
    headers = _INERT | {"Content-Disposition": f'attachment; filename="{evaluation}-{report_file}"'}
    return StreamingResponse(chunks, media_type=_TYPES[report_file.rpartition(".")[2]], headers=headers)


@router.get("/confusion")
def list_confusion_matrices(ctx: Ctx, caller: Who, job_id: str) -> Page[ConfusionSummary]:
    """A fine-tune's by step, also of checkpoints that have been deleted."""
    return reports.list_matrices(ctx, caller, job_id)


@router.get("/confusion/{matrix}")
def get_confusion_matrix(ctx: Ctx, caller: Who, job_id: str, matrix: Which) -> ConfusionMatrix:
    return reports.get_matrix(ctx, caller, job_id, matrix)


@router.get("/confusion/{matrix}/image", response_class=Response, responses={200: {"content": {_SVG: BINARY}}})
def get_confusion_image(ctx: Ctx, caller: Who, job_id: str, matrix: Which) -> Response:
    return Response(reports.matrix_image(ctx, caller, job_id, matrix), media_type=_SVG, headers=_INERT)
