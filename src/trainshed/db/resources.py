"""The tables of what administrators set up. Settings are stored as their spec writes them."""

from typing import Any

from sqlalchemy import ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from trainshed.db.base import Base


class EntryRow(Base):
    """A pool, queue, flavor, environment or storage, or what was chosen for a node. Jobs refer to them by name."""

    __tablename__ = "catalog"
    __table_args__ = (UniqueConstraint("kind", "name"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    kind: Mapped[str]
    name: Mapped[str]
    settings: Mapped[dict[str, Any]]
    #: An S3 storage's keys.
    encrypted: Mapped[bytes | None]


class PolicyRow(Base):
    __tablename__ = "policies"
    __table_args__ = (UniqueConstraint("tenant_id", "project_id"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    tenant_id: Mapped[int] = mapped_column(ForeignKey("tenants.id"))
    #: None for the tenant's own policy.
    project_id: Mapped[int | None] = mapped_column(ForeignKey("projects.id", ondelete="CASCADE"))
    settings: Mapped[dict[str, Any]]
