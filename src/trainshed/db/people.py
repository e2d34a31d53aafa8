"""The tables of tenants and their users."""

import secrets

from sqlalchemy import ForeignKey, Index, LargeBinary, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from trainshed.db.base import Base


class TenantRow(Base):
    __tablename__ = "tenants"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)


class ProjectRow(Base):
    __tablename__ = "projects"
    # SQLite would give a deleted project's id to the next one, while a slow import may still hold it.
    __table_args__ = (UniqueConstraint("tenant_id", "name"), {"sqlite_autoincrement": True})

    id: Mapped[int] = mapped_column(primary_key=True)
    tenant_id: Mapped[int] = mapped_column(ForeignKey("tenants.id"))
    name: Mapped[str]


class UserRow(Base):
    __tablename__ = "users"

    id: Mapped[int] = mapped_column(primary_key=True)
    tenant_id: Mapped[int] = mapped_column(ForeignKey("tenants.id"))
    name: Mapped[str] = mapped_column(unique=True)
    role: Mapped[str]
    password_hash: Mapped[str | None]
    disabled: Mapped[bool] = mapped_column(default=False)

    tenant: Mapped[TenantRow] = relationship()


class TokenRow(Base):
    __tablename__ = "tokens"

    #: Random, so that a revoked token's id never comes to mean another. It is no secret.
    id: Mapped[str] = mapped_column(primary_key=True, default=lambda: secrets.token_hex(6))
    owner_id: Mapped[int] = mapped_column(ForeignKey("users.id"), index=True)
    name: Mapped[str]
    kind: Mapped[str]
    sha256: Mapped[str] = mapped_column(unique=True)
    #: The token that a login was made with, and ends with.
    parent_id: Mapped[str | None] = mapped_column(ForeignKey("tokens.id", ondelete="CASCADE"), index=True)
    created_at: Mapped[float]
    expires_at: Mapped[float | None]

    owner: Mapped[UserRow] = relationship()


class SecretRow(Base):
    """Has a `user_id` if it is personal, or else a `project_id`."""

    __tablename__ = "secrets"
    __table_args__ = (UniqueConstraint("user_id", "name"), UniqueConstraint("project_id", "name"))

    id: Mapped[int] = mapped_column(primary_key=True)
    user_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"))
    project_id: Mapped[int | None] = mapped_column(ForeignKey("projects.id"))
    #: Who first set it.
    owner_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    name: Mapped[str]
    encrypted: Mapped[bytes] = mapped_column(LargeBinary)
    updated_at: Mapped[float]

    project: Mapped[ProjectRow | None] = relationship()
    owner: Mapped[UserRow] = relationship(foreign_keys=owner_id)


class AuditRow(Base):
    __tablename__ = "audit"
    __table_args__ = (Index(None, "tenant_id", "id"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    time: Mapped[float]
    tenant_id: Mapped[int | None] = mapped_column(ForeignKey("tenants.id"))
    #: By name, so that an entry reads the same whatever becomes of the user.
    user: Mapped[str | None]
    action: Mapped[str]
    subject: Mapped[str]
    detail: Mapped[str]

    tenant: Mapped[TenantRow | None] = relationship()
