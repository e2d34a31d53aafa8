"""Nodes, and what an administrator may change about one."""

from typing import Literal

from trainshed.spec.catalog import Amount
from trainshed.spec.fields import EntryName, Input
from trainshed.spec.job import Gpus
from trainshed.spec.replies import Reply


class NodeChange(Input):
    """What is left out stays as it is."""

    pool: EntryName | None = None
    scenario: Literal["training", "inference", "development"] | None = None
    """Only nodes marked `training` take jobs."""
    cordoned: bool | None = None
    """Takes no new job. Setting it to false also ends a drain."""
    draining: bool | None = None
    """Is cordoned, and its jobs are stopped gracefully and queued again."""
    reserve_gpus: list[Gpus] | None = None
    """Cards to keep for other uses. A job that holds one keeps it until it ends."""
    reclaim_gpus: list[Gpus] | None = None


class Card(Reply):
    index: int
    state: str
    """`free`, `in_use`, `reserved`, or `used_outside` by a process that is not a job."""


class NodeStatus(Reply):
    name: str
    pool: str
    scenario: str
    state: str
    """`ready`, `cordoned`, `draining`, or `unavailable` for a node that its cluster finds unwell."""
    architecture: str
    vendor: str | None
    accelerator: str | None
    total: Amount
    free: Amount
    gpus: list[Card]
