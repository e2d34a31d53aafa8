"""Stores the messages that an event calls for, in that event's transaction. Nothing is sent from here."""

from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from trainshed.db.database import after_commit
from trainshed.db.jobs import JobRow
from trainshed.db.topics import DeliveryRow, SubscriptionRow, TopicRow
from trainshed.services.context import Context
from trainshed.spec.notify import JobEvent
from trainshed.spec.status import EndReason, Status
from trainshed.spec.topic import DeliveryStatus

_EVENTS: dict[str, JobEvent] = {
    Status.RUNNING: JobEvent.STARTED,
    Status.SUCCEEDED: JobEvent.COMPLETED,
    Status.FAILED: JobEvent.FAILED,
    Status.STOPPED: JobEvent.TERMINATED,
    "hang": JobEvent.HANGED,
}


def post_event(ctx: Context, session: Session, job: JobRow, kind: str, message: str) -> None:
    event, notify = _EVENTS.get(kind), job.spec.get("notify")
    if event is None or notify is None or event not in notify["events"]:
        return
    topic = look_up_topic(session, job.tenant_id, notify["topic"])
    for subscription in topic.subscriptions if topic else ():
        # A shared channel does not fall silent because whoever subscribed it has left.
        has_left = subscription.address is not None and subscription.owner.disabled
        if event in subscription.events and not has_left:
            post(ctx, session, subscription, event, _content(job, event, message), job.id)


def post(
    ctx: Context,
    session: Session,
    subscription: SubscriptionRow,
    event: str,
    content: dict[str, Any],
    job_id: str | None = None,
) -> DeliveryRow:
    now = ctx.clock()
    delivery = DeliveryRow(
        subscription=subscription,
        job_id=job_id,
        event=event,
        content=content,
        status=DeliveryStatus.PENDING,
        created_at=now,
        next_try_at=now,
    )
    session.add(delivery)
    after_commit(session, ctx.outbox_changed.set)
    return delivery


def look_up_topic(session: Session, tenant_id: int, name: str) -> TopicRow | None:
    return session.scalar(select(TopicRow).where(TopicRow.tenant_id == tenant_id, TopicRow.name == name))


def _content(job: JobRow, event: JobEvent, message: str) -> dict[str, Any]:
    attempt = job.attempts[-1] if job.attempts else None
    was_stopped = event is JobEvent.TERMINATED and job.stop_requested
    end_reason = "stopped" if was_stopped else attempt and attempt.end_reason
    is_diagnosed = event in (JobEvent.FAILED, JobEvent.HANGED) and end_reason != EndReason.UPLOAD_FAILED
    diagnosis = (attempt.diagnosis if attempt and is_diagnosed else None) or {}
    cause_in_words = diagnosis.get("summary", "")
    return {
        "cause": diagnosis.get("cause") or end_reason,
        "summary": message if cause_in_words in message else f"{cause_in_words} {message}",
        "advice": next(iter(diagnosis.get("advice", ())), None),
        "job": {
            "id": job.id,
            "name": job.name,
            "kind": job.spec["kind"],
            "project": job.project.name,
            "owner": job.owner.name,
            "status": job.status,
            "attempt": job.attempt,
            "end_reason": end_reason,
            "exit_code": attempt and attempt.exit_code,
        },
    }
