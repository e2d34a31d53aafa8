"""The audit trail."""

import json

from trainshed.client.client import Client
from trainshed.console import addresses
from trainshed.console.kit.page import heading
from trainshed.console.kit.table import Ask, Column, Table
from trainshed.console.kit.tabs import query_search
from trainshed.console.kit.values import Text
from trainshed.console.kit.visit import Visit
from trainshed.console.pages.admin.listing import above
from trainshed.spec.audit import AuditEntry
from trainshed.spec.changes import show_value
from trainshed.spec.replies import Page


async def audit(visit: Visit) -> None:
    def fetch(client: Client, wanted: Ask) -> Page[AuditEntry]:
        user, action = (visit.query.get(name).strip() or None for name in ("user", "action"))
        return client.audit.list(user=user, action=action, limit=wanted.limit, cursor=wanted.cursor)

    heading(visit, "Audit trail", "Who did what, newest first. Entries are never removed.", above=above(visit))
    table = Table(
        visit,
        "Audit trail",
        [
            Column("Time", lambda entry: entry.time),
            Column("User", lambda entry: entry.user),
            Column("Action", lambda e: Text(e.action, addresses.admin("audit", action=e.action), mono=True)),
            Column("Subject", lambda entry: Text(entry.subject, note=entry.tenant and f"In {entry.tenant}")),
            Column("Detail", _detail, "38%", wraps=True),
        ],
        fetch,
        key=lambda entry: str(entry.id),
        empty=("Nothing has happened yet", ""),
        searchable=False,
        filters=["user", "action"],
    )
    with table.toolbar:
        query_search(visit, "user", "User", resets=["cursor"])
        query_search(visit, "action", "Action: job, or job.stop", resets=["cursor"])


def _detail(entry: AuditEntry) -> str:
    """Changed settings are recorded as JSON, in which a null restored a default."""
    try:
        settings = json.loads(entry.detail)
    except ValueError:
        return entry.detail
    if not isinstance(settings, dict):
        return entry.detail
    return "; ".join(f"{key}: {'(unset)' if value is None else show_value(value)}" for key, value in settings.items())
