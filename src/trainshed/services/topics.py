"""Topics and their subscriptions. A topic is its tenant's: any member may subscribe to it, and name it in a job."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from trainshed.db.jobs import JobRow
from trainshed.db.topics import SubscriptionRow, TopicRow
from trainshed.services.audit import audit
from trainshed.services.context import Caller, Context
from trainshed.services.notifiers import check_subscriber
from trainshed.services.outbox import look_up_topic
from trainshed.services.permissions import require, require_owner
from trainshed.spec.errors import Conflict, InvalidInput, NotFound
from trainshed.spec.fields import suggest
from trainshed.spec.notify import NotifySpec
from trainshed.spec.parse import parse_input
from trainshed.spec.replies import Page
from trainshed.spec.roles import Role
from trainshed.spec.status import ENDED
from trainshed.spec.topic import Subscription, SubscriptionCreation, Topic, TopicCreation

#: Each makes a row in the transaction of every event.
MAX_SUBSCRIPTIONS = 100


def create_topic(ctx: Context, caller: Caller, body: object) -> Topic:
    require(caller, Role.MEMBER, "create topics")
    request = parse_input(TopicCreation, body)
    with ctx.db.write() as session:
        if look_up_topic(session, caller.tenant_id, request.name):
            message = f"There is already a topic {request.name!r}. Subscribe to it, or choose another name."
            raise Conflict(message, code="name_taken", field="name")
        session.add(TopicRow(tenant_id=caller.tenant_id, owner_id=caller.user_id, name=request.name))
        audit(ctx, session, caller, "topic.create", request.name, tenant_id=caller.tenant_id)
    return Topic(name=request.name, owner=caller.user, subscriptions=[])


def list_topics(ctx: Context, caller: Caller) -> Page[Topic]:
    query = select(TopicRow).where(TopicRow.tenant_id == caller.tenant_id).order_by(TopicRow.name)
    with ctx.db.read() as session:
        return Page[Topic](items=[_view(caller, topic) for topic in session.scalars(query)])


def get_topic(ctx: Context, caller: Caller, name: str) -> Topic:
    with ctx.db.read() as session:
        return _view(caller, find_topic(session, caller, name))


def delete_topic(ctx: Context, caller: Caller, name: str) -> Topic:
    """With its subscriptions and their deliveries."""
    with ctx.db.write() as session:
        topic = find_topic(session, caller, name)
        for owner_id in {topic.owner_id, *(subscription.owner_id for subscription in topic.subscriptions)}:
            require_owner(caller, owner_id, "delete a topic or subscription")
        unfinished = select(JobRow).where(JobRow.tenant_id == topic.tenant_id, JobRow.status.not_in(ENDED))
        for job in session.scalars(unfinished):
            if job.spec.get("notify", {}).get("topic") == name:
                message = f"The topic {name!r} cannot be deleted: job {job.id} uses it. Wait for that job, or stop it."
                raise Conflict(message, code="in_use")
        view = _view(caller, topic)
        session.delete(topic)
        audit(ctx, session, caller, "topic.delete", name, tenant_id=topic.tenant_id)
    return view


def subscribe(ctx: Context, caller: Caller, name: str, body: object) -> Subscription:
    """Subscribing the same destination again changes its events."""
    with ctx.db.write() as session:
        topic = find_topic(session, caller, name)
        require(caller, Role.MEMBER, "subscribe to topics")
        request = parse_input(SubscriptionCreation, body)
        check_subscriber(session, caller.tenant, request.notifier, request.address)
        wanted = (request.notifier, (request.address or "").lower())
        row = next((s for s in topic.subscriptions if (s.notifier, (s.address or "").lower()) == wanted), None)
        if row is None:
            if len(topic.subscriptions) >= MAX_SUBSCRIPTIONS:
                message = f"A topic has at most {MAX_SUBSCRIPTIONS} subscriptions. Subscribe a mailing list instead."
                raise Conflict(message, code="too_many_subscriptions")
            row = SubscriptionRow(
                owner_id=caller.user_id, notifier=request.notifier, address=request.address, created_at=ctx.clock()
            )
            topic.subscriptions.append(row)
        require_owner(caller, row.owner_id, "change a subscription")
        row.events = list(request.events)
        session.flush()
        audit(ctx, session, caller, "topic.subscribe", name, tenant_id=topic.tenant_id, detail=_audited(row))
        return _subscription_view(caller, row)


def unsubscribe(ctx: Context, caller: Caller, name: str, subscription_id: str) -> Subscription:
    """What has not been delivered to it yet is dropped."""
    with ctx.db.write() as session:
        topic = find_topic(session, caller, name)
        row = next((each for each in topic.subscriptions if each.id == subscription_id), None)
        if row is None:
            message = f"The topic has no subscription {subscription_id[:100]!r}. See `trainshed topic info {name}`."
            raise NotFound(message, code="unknown_subscription")
        require_owner(caller, row.owner_id, "end a subscription")
        view = _subscription_view(caller, row)
        topic.subscriptions.remove(row)
        audit(ctx, session, caller, "topic.unsubscribe", name, tenant_id=topic.tenant_id, detail=_audited(row))
    return view


def check_notify(session: Session, tenant_id: int, notify: NotifySpec | None) -> None:
    if notify is not None and look_up_topic(session, tenant_id, notify.topic) is None:
        names = session.scalars(select(TopicRow.name).where(TopicRow.tenant_id == tenant_id)).all()
        advice = suggest(notify.topic, names) if names else f"Create it with `trainshed topic create {notify.topic}`."
        message = f"notify.topic: there is no topic {notify.topic!r}. {advice}"
        raise InvalidInput(message, code="unknown_topic", field="notify.topic")


def find_topic(session: Session, caller: Caller, name: str) -> TopicRow:
    topic = look_up_topic(session, caller.tenant_id, name)
    if topic is None:
        raise NotFound(f"There is no topic {name[:100]!r}. `trainshed topic list` shows them.", code="unknown_topic")
    return topic


def shown_address(caller: Caller, subscription: SubscriptionRow) -> str | None:
    address = subscription.address
    if address is None or subscription.owner_id == caller.user_id or caller.role.includes(Role.MANAGER):
        return address
    return f"***@{address.partition('@')[2]}" if "@" in address else f"{address[:3]}***"


def _audited(row: SubscriptionRow) -> str:
    return " ".join(filter(None, (row.id, row.notifier, row.address)))


def _view(caller: Caller, topic: TopicRow) -> Topic:
    subscriptions = [_subscription_view(caller, row) for row in topic.subscriptions]
    return Topic(name=topic.name, owner=topic.owner.name, subscriptions=subscriptions)


def _subscription_view(caller: Caller, row: SubscriptionRow) -> Subscription:
    address = shown_address(caller, row)
    return Subscription(id=row.id, notifier=row.notifier, address=address, events=row.events, owner=row.owner.name)
