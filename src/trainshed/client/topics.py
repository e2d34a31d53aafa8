"""`client.topics`."""

import time
from collections.abc import Sequence
from urllib.parse import quote

from trainshed.client.connection import Connection
from trainshed.spec.parse import parse_input
from trainshed.spec.replies import Page
from trainshed.spec.topic import Delivery, DeliveryStatus, Subscription, Topic, TopicCreation

_POLL_SECONDS = 0.2


class Topics:
    """A job's `notify` names a topic. Each of its subscriptions sends through one of `client.notifiers`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def create(self, name: str) -> Topic:
        return self._connection.call_once(Topic, "POST", "/topics", body={"name": name})

    def list(self) -> Page[Topic]:
        return self._connection.call(Page[Topic], "GET", "/topics")

    def get(self, name: str) -> Topic:
        return self._connection.call(Topic, "GET", _path(name))

    def delete(self, name: str) -> Topic:
        return self._connection.call_once(Topic, "DELETE", _path(name))

    def subscribe(
        self, name: str, notifier: str, address: str | None = None, *, events: Sequence[str] | None = None
    ) -> Subscription:
        """`address` is an e-mail address or a phone number, for a notifier that has `recipients`."""
        body = {"notifier": notifier, "address": address, "events": events}
        return self._connection.call(Subscription, "POST", f"{_path(name)}/subscriptions", body=body)

    def unsubscribe(self, name: str, subscription_id: str) -> Subscription:
        path = f"{_path(name)}/subscriptions/{quote(subscription_id, safe='', errors='replace').replace('.', '%2E')}"
        return self._connection.call_once(Subscription, "DELETE", path)

    def test(self, name: str, *, timeout_seconds: float = 90) -> Page[Delivery]:
        """Sends each subscriber a trial, and waits until all have been tried or the time is up."""
        trials = self._connection.call_once(Page[Delivery], "POST", f"{_path(name)}/test")
        query = {"id": [trial.id for trial in trials.items], "limit": len(trials.items)}
        give_up_at = time.monotonic() + timeout_seconds
        while any(trial.status == DeliveryStatus.PENDING for trial in trials.items) and time.monotonic() < give_up_at:
            time.sleep(_POLL_SECONDS)
            trials = self._connection.call(Page[Delivery], "GET", f"{_path(name)}/deliveries", query=query)
            trials.items.reverse()
        return trials

    def deliveries(
        self,
        name: str,
        *,
        status: str | None = None,
        job: str | None = None,
        limit: int = 50,
        cursor: str | None = None,
    ) -> Page[Delivery]:
        """Newest first. `job` is an id."""
        query = {"status": status, "job": job, "limit": limit, "cursor": cursor}
        return self._connection.call(Page[Delivery], "GET", f"{_path(name)}/deliveries", query=query)


def _path(name: str) -> str:
    return f"/topics/{parse_input(TopicCreation, {'name': name}).name}"
