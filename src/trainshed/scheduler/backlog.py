"""The waiting jobs, in batches of those that are alike.

Once one job of a batch is blocked the rest are too, so a pass's cost goes by the number of batches.
"""

from bisect import bisect_left, insort
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple
from weakref import WeakValueDictionary

from trainshed.scheduler.model import Gang, Request
from trainshed.scheduler.shape import Job, Shape


def seniority(request: Request) -> tuple[int, int, str]:
    return -request.priority, request.serial, request.job_id


class Likeness(NamedTuple):
    """What the jobs of a batch have in common."""

    shape: Shape
    tenant: str
    queue: str
    pool: str | None
    user: str

    @staticmethod
    def of(job: Job) -> "Likeness":
        request = job.request
        return Likeness(job.shape, request.tenant, request.queue, request.pool, request.user)


class Backlog:
    """Its owner may keep it from pass to pass. The scheduler only reads it."""

    def __init__(self, requests: Iterable[Request] = ()) -> None:
        #: None is empty, and each is in the order of `seniority`.
        self.batches: dict[Likeness, list[Job]] = {}
        self.jobs: dict[str, Job] = {}
        self._shapes: WeakValueDictionary[tuple[Gang, int | None], Shape] = WeakValueDictionary()
        for request in sorted(requests, key=seniority):
            self.batches.setdefault(Likeness.of(job := self._note(request)), []).append(job)

    @staticmethod
    def of(waiting: "Waiting") -> "Backlog":
        return waiting if isinstance(waiting, Backlog) else Backlog(waiting)

    def put(self, request: Request) -> None:
        """In place of the job of the same id, if there is one."""
        self.discard(request.job_id)
        job = self._note(request)
        insort(self.batches.setdefault(Likeness.of(job), []), job, key=job_seniority)

    def discard(self, job_id: str) -> None:
        if (job := self.jobs.pop(job_id, None)) is not None:
            batch = self.batches[likeness := Likeness.of(job)]
            del batch[bisect_left(batch, seniority(job.request), key=job_seniority)]
            if not batch:
                del self.batches[likeness]

    def _note(self, request: Request) -> Job:
        shape = self._shapes.get((request.gang, request.min_available))
        if shape is None:
            shape = self._shapes[request.gang, request.min_available] = Shape.of(request)
        job = self.jobs[request.job_id] = Job(request, shape)
        return job


#: In any order.
Waiting = Backlog | Iterable[Request]


def job_seniority(job: Job) -> tuple[int, int, str]:
    return seniority(job.request)


def without(batch: Iterable[Job], job_ids: Collection[str]) -> Iterator[Job]:
    return (job for job in batch if job.request.job_id not in job_ids)
