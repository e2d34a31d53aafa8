"""What a job has measured: its metrics."""

from trainshed.jobfolder.all_metrics import read_metrics
from trainshed.services.context import Caller, Context
from trainshed.services.jobs import find_job
from trainshed.services.reports import matrices_of
from trainshed.services.views import replica_names
from trainshed.spec.metrics import Metrics


def get_metrics(ctx: Context, caller: Caller, job_id: str, max_points: int | None) -> Metrics:
    with ctx.db.read() as session:
        job = find_job(session, caller, job_id)
        replicas = {each.number: replica_names(each) for each in job.attempts}
    metrics = read_metrics(ctx.folder(job_id), replicas, max_points)
    return metrics.model_copy(update={"confusion_matrices": matrices_of(ctx, caller, job)})
