"""The tables. Every change to them needs a migration; a test compares the two. Times are seconds since 1970, UTC."""

from typing import Any, ClassVar

from sqlalchemy import JSON, BigInteger, Double, ForeignKey, Index, MetaData, Text, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship


class Base(DeclarativeBase):
    # Constraints need names, or a migration could not change them on SQLite.
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map: ClassVar = {str: Text, float: Double, dict[str, Any]: JSON, list[Any]: JSON}


class Owned:
    """Whose a row is."""

    tenant_id: Mapped[int] = mapped_column(ForeignKey("tenants.id"))
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"))
    owner_id: Mapped[int] = mapped_column(ForeignKey("users.id"))

    def ownership(self) -> dict[str, int]:
        return {"tenant_id": self.tenant_id, "project_id": self.project_id, "owner_id": self.owner_id}


class TenantRow(Base):
    __tablename__ = "tenants"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)


class ProjectRow(Base):
    __tablename__ = "projects"
    __table_args__ = (UniqueConstraint("tenant_id", "name"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    tenant_id: Mapped[int] = mapped_column(ForeignKey("tenants.id"))
    name: Mapped[str]


class QueueRow(Base):
    __tablename__ = "queues"
    __table_args__ = (UniqueConstraint("tenant_id", "name"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    tenant_id: Mapped[int] = mapped_column(ForeignKey("tenants.id"))
    name: Mapped[str]


class UserRow(Base):
    __tablename__ = "users"

    id: Mapped[int] = mapped_column(primary_key=True)
    tenant_id: Mapped[int] = mapped_column(ForeignKey("tenants.id"))
    name: Mapped[str] = mapped_column(unique=True)
    role: Mapped[str]


class TokenRow(Base):
    __tablename__ = "tokens"

    id: Mapped[int] = mapped_column(primary_key=True)
    owner_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    name: Mapped[str]
    sha256: Mapped[str] = mapped_column(unique=True)


class JobRow(Owned, Base):
    __tablename__ = "jobs"
    __table_args__ = (
        UniqueConstraint("owner_id", "request_key"),
        Index(None, "status", "priority", "serial"),
        Index(None, "tenant_id", "serial"),
        Index(None, "tenant_id", "name"),
    )

    #: The order of submission. Users see only `id`.
    serial: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str] = mapped_column(unique=True)
    queue_id: Mapped[int] = mapped_column(ForeignKey("queues.id"))
    name: Mapped[str]
    priority: Mapped[int]
    spec: Mapped[dict[str, Any]]
    #: What the spec's resources came to, with defaults filled in.
    gang: Mapped[list[Any]]
    #: The client's Idempotency-Key, and a hash of what was sent with it.
    request_key: Mapped[str | None]
    request_sha256: Mapped[str | None]

    status: Mapped[str]
    message: Mapped[str]
    attempt: Mapped[int] = mapped_column(default=0)
    retries_spent: Mapped[int] = mapped_column(default=0)
    #: A user asked for a stop, so the job is not queued again however its attempt ends.
    stop_requested: Mapped[bool] = mapped_column(default=False)
    #: Over the attempts that have ended.
    run_seconds: Mapped[float] = mapped_column(default=0.0)
    evaluation_job_id: Mapped[str | None]
    created_at: Mapped[float]
    started_at: Mapped[float | None]
    ended_at: Mapped[float | None]

    tenant: Mapped[TenantRow] = relationship()
    project: Mapped[ProjectRow] = relationship()
    queue: Mapped[QueueRow] = relationship()
    owner: Mapped[UserRow] = relationship()
    attempts: Mapped[list["AttemptRow"]] = relationship(order_by="AttemptRow.number")


class AttemptRow(Owned, Base):
    __tablename__ = "attempts"

    job_serial: Mapped[int] = mapped_column(ForeignKey("jobs.serial"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    placement: Mapped[list[Any]]
    addresses: Mapped[dict[str, Any]]
    #: How many of the set-up's progress lines have become events.
    progress_lines: Mapped[int] = mapped_column(default=0)
    #: Set as soon as the attempt is stopping; `ended_at` only when all its processes are gone.
    end_reason: Mapped[str | None]
    end_message: Mapped[str | None]
    exit_code: Mapped[int | None]
    failed_replica: Mapped[str | None]
    last_step: Mapped[int | None] = mapped_column(BigInteger)
    total_steps: Mapped[int | None] = mapped_column(BigInteger)
    started_at: Mapped[float | None]
    ended_at: Mapped[float | None]


class EventRow(Owned, Base):
    __tablename__ = "events"
    __table_args__ = (Index(None, "job_serial", "id"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    job_serial: Mapped[int] = mapped_column(ForeignKey("jobs.serial"))
    attempt: Mapped[int]
    time: Mapped[float]
    type: Mapped[str]
    message: Mapped[str]


class DatasetRow(Owned, Base):
    """One immutable version. Its records lie in a file named by their hash."""

    __tablename__ = "datasets"
    __table_args__ = (UniqueConstraint("tenant_id", "name", "version"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    version: Mapped[int]
    sha256: Mapped[str]
    #: The hash of the list of skipped rows, if any were.
    skipped_sha256: Mapped[str | None]
    size_bytes: Mapped[int] = mapped_column(BigInteger)
    records: Mapped[int] = mapped_column(BigInteger)
    skipped: Mapped[int] = mapped_column(BigInteger)
    stages: Mapped[list[Any]]
    form: Mapped[str]
    file_format: Mapped[str]
    filename: Mapped[str]
    problems: Mapped[list[Any]]
    notes: Mapped[list[Any]]
    created_at: Mapped[float]

    project: Mapped[ProjectRow] = relationship()
    owner: Mapped[UserRow] = relationship()
