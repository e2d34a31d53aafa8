"""Why a job waits; or, for one that has started, why it hangs or how it ended."""

from trainshed.db.jobs import JobRow
from trainshed.diagnosis.causes import CAUSES
from trainshed.diagnosis.diagnose import describe_divergence
from trainshed.jobfolder.activity import read_divergence
from trainshed.scheduler.explain import explain
from trainshed.services.cluster import load_busy_cluster, load_placement
from trainshed.services.cluster_explanations import with_cluster_reasons
from trainshed.services.context import Caller, Context
from trainshed.services.hangs import telling_stacks
from trainshed.services.holds import explain_full_disk, explain_hold
from trainshed.services.jobs import find_job
from trainshed.services.permissions import visible_tenant
from trainshed.services.policies import policy_for
from trainshed.services.views import replica_names
from trainshed.services.waiting import waiting_requests
from trainshed.spec.explanation import Diagnosis, Explanation, NodeScore
from trainshed.spec.fields import Priority
from trainshed.spec.stacks import Stacks
from trainshed.spec.status import EndReason, Status, UploadStatus

_EARLIER_ATTEMPTS = 3


def explain_job(ctx: Context, caller: Caller, job_id: str) -> Explanation:
    return with_cluster_reasons(ctx, caller, job_id, _our_explanation(ctx, caller, job_id))


def _our_explanation(ctx: Context, caller: Caller, job_id: str) -> Explanation:
    """The full reasons for a wait are worked out only here, when someone asks."""
    nodes = ctx.nodes()
    with ctx.db.read() as session:
        job = find_job(session, caller, job_id)
        if job.status != Status.QUEUED:
            return _from_the_record(ctx, job)
        now = ctx.clock()
        if (hold := explain_hold(job, now) or explain_full_disk(ctx)) is not None:
            return hold.model_copy(update={"stacks": _stacks_of_restart(job)})
        cluster, waiting = load_busy_cluster(ctx, session, nodes), waiting_requests(session, now)
        max_priority = policy_for(session, job.tenant_id, job.project_id).max_priority or Priority.HIGH
        earlier = [f"Attempt {attempt.number} ended: {attempt.end_message}" for attempt in job.attempts[-1:]]
        stacks = _stacks_of_restart(job)
    explanation = explain(cluster, waiting, job_id, viewer_tenant=visible_tenant(caller), max_priority=max_priority)
    return explanation.model_copy(update={"evidence": explanation.evidence + earlier, "stacks": stacks})


def _stacks_of_restart(job: JobRow) -> Stacks | None:
    """Under `on_hang: restart`, whoever follows a notification finds the job in its next attempt."""
    hung = [each for each in job.attempts[-1 - _EARLIER_ATTEMPTS :] if each.end_reason == EndReason.HUNG]
    return telling_stacks(hung[-1]) if hung else None


def _from_the_record(ctx: Context, job: JobRow) -> Explanation:
    if not job.attempts:
        return Explanation(cause=job.status, summary=job.message, evidence=[], advice=[])
    attempt = job.attempts[-1]
    reason = EndReason.STOPPED if job.status == Status.STOPPED and job.stop_requested else attempt.end_reason
    found = Diagnosis(**attempt.diagnosis) if attempt.diagnosis else None
    evidence, advice = (found.evidence, found.advice) if found else ([], [])
    replicas = [ctx.folder(job.id).replica(attempt.number, name) for name in replica_names(attempt)]
    if found and found.cause == "start_failed" and not any(replica.runner_log.exists() for replica in replicas):
        advice = ["No replica was started, so there are no logs. Mend the cause, then `trainshed job resubmit JOB`."]
    if not found and (divergence := next(filter(None, map(read_divergence, replicas)), None)):
        evidence, advice = [describe_divergence(divergence)], list(CAUSES["nan_loss"].advice)
    if reason == EndReason.TIMEOUT:
        advice.append("Carry on with `trainshed job resume JOB --timeout DURATION`, which counts all attempts.")
    if job.upload_status == UploadStatus.FAILED or reason == EndReason.UPLOAD_FAILED:
        advice.append("Mend the storage, then run `trainshed job retry-upload JOB`. Nothing is trained again.")
    if reason in (EndReason.STOPPED, EndReason.UPLOAD_FAILED):  # whatever else went wrong, this decided its status
        found = None
    stacks = telling_stacks(attempt)
    odd = next((stack.processes[0].replica for stack in stacks.stacks if stack.differs), None) if stacks else None
    if stacks and (found is None or found.cause != "hung"):
        evidence.append(f"Before that, it made no progress for a long time. {stacks.summary}")
    earlier = [f"Attempt {each.number} ended: {each.end_message}" for each in job.attempts[-1 - _EARLIER_ATTEMPTS : -1]]
    placed = [f"{s.replica} was placed on {s.node}, with {s.describe()}." for s in load_placement(attempt.placement)]
    return Explanation(
        cause=found.cause if found else reason or job.status,
        summary=found.summary if found and job.status == Status.RUNNING else job.message,
        evidence=[*evidence, *earlier, *placed],
        advice=[text.replace(" JOB", f" {job.id}") for text in advice],
        retry=found.retry if found else None,
        replica=attempt.failed_replica or odd,
        stacks=stacks or _stacks_of_restart(job),
        nodes=[NodeScore(**verdict) for verdict in attempt.node_verdicts],
    )
