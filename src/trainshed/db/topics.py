"""The tables of notifications. Notifiers are in the catalog."""

import secrets
from typing import Any

from sqlalchemy import ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from trainshed.db.base import Base
from trainshed.db.people import TenantRow, UserRow


class TopicRow(Base):
    __tablename__ = "topics"
    __table_args__ = (UniqueConstraint("tenant_id", "name"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    tenant_id: Mapped[int] = mapped_column(ForeignKey("tenants.id"))
    owner_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    name: Mapped[str]

    tenant: Mapped[TenantRow] = relationship()
    owner: Mapped[UserRow] = relationship()
    subscriptions: Mapped[list["SubscriptionRow"]] = relationship(
        back_populates="topic", order_by="SubscriptionRow.created_at", cascade="all, delete-orphan"
    )


class SubscriptionRow(Base):
    __tablename__ = "subscriptions"

    id: Mapped[str] = mapped_column(primary_key=True, default=lambda: secrets.token_hex(6))
    topic_id: Mapped[int] = mapped_column(ForeignKey("topics.id"), index=True)
    owner_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    notifier: Mapped[str]
    address: Mapped[str | None]
    events: Mapped[list[Any]]
    created_at: Mapped[float]

    topic: Mapped[TopicRow] = relationship(back_populates="subscriptions")
    owner: Mapped[UserRow] = relationship()


class DeliveryRow(Base):
    __tablename__ = "deliveries"
    __table_args__ = (Index(None, "subscription_id", "serial"), Index(None, "status", "subscription_id", "job_id"))

    serial: Mapped[int] = mapped_column(primary_key=True)
    #: Random, so that it means nothing else to a receiver after a restore, or beside another server's.
    id: Mapped[str] = mapped_column(unique=True, default=lambda: f"msg_{secrets.token_hex(12)}")
    subscription_id: Mapped[str] = mapped_column(ForeignKey("subscriptions.id", ondelete="CASCADE"))
    #: No foreign key: a message outlives its job.
    job_id: Mapped[str | None]
    event: Mapped[str]
    #: The facts as they were at the event.
    content: Mapped[dict[str, Any]]
    status: Mapped[str]
    tries: Mapped[int] = mapped_column(default=0)
    error: Mapped[str | None]
    created_at: Mapped[float]
    next_try_at: Mapped[float]
    ended_at: Mapped[float | None]

    subscription: Mapped[SubscriptionRow] = relationship()
