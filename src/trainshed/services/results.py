"""What a job has measured: its metrics, and an evaluation's report."""

import json
from collections import defaultdict

from trainshed.jobfolder.layout import read_end
from trainshed.jobfolder.metrics import Points, read_points
from trainshed.jobfolder.series import join_attempts, summarise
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
    parts: defaultdict[tuple[str, str], list[Points]] = defaultdict(list)
    warnings = []
    for attempt in attempts:
        for replica in replica_names(attempt):
            recorded = read_points(ctx.folder(job_id).replica(attempt.number, replica).metrics)
            for name, points in recorded.series.items():
                parts[name, replica].append(points)
            where = f"Metrics of {replica} in attempt {attempt.number}"
            warnings += [f"{where}: {problem}." for problem in recorded.problems]
            if more := recorded.problem_count - len(recorded.problems):
                warnings.append(f"{where}: {more:,} more problems like these.")
    series = [summarise(name, replica, join_attempts(each), max_points) for (name, replica), each in parts.items()]
    return Metrics(series=series, warnings=warnings)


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
