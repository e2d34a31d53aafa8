"""What a job has measured: its metrics."""

from collections.abc import Collection
from functools import partial

from trainshed.jobfolder.all_metrics import read_metrics
from trainshed.jobfolder.series import between
from trainshed.services.context import Caller, Context
from trainshed.services.jobs import find_job
from trainshed.services.reports import matrices_of
from trainshed.services.views import replica_names
from trainshed.spec.metrics import Metrics


def get_metrics(
    ctx: Context,
    caller: Caller,
    job_id: str,
    max_points: int | None,
    *,
    names: Collection[str] = (),
    replica: str | None = None,
    steps: tuple[int | None, int | None] = (None, None),
) -> Metrics:
    with ctx.db.read() as session:
        job = find_job(session, caller, job_id)
        replicas = {a.number: [name for name in replica_names(a) if replica in (None, name)] for a in job.attempts}
    narrow = None if steps == (None, None) else partial(between, first_step=steps[0], last_step=steps[1])
    metrics = read_metrics(ctx.folder(job_id), replicas, max_points, only=names, narrow=narrow)
    return metrics.model_copy(update={"confusion_matrices": matrices_of(ctx, caller, job)})
