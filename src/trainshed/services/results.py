"""What a job has measured: its metrics, and an evaluation's report."""

import json

from trainshed.jobfolder.all_metrics import read_metrics
from trainshed.jobfolder.layout import read_end
from trainshed.services.context import Caller, Context
from trainshed.services.jobs import find_job
from trainshed.services.views import replica_names
from trainshed.spec.errors import Conflict, NotFound
from trainshed.spec.metrics import Metrics
from trainshed.spec.replies import Report
from trainshed.spec.status import ENDED, Status

_MAX_REPORT_BYTES = 2**22


def get_metrics(ctx: Context, caller: Caller, job_id: str, max_points: int | None) -> Metrics:
    with ctx.db.read() as session:
        attempts = list(find_job(session, caller, job_id).attempts)
    return read_metrics(ctx.folder(job_id), {each.number: replica_names(each) for each in attempts}, max_points)


def get_report(ctx: Context, caller: Caller, job_id: str) -> Report:
    """An evaluation's report; for a fine-tune, that of the evaluation which it queued."""
    with ctx.db.read() as session:
        job = find_job(session, caller, job_id)
        if job.evaluation_job_id is not None:
            job = find_job(session, caller, job.evaluation_job_id)
    if job.spec["kind"] != "evaluation" and "evaluate" not in job.spec:
        raise NotFound(
            f"Job {job.id} has no report. One comes from `kind: evaluation`, or from `evaluate:` in a fine-tune.",
            code="no_report",
        )
    if job.status != Status.SUCCEEDED:
        advice = f"See `trainshed job logs {job.id}`" if job.status in ENDED else "Wait with `job report --wait`"
        raise Conflict(f"There is no report: {job.spec['kind']} {job.id} is {job.status}. {advice}.", code="no_report")
    file = ctx.folder(job.id).report
    try:
        return Report.model_validate({**json.loads(read_end(file, _MAX_REPORT_BYTES)), "job": job.id})
    except (ValueError, TypeError):
        message = f"The {file.name} in the output of {job.id} is missing or damaged. Resubmit that job."
        raise Conflict(message, code="no_report") from None
