"""Adds the cluster's own words to the explanation of a job."""

from trainshed.backends.protocol import AttemptKey
from trainshed.services.context import Caller, Context
from trainshed.services.jobs import find_job
from trainshed.services.views import replica_names
from trainshed.spec.explanation import Explanation
from trainshed.spec.status import ENDED, Status


def with_cluster_reasons(ctx: Context, caller: Caller, job_id: str, ours: Explanation) -> Explanation:
    if ctx.cluster is None:
        return ours
    with ctx.db.read() as session:
        job = find_job(session, caller, job_id)
        status, names = job.status, replica_names(job.attempts[-1]) if job.attempts else ()
    if status in ENDED:
        return ours
    if (problem := ctx.cluster.problem()) is not None:
        return ours.model_copy(update={"evidence": [f"{problem} No job changes meanwhile.", *ours.evidence]})
    if status != Status.STARTING or not (reasons := ctx.cluster.reasons(AttemptKey(job.id, job.attempt, names))):
        return ours
    caveats = ctx.cluster.caveats() if len(names) > 1 else []
    summary = "Trainshed has admitted it, and it waits for the cluster to start its pods."
    planned = [line.replace(" was placed on ", " is planned for ") for line in ours.evidence]
    changes = {"cause": "awaiting_cluster", "summary": summary, "evidence": [*reasons, *planned, *caveats]}
    return ours.model_copy(update=changes)
