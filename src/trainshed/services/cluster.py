"""The database's and the back end's facts, in the scheduler's terms."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from trainshed.db.jobs import AttemptRow, JobRow
from trainshed.scheduler.model import (
    TRAINING,
    Cluster,
    Demand,
    Holder,
    Node,
    Placement,
    Pool,
    Queue,
    Request,
    Slot,
    Toleration,
)
from trainshed.services.context import Context
from trainshed.services.entries import DEFAULT, entries, outgrown_default_queue, stored_settings
from trainshed.spec.catalog import PoolSpec, QueueSpec
from trainshed.spec.status import ACTIVE, Status

NODE = "node"

CURRENT_ATTEMPT = (AttemptRow.job_serial == JobRow.serial) & (AttemptRow.number == JobRow.attempt)
ACTIVE_ATTEMPTS = select(JobRow, AttemptRow).join(AttemptRow, CURRENT_ATTEMPT).where(JobRow.status.in_(ACTIVE))


@dataclass(frozen=True)
class NodeSettings:
    """What an administrator has chosen for a node."""

    pool: str = DEFAULT
    scenario: str = TRAINING
    cordoned: bool = False
    draining: bool = False
    reserved_gpus: Sequence[int] = ()


def node_settings(session: Session) -> dict[str, NodeSettings]:
    return {name: NodeSettings(**settings) for name, settings in stored_settings(session, NODE).items()}


def load_cluster(
    ctx: Context,
    session: Session,
    nodes: Sequence[Node],
    holders: Iterable[Holder] = (),
    chosen: Mapping[str, NodeSettings] | None = None,
) -> Cluster:
    """`nodes` come from the back end, which is asked before the transaction begins."""
    chosen, queues = node_settings(session) if chosen is None else chosen, entries(session, QueueSpec)
    closed_to = {DEFAULT: outgrown_default_queue(queues)}
    holders = tuple(holders)
    held = {(slot.node, card) for holder in holders for slot in holder.placement for card in slot.gpus}
    return Cluster(
        nodes=tuple(_with_settings(node, chosen.get(node.name, NodeSettings()), held) for node in nodes),
        pools={name: Pool(name, frozenset(pool.tenants)) for name, pool in entries(session, PoolSpec).items()},
        queues={name: queue_of(queue, closed_to.get(name, ())) for name, queue in queues.items()},
        holders=holders,
        served=ctx.memory.served,
        claimants=ctx.memory.claimants,
        overtaken=ctx.memory.overtaken,
    )


def load_busy_cluster(ctx: Context, session: Session, nodes: Sequence[Node]) -> Cluster:
    """With the jobs that hold resources."""
    holders = [holder_of(job, attempt, ctx.clock()) for job, attempt in session.execute(ACTIVE_ATTEMPTS)]
    return load_cluster(ctx, session, nodes, holders)


def all_queues(ctx: Context) -> list[Queue]:
    with ctx.db.read() as session:
        return [queue_of(queue) for queue in entries(session, QueueSpec).values()]


def request_of(job: JobRow) -> Request:
    return Request(job.id, serial=job.serial, queue=job.queue, priority=job.priority, **request_fields(job.request))


def request_fields(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Those that have no column of their own."""
    return {**stored, "gang": tuple(map(_demand, stored["gang"]))}


def request_columns(request: Request) -> dict[str, Any]:
    """A request's stored form. What is searched or changed has a column of its own."""
    rest = asdict(request)
    del rest["job_id"], rest["serial"]
    return {"queue": rest.pop("queue"), "priority": rest.pop("priority"), "request": rest}


def holder_of(job: JobRow, attempt: AttemptRow, now: float) -> Holder:
    return Holder(
        request_of(job),
        load_placement(attempt.placement),
        run_seconds=seconds_run(attempt.started_at, now),
        stopping=job.status == Status.STOPPING,
        evicted_for=attempt.evicted_for,
    )


def seconds_run(started_at: float | None, now: float) -> float:
    return 0.0 if started_at is None else max(now - started_at, 0)


def load_placement(stored: list[Any]) -> Placement:
    return tuple(Slot(**{**slot, "gpus": tuple(slot["gpus"])}) for slot in stored)


def _demand(stored: Mapping[str, Any]) -> Demand:
    selector = tuple((key, value) for key, value in stored.get("node_selector", ()))
    tolerations = tuple(Toleration(*each) for each in stored.get("tolerations", ()))
    return Demand(**{**stored, "node_selector": selector, "tolerations": tolerations})


def _with_settings(node: Node, chosen: NodeSettings, held: Container[tuple[str, int]]) -> Node:
    if node.labels:  # they give its pool and scenario. A cluster tells how many cards others have, but not which
        spare = sorted(node.gpus, key=lambda card: ((node.name, card) in held, -card))
        busy = frozenset(spare[: len(node.busy_gpus)])
        return replace(node, cordoned=node.cordoned or chosen.cordoned or chosen.draining, busy_gpus=busy)
    return replace(
        node,
        pool=chosen.pool,
        scenario=chosen.scenario,
        cordoned=chosen.cordoned or chosen.draining,
        reserved_gpus=frozenset(chosen.reserved_gpus).intersection(node.gpus),
    )


def queue_of(spec: QueueSpec, closed_to: Iterable[str] = ()) -> Queue:
    return Queue(
        name=spec.name,
        weight=spec.weight,
        max_millicpus=None if spec.max_cpu is None else round(spec.max_cpu * 1000),
        max_memory_bytes=spec.max_memory,
        max_gpus=spec.max_gpu,
        reclaimable=spec.reclaim,
        pool=spec.pool,
        tenants=frozenset(spec.tenants),
        closed_to=frozenset(closed_to),
    )
