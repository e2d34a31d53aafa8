"""What a job's replicas have used, over time."""

from collections.abc import Sequence
from typing import Any

from trainshed.agent.usage.history import Sample, merge, parse
from trainshed.jobfolder.layout import read_end
from trainshed.scheduler.model import Slot
from trainshed.services.cluster import load_placement
from trainshed.services.context import Caller, Context
from trainshed.services.jobs import find_job
from trainshed.spec.errors import NotFound
from trainshed.spec.usage import GpuUsage, ReplicaUsage, Usage

_MAX_FILE_BYTES = 2**25
_COLUMNS = ("seconds", "cpus", "memory_bytes", "sent_bytes_per_second", "received_bytes_per_second")


def get_usage(ctx: Context, caller: Caller, job_id: str, attempt: int | None, max_points: int | None) -> Usage:
    """Of one attempt, which is the latest unless another is named."""
    with ctx.db.read() as session:
        job = find_job(session, caller, job_id)
        placements = {each.number: each.placement for each in job.attempts}
    if attempt is not None and attempt not in placements:
        raise NotFound(f"attempt: this job has no attempt {attempt}. It has had {job.attempt}.", field="attempt")
    number, replicas = attempt or job.attempt, []
    for slot in load_placement(placements[number]) if number in placements else ():
        samples = list(parse(read_end(ctx.folder(job_id).replica(number, slot.replica).usage, _MAX_FILE_BYTES)))
        replicas.append(_view(number, slot, merge(samples, max_points or len(samples))))
    return Usage(replicas=replicas)


def _view(attempt: int, slot: Slot, samples: Sequence[Sample]) -> ReplicaUsage:
    def column(name: str) -> list[Any]:
        return [sample.get(name) for sample in samples]

    gpus = [
        GpuUsage(index=index, percent=column(f"gpu{index}_percent"), memory_bytes=column(f"gpu{index}_memory_bytes"))
        for index in slot.gpus
    ]
    columns = {name: column(name) for name in _COLUMNS}
    return ReplicaUsage(attempt=attempt, replica=slot.replica, times=column("time"), gpus=gpus, **columns)
