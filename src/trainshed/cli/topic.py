"""`trainshed topic`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from trainshed.cli.options import AsJson, connect
from trainshed.cli.output import local_time, print_json, print_table, say
from trainshed.spec.errors import InvalidInput

if TYPE_CHECKING:
    from trainshed.spec.topic import Delivery, Subscription

app = typer.Typer(help="Topics, which tell their subscribers about the jobs that name them in `notify`.")

Name = Annotated[str, typer.Argument(metavar="TOPIC")]


@app.command()
def create(name: Name, as_json: AsJson = False) -> None:
    """Create a topic."""
    topic = connect().topics.create(name)
    if as_json:
        print_json(topic)
    else:
        print(f"Created the topic {topic.name}. Add a subscriber: trainshed topic subscribe {topic.name} NOTIFIER")


@app.command("list")
def list_topics(as_json: AsJson = False) -> None:
    """List the tenant's topics."""
    page = connect().topics.list()
    if as_json:
        print_json(page)
    elif page.items:
        print_table([("NAME", "OWNER", "SUBSCRIBERS"), *((t.name, t.owner, len(t.subscriptions)) for t in page.items)])
    else:
        say("No topics yet. Create one with: trainshed topic create NAME")


@app.command()
def info(name: Name, as_json: AsJson = False) -> None:
    """Show a topic's subscriptions."""
    topic = connect().topics.get(name)
    if as_json:
        print_json(topic)
    elif topic.subscriptions:
        _print_subscriptions(topic.subscriptions)
    else:
        say(f"No subscribers yet. Add one: trainshed topic subscribe {topic.name} NOTIFIER")


@app.command()
def delete(name: Name, as_json: AsJson = False) -> None:
    """Delete a topic that no unfinished job names, with its subscriptions."""
    topic = connect().topics.delete(name)
    if as_json:
        print_json(topic)
    else:
        print(f"Deleted the topic {topic.name}.")


@app.command()
def subscribe(
    name: Name,
    notifier: Annotated[str, typer.Argument(metavar="NOTIFIER", help="One of `trainshed notifier list`.")],
    address: Annotated[
        str | None, typer.Argument(metavar="[ADDRESS]", help="Your e-mail address or phone number, if it takes one.")
    ] = None,
    events: Annotated[
        list[str] | None, typer.Option("--event", metavar="EVENT", help="Only this, such as JobFailed. Repeatable.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Have a topic's messages sent through a notifier."""
    if "://" in notifier:
        message = "Give a notifier's name. Only an administrator names an address, with `trainshed notifier create`."
        raise InvalidInput(message, field="notifier")
    subscription = connect().topics.subscribe(name, notifier, address, events=events or None)
    if as_json:
        print_json(subscription)
    else:
        _print_subscriptions([subscription])
        say(f"Try it with: trainshed topic test {name}")


@app.command()
def unsubscribe(
    name: Name,
    subscription: Annotated[str, typer.Argument(metavar="ID", help="The subscription, from `trainshed topic info`.")],
    as_json: AsJson = False,
) -> None:
    """End a subscription."""
    ended = connect().topics.unsubscribe(name, subscription)
    if as_json:
        print_json(ended)
    else:
        print(f"{_subscriber(ended)} no longer gets the messages of {name}.")


@app.command()
def test(name: Name, as_json: AsJson = False) -> None:
    """Send each subscriber a trial. The exit code is 1 unless all took it."""
    page = connect().topics.test(name)
    if as_json:
        print_json(page)
    else:
        print_table([("TO", "STATUS", "ERROR"), *((_subscriber(d), d.status, d.error) for d in page.items)])
    if any(delivery.status != "delivered" for delivery in page.items):
        raise typer.Exit(1)


@app.command()
def deliveries(
    name: Name,
    status: Annotated[str | None, typer.Option(help="pending, delivered or failed.")] = None,
    job: Annotated[str | None, typer.Option("--job", metavar="JOB", help="Only this job's.")] = None,
    limit: Annotated[int, typer.Option(help="The most to show.")] = 50,
    cursor: Annotated[str | None, typer.Option(help="Where the previous page ended.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show what was sent, what waits, and why a try failed. Newest first."""
    client = connect()
    job_id = job and client.jobs.find(job).id
    page = client.topics.deliveries(name, status=status, job=job_id, limit=limit, cursor=cursor)
    if as_json:
        print_json(page)
    elif page.items:
        print_table([("TIME", "EVENT", "JOB", "TO", "STATUS", "TRIES", "NEXT TRY", "ERROR"), *map(_row, page.items)])
        if page.next_cursor:
            say(f"For older ones, add: --cursor {page.next_cursor}")
    else:
        say("No deliveries.")


def _row(d: "Delivery") -> tuple[object, ...]:
    next_try = local_time(d.next_try_at) if d.tries else None
    return local_time(d.created_at), d.event, d.job, _subscriber(d), d.status, d.tries, next_try, d.error


def _subscriber(each: "Delivery | Subscription") -> str:
    return f"{each.notifier} {each.address}" if each.address else each.notifier


def _print_subscriptions(subscriptions: Iterable["Subscription"]) -> None:
    from trainshed.spec.notify import JobEvent

    rows = [
        (s.id, _subscriber(s), "all" if s.events == list(JobEvent) else ",".join(s.events), s.owner)
        for s in subscriptions
    ]
    print_table([("ID", "TO", "EVENTS", "OWNER"), *rows])
