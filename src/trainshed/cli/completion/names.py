"""The ids and names that a server has, if one is running and answers at once."""

import contextlib
import threading
from collections import Counter
from dataclasses import replace
from typing import Any

from trainshed.client.connection import Connection
from trainshed.client.target import choose_target
from trainshed.spec.replies import Page
from trainshed.spec.status import ACTIVE, Status
from trainshed.spec.units import plural

_PATIENCE_SECONDS = 2.0
#: The commands that take only some jobs.
_JOB_FILTERS: dict[str, dict[str, Any]] = {
    **{verb: {"status": [Status.QUEUED, *ACTIVE]} for verb in ("stop", "priority", "shell", "stacks")},
    **{verb: {"released": True} for verb in ("restore", "purge")},
}


def names_on_server(noun: str, verb: str, typed: str) -> dict[str, str]:
    if noun != "job":
        # The newest version is meant where none is named.
        return {item.get("reference", item["name"]).partition("@")[0]: "" for item in _items(f"/{plural(noun)}", {})}
    jobs = _items("/jobs", {"search": typed, "limit": 50, **_JOB_FILTERS.get(verb, {})})
    uses = Counter(job["name"] for job in jobs)
    ids = {job["id"]: f"{job['name']}, {job['status']}" for job in jobs}
    return ids | {job["name"]: f"{job['id']}, {job['status']}" for job in jobs if uses[job["name"]] == 1}


def _items(path: str, query: dict[str, Any]) -> list[dict[str, Any]]:
    target, items = choose_target(None, None, None, None), []
    if target.home is not None:  # given a home, the connection would start its server
        if (address := target.home.find_server()) is None:
            return []
        target = replace(target, home=None, url=address.local_url or address.url, token=target.token or address.token)

    def fetch() -> None:
        with contextlib.suppress(Exception):
            items.extend(Connection(target).call_once(Page[dict[str, Any]], "GET", path, query=query).items)

    # No time-out of a socket's covers looking up a host name, or an answer that trickles.
    thread = threading.Thread(target=fetch, daemon=True)
    thread.start()
    thread.join(_PATIENCE_SECONDS)
    return [*items]
