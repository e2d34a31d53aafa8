"""Reads the catalog: what administrators have set up by name."""

from typing import TypeVar

from sqlalchemy import select
from sqlalchemy.orm import Session

from trainshed.db.resources import EntryRow
from trainshed.spec.catalog import EntrySpec, EnvironmentSpec, FlavorSpec, PoolSpec, QueueSpec, StorageSpec
from trainshed.spec.errors import InvalidInput
from trainshed.spec.fields import STORED, suggest

SpecT = TypeVar("SpecT", bound=EntrySpec)

DEFAULT = "default"
NOUNS: dict[type[EntrySpec], str] = {
    PoolSpec: "pool",
    QueueSpec: "queue",
    FlavorSpec: "flavor",
    EnvironmentSpec: "environment",
    StorageSpec: "storage",
}


def entries(session: Session, kind: type[SpecT], tenant: str | None = None) -> dict[str, SpecT]:
    """By name, oldest first. With a tenant, only those that it may use."""
    stored = session.scalars(select(EntryRow.settings).where(EntryRow.kind == NOUNS[kind]).order_by(EntryRow.id))
    specs = (kind.model_validate(settings, context=STORED) for settings in stored)
    return {spec.name: spec for spec in specs if tenant is None or not spec.tenants or tenant in spec.tenants}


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
    """What a fresh server has: a public pool, and a queue that is open to all tenants."""
    return [new_row(PoolSpec(name=DEFAULT)), new_row(QueueSpec(name=DEFAULT))]
