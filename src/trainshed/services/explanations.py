"""Why a job waits; or, for one that has started, where it was placed and how it ended."""

from trainshed.db.jobs import JobRow
from trainshed.jobfolder.pages import last_lines
from trainshed.scheduler.explain import explain
from trainshed.services.cluster import load_busy_cluster, load_placement, waiting_requests
from trainshed.services.context import Caller, Context
from trainshed.services.holds import explain_full_disk, explain_hold
from trainshed.services.jobs import find_job
from trainshed.services.permissions import visible_tenant
from trainshed.services.policies import policy_for
from trainshed.services.views import replica_names
from trainshed.spec.explanation import Explanation, NodeScore
from trainshed.spec.fields import Priority
from trainshed.spec.status import EndReason, Status, UploadStatus

_LOG_LINES = 10
_ADVICE = {
    EndReason.OUT_OF_MEMORY: "Raise `resources.memory`, or use less, for example with a smaller batch.",
    EndReason.TIMEOUT: "Carry on with `trainshed job resume {job} --timeout DURATION`, which counts all attempts.",
    EndReason.ERROR: "Read the whole output with `trainshed job logs {job}`.",
    EndReason.UPLOAD_FAILED: "Mend the storage, then run `trainshed job retry-upload {job}`. Nothing is trained again.",
    EndReason.START_FAILED: "See what the platform did with `trainshed job preview-log {job} --file runner.log`.",
}


def explain_job(ctx: Context, caller: Caller, job_id: str) -> Explanation:
    """The full reasons for a wait are worked out only here, when someone asks."""
    nodes = ctx.nodes()
    with ctx.db.read() as session:
        job = find_job(session, caller, job_id)
        if job.status != Status.QUEUED:
            return _from_the_record(ctx, job)
        now = ctx.clock()
        if (hold := explain_hold(job, now) or explain_full_disk(ctx)) is not None:
            return hold
        cluster, waiting = load_busy_cluster(ctx, session, nodes), waiting_requests(session, now)
        max_priority = policy_for(session, job.tenant_id, job.project_id).max_priority or Priority.HIGH
        earlier = [f"Attempt {attempt.number} ended: {attempt.end_message}" for attempt in job.attempts[-1:]]
    explanation = explain(cluster, waiting, job_id, viewer_tenant=visible_tenant(caller), max_priority=max_priority)
    return explanation.model_copy(update={"evidence": explanation.evidence + earlier})


def _from_the_record(ctx: Context, job: JobRow) -> Explanation:
    if not job.attempts:
        return Explanation(cause=job.status, summary=job.message, evidence=[], advice=[])
    attempt = job.attempts[-1]
    evidence = [f"{s.replica} was placed on {s.node}, with {s.describe()}." for s in load_placement(attempt.placement)]
    if attempt.failed_replica is not None:
        log = ctx.folder(job.id).replica(attempt.number, attempt.failed_replica).model_log
        evidence += [f"{attempt.failed_replica} printed: {line}" for line in last_lines(log, _LOG_LINES, final=True)]
    reason = EndReason.STOPPED if job.status == Status.STOPPED and job.stop_requested else attempt.end_reason
    advice = [text for cause, text in _ADVICE.items() if cause == reason]
    replicas = (ctx.folder(job.id).replica(attempt.number, name) for name in replica_names(attempt))
    if reason == EndReason.START_FAILED and not any(replica.runner_log.exists() for replica in replicas):
        advice = ["No replica was started, so there are no logs. Mend the cause, then `trainshed job resubmit {job}`."]
    if job.upload_status == UploadStatus.FAILED and reason != EndReason.UPLOAD_FAILED:
        advice.append(_ADVICE[EndReason.UPLOAD_FAILED])
    return Explanation(
        cause=reason or job.status,
        summary=job.message,
        evidence=evidence,
        advice=[text.format(job=job.id) for text in advice],
        nodes=[NodeScore(**verdict) for verdict in attempt.node_verdicts],
    )
