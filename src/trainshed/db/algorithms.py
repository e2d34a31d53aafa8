"""The table of algorithms."""

from typing import Any

from sqlalchemy import ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from trainshed.db.base import Base
from trainshed.db.people import UserRow


class AlgorithmRow(Base):
    """One immutable version. It stays when it is deleted, so that a job's NAME@VERSION never means another."""

    __tablename__ = "algorithms"
    __table_args__ = (UniqueConstraint("tenant_id", "name", "version"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    tenant_id: Mapped[int] = mapped_column(ForeignKey("tenants.id"))
    owner_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    name: Mapped[str]
    version: Mapped[int]
    template: Mapped[dict[str, Any]]
    description: Mapped[str]
    resource_types: Mapped[list[Any]]
    flavors: Mapped[list[Any]]
    #: An administrator saved it, so it may run unconfined.
    trusted: Mapped[bool]
    created_at: Mapped[float]
    deleted_at: Mapped[float | None]

    owner: Mapped[UserRow] = relationship()

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"
