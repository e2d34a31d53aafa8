"""Topics, and a topic's subscriptions and deliveries."""

from functools import partial

from trainshed.client.client import Client
from trainshed.console import addresses
from trainshed.console.kit.basics import Tone, button, card, notice
from trainshed.console.kit.dialogs import result_dialog
from trainshed.console.kit.page import heading
from trainshed.console.kit.table import Action, Ask, Column, Table
from trainshed.console.kit.tabs import query_search, query_select
from trainshed.console.kit.values import Badge, Text, Value
from trainshed.console.kit.visit import Visit
from trainshed.console.pages.admin.listing import LIVE_SECONDS, NAME, above, change, show_list
from trainshed.console.pages.admin.settings import Pick, Setting, ask
from trainshed.spec.errors import InvalidInput
from trainshed.spec.notify import JobEvent
from trainshed.spec.replies import Page
from trainshed.spec.roles import Role
from trainshed.spec.topic import Delivery, DeliveryStatus, Subscription, Topic

_TONES: dict[str, Tone] = {"pending": "warn", "delivered": "good", "failed": "bad"}
_EVENTS = Pick("events", "Events", options=[event.value for event in JobEvent], many=True, blank="All")


async def topics(visit: Visit) -> None:
    async def create() -> None:
        if made := await ask(visit, "New topic", "Create", [NAME], lambda client, v: client.topics.create(**v)):
            visit.go(addresses.topic(made.name))

    delete: Action[Topic] = change(
        visit,
        "Delete",
        lambda topic: f"the topic {topic.name}",
        lambda client, topic: client.topics.delete(topic.name),
        "Deleted",
        warning="Its subscriptions and its record of deliveries go with it. This cannot be undone.",
        when=lambda topic: all(
            visit.may_change(owner) for owner in {topic.owner, *(s.owner for s in topic.subscriptions)}
        ),
    )
    show_list(
        visit,
        "topic",
        "A job names a topic, whose subscribers then hear when it starts, ends or hangs.",
        [
            Column("Name", lambda topic: Text(topic.name, addresses.topic(topic.name))),
            Column("Subscribers", lambda topic: ", ".join(map(_subscriber, topic.subscriptions))),
            Column("Owner", lambda topic: topic.owner),
        ],
        lambda client: client.topics.list().items,
        key=lambda topic: topic.name,
        buttons={"New topic": create},
        buttons_need=Role.MEMBER,
        advice="Create one, subscribe to it, and choose it under a job's notifications.",
        actions=[delete],
    )


async def show_topic(visit: Visit, name: str) -> None:
    async def subscribe() -> None:
        await _subscribe(visit, name)
        await subscribers.refresh()

    async def test() -> None:
        await result_dialog(visit, f"Trial of {name}", lambda client: client.topics.test(name), _draw_trials)

    topic = await visit.call(lambda client: client.topics.get(name))
    with heading(visit, topic.name, f"A topic, created by {topic.owner}.", above=above(visit, "topics")):
        if visit.may(Role.MEMBER):
            button("Send a trial", test)
            button("Subscribe", subscribe, kind="primary", symbol="add")
    with card("Subscribers", "Each gets the events that both it and the job name."):
        subscribers = _subscribers(visit, name)
    with card("Deliveries", "Newest first. They are kept for 30 days."):
        _deliveries(visit, name)


def _subscriber(each: Subscription | Delivery) -> str:
    return each.address or each.notifier


def _destination(each: Subscription | Delivery) -> Text:
    return Text(_subscriber(each), note=each.address and f"Through {each.notifier}")


async def _subscribe(visit: Visit, topic: str) -> None:
    notifiers = {each.name: each for each in (await visit.call(lambda client: client.notifiers.list())).items}
    if not notifiers:
        raise InvalidInput("There is nothing to send through yet. An administrator adds a notifier first.")
    options = {name: f"{name} ({', '.join(each.recipients) or each.service})" for name, each in notifiers.items()}
    settings = [
        Pick("notifier", "Notifier", options=options),
        Setting(
            "address", "Your e-mail address or phone number", when=lambda f: bool(notifiers[f["notifier"]].recipients)
        ),
        _EVENTS,
    ]
    await ask(visit, f"Subscribe to {topic}", "Subscribe", settings, lambda c, v: c.topics.subscribe(topic, **v))


def _subscribers(visit: Visit, topic: str) -> Table[Subscription]:
    async def choose_events(each: Subscription) -> None:
        await ask(
            visit,
            f"Events for {_subscriber(each)}",
            "Save",
            [_EVENTS],
            lambda client, values: client.topics.subscribe(topic, each.notifier, each.address, **values),
            start={"events": each.events},
        )

    def is_kept(each: Subscription) -> bool:
        return visit.may_change(each.owner)

    return Table(
        visit,
        "Subscribers",
        [
            Column("To", _destination),
            Column("Events", lambda s: "All" if s.events == list(JobEvent) else ", ".join(s.events), wraps=True),
            Column("Owner", lambda each: each.owner),
        ],
        lambda client, wanted: wanted.among(client.topics.get(topic).subscriptions, _subscriber),
        key=lambda each: each.id,
        empty=("No subscribers yet", "Until someone subscribes, nothing is sent."),
        searchable=False,
        actions=[
            Action("Choose events", choose_events, is_kept),
            change(
                visit,
                "Unsubscribe",
                _subscriber,
                lambda client, each: client.topics.unsubscribe(topic, each.id),
                "Unsubscribed",
                warning="What has not been delivered to it yet is dropped.",
                when=is_kept,
            ),
        ],
        prefix="subscribers-",
    )


def _deliveries(visit: Visit, topic: str) -> None:
    table = Table(
        visit,
        "Deliveries",
        [
            Column("Time", lambda delivery: delivery.created_at),
            Column("Event", lambda delivery: delivery.event),
            Column("Job", lambda delivery: delivery.job and Text(delivery.job, addresses.job(delivery.job), mono=True)),
            Column("To", _destination),
            Column("Status", lambda d: Badge(d.status.capitalize(), _TONES.get(d.status, "neutral"))),
            Column("Tries", lambda delivery: delivery.tries),
            Column("Last error", _trouble, wraps=True),
        ],
        partial(_fetch_deliveries, visit, topic),
        key=lambda delivery: delivery.id,
        empty=("Nothing sent yet", "Send a trial, or name this topic in a job."),
        searchable=False,
        filters=["status", "job"],
        seconds=LIVE_SECONDS,
    )
    with table.toolbar:
        query_select(
            visit, "status", "Status", {"": "Any"} | {each.value: each.capitalize() for each in DeliveryStatus}
        )
        query_search(visit, "job", "Job id", resets=["cursor"])


def _fetch_deliveries(visit: Visit, topic: str, client: Client, wanted: Ask) -> Page[Delivery]:
    status, job = (visit.query.get(name).strip() or None for name in ("status", "job"))
    return client.topics.deliveries(topic, status=status, job=job, limit=wanted.limit, cursor=wanted.cursor)


def _trouble(delivery: Delivery) -> Value:
    if delivery.tries and delivery.next_try_at:
        return [delivery.error, "Retry due:", delivery.next_try_at]
    return delivery.error


def _draw_trials(trials: Page[Delivery]) -> None:
    for trial in trials.items:
        outcome = trial.error or ("It took the message." if trial.ended_at else "It has not answered yet.")
        notice(outcome, _TONES.get(trial.status, "neutral"), title=_subscriber(trial))
