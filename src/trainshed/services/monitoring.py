"""Figures about the whole installation, for Prometheus. No label holds anything that a member names."""

import hmac
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from trainshed.db.faults import passing_fault
from trainshed.db.jobs import AttemptRow, JobRow
from trainshed.db.topics import DeliveryRow
from trainshed.scheduler.model import Cluster
from trainshed.services import amounts
from trainshed.services.accounts import authenticate
from trainshed.services.cluster import load_busy_cluster
from trainshed.services.context import Context
from trainshed.services.entries import entries
from trainshed.services.health import health
from trainshed.services.permissions import require
from trainshed.spec.catalog import QueueSpec
from trainshed.spec.health import OK
from trainshed.spec.roles import Role
from trainshed.spec.status import EndReason, Status
from trainshed.spec.topic import DeliveryStatus
from trainshed.version import __version__


@dataclass(frozen=True)
class Figure:
    name: str
    about: str
    labels: tuple[str, ...]
    #: By tuples of the labels' values.
    values: Mapping[Any, float]
    kind: Literal["gauge", "counter"] = "gauge"


def figures(ctx: Context, token: str | None) -> list[Figure]:
    """With the `metrics_token`, this works without the database too, and leaves out what only that knows."""
    own = ctx.settings.metrics_token
    if not (own and token and hmac.compare_digest(own.encode(), token.encode())):
        require(authenticate(ctx, token, same_machine=False), Role.ADMIN, "read the server's metrics")
    found, nodes = list(_of_the_server(ctx)), ctx.nodes()
    try:
        if health(ctx).checks["database"] == OK:
            with ctx.db.read() as session:
                cluster = load_busy_cluster(ctx, session, nodes)
                found += [*_of_the_work(ctx, session), *_of_the_nodes(cluster)]
    except Exception as error:
        if passing_fault(error) is None:
            raise
    return found


def _of_the_server(ctx: Context) -> Iterator[Figure]:
    vitals, disk = ctx.vitals, shutil.disk_usage(ctx.home.jobs if ctx.home.jobs.exists() else ctx.home.path)
    checks = {(name,): float(verdict == OK) for name, verdict in health(ctx).checks.items()}
    yield Figure("build_info", "The server's release.", ("version",), {(__version__,): 1})
    yield Figure("healthy", "1 if that check of /healthz passes.", ("check",), checks)
    if ctx.cluster is not None:
        yield Figure("cluster_reachable", "1 if the cluster answers.", (), {(): float(ctx.cluster.problem() is None)})
    yield Figure("disk_free_bytes", "Free space where the jobs' folders are.", (), {(): disk.free})
    yield Figure("disk_size_bytes", "The size of that disk.", (), {(): disk.total})
    yield Figure("controller_passes", "Passes of the controller.", (), {(): vitals.passes}, "counter")
    yield Figure("controller_failed_passes", "Passes that failed.", (), {(): vitals.failed_passes}, "counter")
    yield Figure("controller_pass_seconds", "Time spent in passes.", (), {(): vitals.pass_seconds}, "counter")


def _of_the_work(ctx: Context, session: Session) -> Iterator[Figure]:
    queues = entries(session, QueueSpec)
    jobs = {(queue, str(status)): 0 for queue in queues for status in Status}
    waits = {(queue,): 0.0 for queue in queues}
    since = func.min(func.coalesce(JobRow.queued_at, JobRow.created_at))
    by_queue = select(JobRow.queue, JobRow.status, func.count(), since).group_by(JobRow.queue, JobRow.status)
    for queue, status, number, oldest in session.execute(by_queue.where(JobRow.released_at.is_(None))):
        jobs[queue, status] = number
        if status == Status.QUEUED:
            waits[queue,] = max(ctx.clock() - oldest, 0)
    yield Figure("jobs", "Jobs, without those in the recycle bin.", ("queue", "status"), jobs)
    yield Figure("longest_wait_seconds", "How long the oldest queued job has waited.", ("queue",), waits)

    ended = select(AttemptRow.end_reason, func.count()).where(AttemptRow.ended_at.is_not(None))
    reasons = Counter(dict(session.execute(ended.group_by(AttemptRow.end_reason)).all()))
    about = "Attempts that have ended, of jobs that have not been purged."
    yield Figure("ended_attempts", about, ("reason",), {(reason,): reasons[reason] for reason in EndReason})

    sent = Counter(dict(session.execute(select(DeliveryRow.status, func.count()).group_by(DeliveryRow.status)).all()))
    about = "Notifications that wait, or ended in the last 30 days."
    yield Figure("deliveries", about, ("status",), {(status,): sent[status] for status in DeliveryStatus})


def _of_the_nodes(cluster: Cluster) -> Iterator[Figure]:
    slots = [slot for holder in cluster.holders for slot in holder.placement]
    by_state = {}
    for node in cluster.nodes:
        by_state[node.name, "total"] = amounts.capacity(node)
        by_state[node.name, "held"] = amounts.held(slot for slot in slots if slot.node == node.name)
        by_state[node.name, "free"] = amounts.free(cluster, node)
    for name, field, about in (
        ("cpus", "cpu", "CPUs"),
        ("memory_bytes", "memory_bytes", "Memory"),
        ("gpus", "gpu", "GPUs"),
    ):
        values = {key: getattr(amount, field) for key, amount in by_state.items()}
        yield Figure(f"node_{name}", f"{about}: in total, held by jobs, and free for one.", ("node", "state"), values)
