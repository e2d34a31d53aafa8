"""Reads the catalog: what administrators have set up by name."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from sqlalchemy import Row, select
from sqlalchemy.orm import Session

from trainshed.db.database import read_once
from trainshed.db.resources import EntryRow
from trainshed.spec.catalog import (
    EntrySpec,
    EnvironmentSpec,
    FlavorSpec,
    NotifierSpec,
    PoolSpec,
    QueueSpec,
    RegistrySpec,
    StorageSpec,
)
from trainshed.spec.errors import InvalidInput
from trainshed.spec.fields import STORED, suggest
from trainshed.spec.judge import JudgeSpec

SpecT = TypeVar("SpecT", bound=EntrySpec)

DEFAULT = "default"
NOUNS: dict[type[EntrySpec], str] = {
    NotifierSpec: "notifier",
    PoolSpec: "pool",
    QueueSpec: "queue",
    FlavorSpec: "flavor",
    EnvironmentSpec: "environment",
    StorageSpec: "storage",
    RegistrySpec: "registry",
    JudgeSpec: "judge",
}
_CATALOG = select(EntryRow.kind, EntryRow.name, EntryRow.settings).order_by(EntryRow.id)


def stored_settings(session: Session, noun: str) -> dict[str, dict[str, Any]]:
    """By name, oldest first. The catalog is small, and one submission asks for it five times, so it is read whole."""
    return {name: settings for kind, name, settings in read_once(session, _read_catalog) if kind == noun}


def _read_catalog(session: Session) -> Sequence[Row[str, str, dict[str, Any]]]:
    session.flush()
    return session.connection().execute(_CATALOG).all()


def entries(session: Session, kind: type[SpecT], tenant: str | None = None) -> dict[str, SpecT]:
    """By name, oldest first. With a tenant, only those that it may use."""
    stored = stored_settings(session, NOUNS[kind]).values()
    specs = (kind.model_validate(settings, context=STORED) for settings in stored)
    usable = {spec.name: spec for spec in specs if tenant is None or not spec.tenants or tenant in spec.tenants}
    if kind is QueueSpec and tenant in outgrown_default_queue(usable):
        del usable[DEFAULT]
    return usable


def outgrown_default_queue(queues: Mapping[str, EntrySpec]) -> set[str]:
    """The tenants that may not submit to the default queue although it is open, as their own quotas would not bind."""
    if DEFAULT not in queues or queues[DEFAULT].tenants:
        return set()
    return {tenant for queue in queues.values() for tenant in queue.tenants} - {DEFAULT}


def usable_entry(session: Session, kind: type[SpecT], name: str, tenant: str | None, field: str) -> SpecT:
    """For a name in a spec. One that is another tenant's is refused in the same words as one that does not exist."""
    usable, noun = entries(session, kind, tenant), NOUNS[kind]
    if name not in usable:
        advice = suggest(name, usable) if usable else f"An administrator adds one with `trainshed {noun} create`."
        whose = f"the tenant {tenant!r} has" if tenant else "there is"
        raise InvalidInput(f"{field}: {whose} no {noun} {name!r}. {advice}", code=f"unknown_{noun}", field=field)
    return usable[name]


def entry_row(session: Session, noun: str, name: str) -> EntryRow | None:
    return session.scalar(select(EntryRow).where(EntryRow.kind == noun, EntryRow.name == name))


def new_row(spec: EntrySpec) -> EntryRow:
    return EntryRow(kind=NOUNS[type(spec)], name=spec.name, settings=spec.model_dump(mode="json"))


def default_entries() -> list[EntryRow]:
    """What a fresh server has: a public pool, and a queue for all tenants that have none of their own."""
    return [new_row(PoolSpec(name=DEFAULT)), new_row(QueueSpec(name=DEFAULT))]
