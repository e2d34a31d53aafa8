"""Deliveries: what users see of them, trials, and the transactions by which the courier moves them along."""

from dataclasses import dataclass

from sqlalchemy import Select, delete, exists, select
from sqlalchemy.orm import Session, aliased

from trainshed.db.topics import DeliveryRow, SubscriptionRow, TopicRow
from trainshed.notifications.destination import Destination
from trainshed.notifications.message import Message
from trainshed.services.audit import audit
from trainshed.services.context import Caller, Context
from trainshed.services.notifiers import destination_of
from trainshed.services.outbox import post
from trainshed.services.permissions import require
from trainshed.services.topics import find_topic, shown_address
from trainshed.services.views import moment
from trainshed.spec.errors import Conflict, InvalidInput, RateLimited
from trainshed.spec.replies import Page
from trainshed.spec.roles import Role
from trainshed.spec.topic import TRIAL, Delivery, DeliveryStatus

_LONGEST_PAUSE_SECONDS = 600
#: A message is given up once it is older and has been tried more often, so the server's own downtime does not end it.
_PATIENCE_SECONDS, _FEWEST_TRIES = 24 * 3600, 10
_KEPT_SECONDS = 30 * 24 * 3600
_TRIALS_PER_MINUTE = 5


@dataclass(frozen=True)
class Waiting:
    id: str
    subscription_id: str
    notifier: str
    next_try_at: float


def send_trial(ctx: Context, caller: Caller, name: str) -> Page[Delivery]:
    """One message to each subscriber, by the way that jobs' messages take. It is tried once."""
    with ctx.db.write() as session:
        topic = find_topic(session, caller, name)
        require(caller, Role.MEMBER, "send trials")
        if not topic.subscriptions:
            message = f"The topic {name!r} has no subscribers. Add one: trainshed topic subscribe {name} NOTIFIER"
            raise Conflict(message, code="no_subscribers")
        recent = _of_topic(topic).where(DeliveryRow.event == TRIAL, DeliveryRow.created_at > ctx.clock() - 60)
        if len(session.scalars(recent).all()) >= _TRIALS_PER_MINUTE * len(topic.subscriptions):
            refusal = RateLimited(f"A topic takes {_TRIALS_PER_MINUTE} trials a minute. Wait a little.")
            refusal.retry_after_seconds = 60
            raise refusal
        content = {"summary": f"{caller.user} is testing the topic {name}. Its jobs' messages will arrive here."}
        rows = [post(ctx, session, subscription, TRIAL, content) for subscription in topic.subscriptions]
        audit(ctx, session, caller, "topic.test", name, tenant_id=topic.tenant_id)
        session.flush()
        return Page[Delivery](items=[_view(caller, row) for row in rows])


def list_deliveries(
    ctx: Context,
    caller: Caller,
    name: str,
    *,
    status: DeliveryStatus | None,
    job: str | None,
    ids: list[str],
    limit: int,
    cursor: str | None,
) -> Page[Delivery]:
    """Newest first."""
    with ctx.db.read() as session:
        query = of_topic = _of_topic(find_topic(session, caller, name))
        if status:
            query = query.where(DeliveryRow.status == status)
        if job:
            query = query.where(DeliveryRow.job_id == job)
        if ids:
            query = query.where(DeliveryRow.id.in_(ids))
        if cursor:
            if (last := session.scalar(of_topic.where(DeliveryRow.id == cursor))) is None:
                raise InvalidInput("cursor: give the `next_cursor` of an earlier page.", field="cursor")
            query = query.where(DeliveryRow.serial < last.serial)
        rows = session.scalars(query.order_by(DeliveryRow.serial.desc()).limit(limit + 1)).all()
        items = [_view(caller, row) for row in rows[:limit]]
    return Page[Delivery](items=items, next_cursor=items[-1].id if len(rows) > limit else None)


def waiting_deliveries(ctx: Context) -> list[Waiting]:
    """The longest overdue first. A subscriber gets one job's messages in order, so only the first of those counts."""
    earlier = aliased(DeliveryRow)
    is_behind = exists().where(
        earlier.status == DeliveryStatus.PENDING,
        earlier.subscription_id == DeliveryRow.subscription_id,
        earlier.job_id == DeliveryRow.job_id,
        earlier.serial < DeliveryRow.serial,
    )
    query = (
        select(DeliveryRow.id, SubscriptionRow.id, SubscriptionRow.notifier, DeliveryRow.next_try_at)
        .join(DeliveryRow.subscription)
        .where(DeliveryRow.status == DeliveryStatus.PENDING, ~is_behind)
        .order_by(DeliveryRow.event != TRIAL, DeliveryRow.next_try_at, DeliveryRow.serial)
    )
    with ctx.db.read() as session:
        return [Waiting(*row) for row in session.execute(query)]


def prepare_delivery(ctx: Context, delivery_id: str) -> tuple[Destination, Message] | None:
    """None if there is nothing to send any more. Raises a TrainshedError if the notifier cannot be used."""
    with ctx.db.read() as session:
        if (row := _pending(session, delivery_id)) is None:
            return None
        topic, public_url = row.subscription.topic, ctx.settings.public_url or ""
        at = moment(row.created_at)
        message = Message(row.id, row.event, at, topic.tenant.name, topic.name, public_url=public_url, **row.content)
        return destination_of(ctx, session, row.subscription), message


def record_try(ctx: Context, delivery_id: str, error: str | None) -> None:
    now = ctx.clock()
    with ctx.db.write() as session:
        if (row := _pending(session, delivery_id)) is None:
            return
        row.tries, row.error = row.tries + 1, error
        is_hopeless = row.tries >= _FEWEST_TRIES and now > row.created_at + _PATIENCE_SECONDS
        if error is None or is_hopeless or row.event == TRIAL:
            row.status, row.ended_at = DeliveryStatus.FAILED if error else DeliveryStatus.DELIVERED, now
        else:
            row.next_try_at = now + min(2 ** min(row.tries - 1, 20), _LONGEST_PAUSE_SECONDS)


def remove_old_deliveries(ctx: Context) -> None:
    with ctx.db.write() as session:
        session.execute(delete(DeliveryRow).where(DeliveryRow.ended_at < ctx.clock() - _KEPT_SECONDS))


def _pending(session: Session, delivery_id: str) -> DeliveryRow | None:
    query = select(DeliveryRow).where(DeliveryRow.id == delivery_id, DeliveryRow.status == DeliveryStatus.PENDING)
    return session.scalar(query)


def _of_topic(topic: TopicRow) -> Select[DeliveryRow]:
    return select(DeliveryRow).join(DeliveryRow.subscription).where(SubscriptionRow.topic_id == topic.id)


def _view(caller: Caller, row: DeliveryRow) -> Delivery:
    return Delivery(
        id=row.id,
        subscription=row.subscription.id,
        notifier=row.subscription.notifier,
        address=shown_address(caller, row.subscription),
        event=row.event,
        job=row.job_id,
        status=row.status,
        tries=row.tries,
        error=row.error,
        created_at=moment(row.created_at),
        next_try_at=moment(row.next_try_at) if row.status == DeliveryStatus.PENDING else None,
        ended_at=None if row.ended_at is None else moment(row.ended_at),
    )
