"""Which of the hub's models someone may see and use. Every way to one by its name leads through here."""

from dataclasses import dataclass
from typing import Self

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from trainshed.db.jobs import JobRow
from trainshed.db.models import ModelNameRow, ModelRow
from trainshed.db.people import TenantRow
from trainshed.services.context import Caller
from trainshed.spec.errors import NotFound
from trainshed.spec.model import ModelShare
from trainshed.spec.roles import Role


@dataclass(frozen=True)
class ModelUser:
    """A caller, or the owner of a job that is about to start."""

    tenant_id: int
    user_id: int
    role: Role

    @classmethod
    def of(cls, who: Caller | JobRow) -> Self:
        if isinstance(who, Caller):
            return cls(who.tenant_id, who.user_id, who.role)
        return cls(who.tenant_id, who.owner_id, Role(who.owner.role))


def usable_models(user: ModelUser) -> Select[ModelRow]:
    own = ModelNameRow.tenant_id == user.tenant_id
    if not user.role.includes(Role.MANAGER):
        own &= (ModelNameRow.share != ModelShare.PRIVATE) | (ModelNameRow.owner_id == user.user_id)
    everybodys = ModelNameRow.share.in_((ModelShare.ALL, ModelShare.PLATFORM))
    return select(ModelRow).join(ModelRow.named).where(own | everybodys)


def may_use(session: Session, user: ModelUser, row: ModelRow) -> bool:
    return session.scalar(usable_models(user).where(ModelRow.id == row.id)) is not None


def find_model(session: Session, user: ModelUser, reference: str) -> ModelRow:
    """By [TENANT:]NAME[@VERSION]. A name alone is the tenant's own model, or else the platform's.

    What must mean the same later keeps the row's `reference_for`.
    """
    full_name, _, version = reference.partition("@")
    tenant, _, name = full_name.rpartition(":")
    namesakes = usable_models(user).where(ModelNameRow.name == name).order_by(ModelRow.version.desc())
    if tenant:
        rows = session.scalars(namesakes.join(ModelNameRow.tenant).where(TenantRow.name == tenant)).all()
    else:
        rows = session.scalars(namesakes.where(ModelRow.tenant_id == user.tenant_id)).all()
        # A pinned reference to a deleted model of the tenant's must not come to mean the platform's.
        if not rows and not (version and find_name(session, user.tenant_id, name)):
            rows = session.scalars(namesakes.where(ModelNameRow.share == ModelShare.PLATFORM)).all()
    if not rows:
        shared = None if tenant else session.scalar(namesakes.limit(1))
        advice = f"Did you mean {shared.name_for(user.tenant_id)}?" if shared else "`trainshed model list` shows them."
        raise NotFound(f"The hub has no model {full_name!r} that you may use. {advice}", code="unknown_model")
    row = next((row for row in rows if not version or row.version == int(version)), None)
    if row is None:
        message = f"The model {full_name!r} has no version {version}. Its newest is {rows[0].version}."
        raise NotFound(message, code="unknown_model")
    return row


def find_name(session: Session, tenant_id: int, name: str) -> ModelNameRow | None:
    """Whoever may see it, and even if all its versions have been deleted."""
    return session.scalar(select(ModelNameRow).filter_by(tenant_id=tenant_id, name=name))


def newest_version(session: Session, named: ModelNameRow | None) -> ModelRow | None:
    versions = select(ModelRow).where(ModelRow.name_id == named.id) if named and named.id else None
    return None if versions is None else session.scalar(versions.order_by(ModelRow.version.desc()).limit(1))
