"""The tables of jobs."""

from typing import Any

from sqlalchemy import BigInteger, ForeignKey, Index, UniqueConstraint, text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from trainshed.db.base import Base, Owned
from trainshed.db.people import ProjectRow, TenantRow, UserRow


def _list_index(*columns: str, in_bin: bool = False) -> Index:
    """Gives a page of a list without a look at other jobs, however few of them its filter leaves."""
    rows = text(f"released_at IS {'NOT NULL' if in_bin else 'NULL'}")
    name = "_".join(("ix_jobs", "released" if in_bin else "listed", *columns))
    return Index(name, *columns, "serial", sqlite_where=rows)  # `postgresql.connect` adds its own


class JobRow(Owned, Base):
    __tablename__ = "jobs"
    __table_args__ = (
        UniqueConstraint("owner_id", "request_key"),
        Index(None, "status", "serial", "released_at"),
        Index(None, "name", "tenant_id", "serial"),
        Index(None, "owner_id", "status"),
        _list_index("kind"),
        _list_index("tenant_id"),
        _list_index("tenant_id", "kind"),
        _list_index("tenant_id", "status"),
        _list_index("tenant_id", "project_id"),
        _list_index(in_bin=True),
        _list_index("tenant_id", in_bin=True),
        # Or SQLite would give a purged job's serial to the next one.
        {"sqlite_autoincrement": True},
    )

    #: The order of submission. Users see only `id`.
    serial: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str] = mapped_column(unique=True)
    kind: Mapped[str]
    queue: Mapped[str]
    name: Mapped[str]
    priority: Mapped[int]
    spec: Mapped[dict[str, Any]]
    #: What the scheduler is asked for, with flavors and defaults filled in.
    request: Mapped[dict[str, Any]]
    #: Whether its owner was an administrator at submission. A later promotion does not unconfine it.
    trusted: Mapped[bool]
    #: The client's Idempotency-Key, and a hash of what was sent with it.
    request_key: Mapped[str | None]
    request_sha256: Mapped[str | None]

    status: Mapped[str]
    message: Mapped[str]
    attempt: Mapped[int] = mapped_column(default=0)
    retries_spent: Mapped[int] = mapped_column(default=0)
    #: A user asked for a stop, so the job is not queued again however its attempt ends.
    stop_requested: Mapped[bool] = mapped_column(default=False)
    #: And that without a grace period.
    kill_requested: Mapped[bool] = mapped_column(default=False)
    #: Over the attempts that have ended.
    run_seconds: Mapped[float] = mapped_column(default=0.0)
    evaluation_job_id: Mapped[str | None]
    #: Of the last attempt that ended. `uploading` only on a job that has ended, and is uploaded all the same.
    upload_status: Mapped[str | None] = mapped_column(index=True)
    upload_error: Mapped[str | None]
    logs_removed_at: Mapped[float | None]
    #: Set while it is in the recycle bin.
    released_at: Mapped[float | None]
    #: The end of its back-off, while it is queued after a fault.
    retry_at: Mapped[float | None]
    created_at: Mapped[float]
    #: When it last entered the queue.
    queued_at: Mapped[float]
    started_at: Mapped[float | None]
    ended_at: Mapped[float | None]

    tenant: Mapped[TenantRow] = relationship()
    project: Mapped[ProjectRow] = relationship()
    owner: Mapped[UserRow] = relationship()
    attempts: Mapped[list["AttemptRow"]] = relationship(order_by="AttemptRow.number")


class AttemptRow(Owned, Base):
    __tablename__ = "attempts"

    job_serial: Mapped[int] = mapped_column(ForeignKey("jobs.serial"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    placement: Mapped[list[Any]]
    #: Each node's score, or why it could not take the job, when the attempt was placed.
    node_verdicts: Mapped[list[Any]]
    #: The waiting job that it was preempted for.
    evicted_for: Mapped[str | None]
    addresses: Mapped[dict[str, Any]]
    #: How many of the set-up's progress lines have become events.
    progress_lines: Mapped[int] = mapped_column(default=0)
    #: Set as soon as the attempt is stopping; `ended_at` only when all its processes are gone.
    end_reason: Mapped[str | None]
    end_message: Mapped[str | None]
    exit_code: Mapped[int | None]
    failed_replica: Mapped[str | None]
    #: A `spec.explanation.Diagnosis`. While the attempt runs, only a suspected hang sets it.
    diagnosis: Mapped[dict[str, Any] | None]
    #: The `spec.stacks.Stacks` that were last taken in a long silence.
    stacks: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)
    #: The last long spell without progress: when it began, and how much the attempt had reported by then.
    quiet_since: Mapped[float | None]
    quiet_bytes: Mapped[int | None] = mapped_column(BigInteger)
    last_step: Mapped[int | None] = mapped_column(BigInteger)
    total_steps: Mapped[int | None] = mapped_column(BigInteger)
    #: The step of the checkpoint that it carried on from.
    resumed_from_step: Mapped[int | None] = mapped_column(BigInteger)
    queued_at: Mapped[float]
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


class PurgeRow(Base):
    """A purged job whose files are still to be removed."""

    __tablename__ = "purges"

    job_id: Mapped[str] = mapped_column(primary_key=True)
    tenant_id: Mapped[int] = mapped_column(ForeignKey("tenants.id"))
    #: The hashes of its code snapshot and other uploaded files.
    uploads: Mapped[list[Any]]
