"""`client.jobs`. A method imports what only it needs, since a command waits for every type that is loaded."""

from __future__ import annotations

import os
import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from trainshed.client.connection import Connection, Outage
from trainshed.spec.errors import InvalidInput
from trainshed.spec.replies import Event, Job, JobCheck, JobSetup, Page, PurgedJob, StatusCount, Whoami

if TYPE_CHECKING:
    from trainshed.client.draft import JobLike
    from trainshed.spec.attempts import Attempts
    from trainshed.spec.comparison import Comparison
    from trainshed.spec.explanation import Explanation
    from trainshed.spec.metrics import Metrics
    from trainshed.spec.report import Report
    from trainshed.spec.stacks import Stacks
    from trainshed.spec.tensorboard import TensorBoard
    from trainshed.spec.usage import Usage

_LONG_POLL_SECONDS = 20.0


def job_path(job_id: str) -> str:
    if not isinstance(job_id, str) or not job_id:
        raise InvalidInput(f"Give a job's id, such as `job.id`, not {job_id!r:.40}.", field="job_id")
    return f"/jobs/{quote(job_id, safe='', errors='replace')}"


class Jobs:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def create(self, job: JobLike, *, request_key: str | None = None) -> Job:
        """Queues a typed spec, a mapping, or `Draft.from_file("job.yaml")`.

        However often the request has to be sent, it makes one job. Give a `request_key` of your own for the same
        promise across calls.
        """
        from trainshed.client.algorithms import prepared_job
        from trainshed.client.draft import Draft

        with prepared_job(self._connection, Draft.of(job)) as body:
            return self._connection.call(Job, "POST", "/jobs", body=body, headers=_once(request_key))

    def check(self, job: JobLike, *, manifests: bool = False) -> JobCheck:
        """Raises whatever `create` would raise, and queues nothing."""
        from trainshed.client.algorithms import prepared_job
        from trainshed.client.draft import Draft

        with prepared_job(self._connection, Draft.of(job)) as body:
            query = {"manifests": manifests}
            return self._connection.call(JobCheck, "POST", "/jobs/check", query=query, body=body, patience_seconds=None)

    def upload_code(self, folder: str | os.PathLike[str]) -> str:
        """Sends a snapshot ahead of its job, and returns what that gives as its `code`."""
        from trainshed.client.submitting import upload_folder

        limit = self._connection.call(Whoami, "GET", "/whoami").max_code_bytes
        return upload_folder(self._connection, Path(folder), limit)

    def resubmit(self, job_id: str, changes: Mapping[str, Any] | None = None) -> Job:
        """A new job with the same spec, snapshot and dataset versions, but for `changes`, which go by dotted path."""
        from trainshed.client.evaluation_files import with_evaluation_files
        from trainshed.client.requirements import read_requirements
        from trainshed.spec.changes import Resubmission
        from trainshed.spec.parse import parse_input

        changes = with_evaluation_files(self._connection, changes or {}, Path.cwd())
        if isinstance(file := changes.get("requirements"), str):
            changes["requirements"] = read_requirements(Path(os.path.expanduser(file)))
        body = {"changes": parse_input(Resubmission, {"changes": changes}).changes}
        return self._connection.call(Job, "POST", f"{job_path(job_id)}/resubmit", body=body, headers=_once(None))

    def get(self, job_id: str) -> Job:
        return self._connection.call(Job, "GET", job_path(job_id))

    def find(self, id_or_name: str, *, project: str | None = None, released: bool = False) -> Job:
        """Raises InvalidInput if several jobs have that name. With `released`, a name is one in the recycle bin."""
        query = {"job": id_or_name, "project": project, "released": released}
        return self._connection.call(Job, "GET", "/jobs/find", query=query)

    def list(
        self,
        *,
        status: str | Iterable[str] = (),
        kind: str | Iterable[str] = (),
        project: str | None = None,
        tenant: str | None = None,
        search: str | None = None,
        limit: int = 100,
        cursor: str | None = None,
        released: bool = False,
    ) -> Page[Job]:
        """Newest first. With `released`, the jobs in the recycle bin in place of the others.

        Each word of `search` is in a job's name or owner, or begins its id. An administrator gets the jobs of all
        tenants, unless one is named.
        """
        wanted = {"status": _several(status), "kind": _several(kind), "project": project, "tenant": tenant}
        query = wanted | {"search": search, "limit": limit, "cursor": cursor, "released": released}
        return self._connection.call(Page[Job], "GET", "/jobs", query=query)

    def counts(self, *, project: str | None = None, tenant: str | None = None) -> dict[str, int]:
        """By status, without the jobs in the recycle bin."""
        query = {"project": project, "tenant": tenant}
        counted = self._connection.call(Page[StatusCount], "GET", "/jobs/counts", query=query)
        return {each.status: each.count for each in counted.items}

    def setup(self, job_id: str) -> JobSetup:
        """All hyperparameters, those of a preset too, and what a fine-tune found out about its model and its rows."""
        return self._connection.call(JobSetup, "GET", f"{job_path(job_id)}/setup")

    def stop(self, job_id: str, *, force: bool = False) -> Job:
        """Returns at once. The job is `stopping` until its processes are gone; `force` kills them at once."""
        return self._connection.call(Job, "POST", f"{job_path(job_id)}/stop", query={"force": force})

    def resume(self, job_id: str, changes: Mapping[str, Any] | None = None) -> Job:
        """Queues a stopped or failed job again. `changes` are new limits, such as {"timeout": "12h"}."""
        from trainshed.spec.changes import Resumption
        from trainshed.spec.parse import parse_input

        body = {"changes": parse_input(Resumption, {"changes": dict(changes or {})}).changes}
        return self._connection.call(Job, "POST", f"{job_path(job_id)}/resume", body=body)

    def release(self, job_id: str) -> Job:
        """Moves an ended job to the recycle bin."""
        return self._connection.call(Job, "POST", f"{job_path(job_id)}/release")

    def restore(self, job_id: str) -> Job:
        return self._connection.call(Job, "POST", f"{job_path(job_id)}/restore")

    def purge(self, job_id: str) -> PurgedJob:
        """Removes a job in the recycle bin for good, with its files on the server."""
        return self._connection.call_once(PurgedJob, "POST", f"{job_path(job_id)}/purge", patience_seconds=None)

    def set_priority(self, job_id: str, priority: str | int) -> Job:
        """Only while the job waits."""
        return self._connection.call(Job, "POST", f"{job_path(job_id)}/priority", body={"priority": priority})

    def explain(self, job_id: str) -> Explanation:
        """Why a job waits, hangs or failed, and what to do about it."""
        from trainshed.spec.explanation import Explanation

        return self._connection.call(Explanation, "GET", f"{job_path(job_id)}/explanation")

    def stacks(self, job_id: str) -> Stacks:
        """Where each process of a running job is now, and which rank differs. The job goes on."""
        from trainshed.spec.stacks import Stacks

        return self._connection.call(Stacks, "POST", f"{job_path(job_id)}/stacks")

    def wait(
        self, job_id: str, *, timeout_seconds: float | None = None, on_progress: Callable[[Job], None] | None = None
    ) -> Job:
        """Returns the job when it has ended, however it ended; or, after the timeout, as it then is.

        It sits out a restart of the server. `on_progress` is called about once a second.
        """
        until = time.monotonic() + (float("inf") if timeout_seconds is None else timeout_seconds)
        job, outage = self.get(job_id), Outage()
        while not job.ended and (left := until - time.monotonic()) > 0:
            if on_progress is not None:
                on_progress(job)
            query = {"seconds": min(left, 1.0 if on_progress else _LONG_POLL_SECONDS)}
            with outage.tolerated():
                job = self._connection.call(Job, "GET", f"{job_path(job_id)}/wait", query=query)
        return job

    def attempts(self, job_id: str) -> Attempts:
        """Each attempt, and how much time was lost to them."""
        from trainshed.spec.attempts import Attempts

        return self._connection.call(Attempts, "GET", f"{job_path(job_id)}/attempts")

    def events(self, job_id: str) -> Page[Event]:
        return self._connection.call(Page[Event], "GET", f"{job_path(job_id)}/events")

    def metrics(
        self,
        job_id: str,
        *,
        max_points: int | None = None,
        names: str | Iterable[str] = (),
        replica: str | None = None,
        first_step: int | None = None,
        last_step: int | None = None,
    ) -> Metrics:
        """Each series is cut to those steps and then thinned. Its `count` and `best` are of the whole."""
        from trainshed.spec.metrics import Metrics

        steps = {"first_step": first_step, "last_step": last_step}
        query = {"max_points": max_points, "name": _several(names), "replica": replica, **steps}
        return self._connection.call(Metrics, "GET", f"{job_path(job_id)}/metrics", query=query)

    def usage(self, job_id: str, *, attempt: int | None = None, max_points: int | None = None) -> Usage:
        """Processors, memory, network and GPUs over time, for each replica of an attempt: the latest, by default."""
        from trainshed.spec.usage import Usage

        query = {"attempt": attempt, "max_points": max_points}
        return self._connection.call(Usage, "GET", f"{job_path(job_id)}/usage", query=query)

    def tensorboard(self, job_id: str, *other_ids: str) -> TensorBoard:
        """Starts a TensorBoard for these jobs unless one is running, and gives a one-time link to it."""
        from trainshed.spec.tensorboard import TensorBoard

        path, body = f"{job_path(job_id)}/tensorboard", {"others": other_ids}
        return self._connection.call(TensorBoard, "POST", path, body=body, patience_seconds=300)

    def compare(self, jobs: Iterable[str], *, project: str | None = None) -> Comparison:
        """By ids or unique names: the settings that differ, and the metrics, ranked by best validation loss."""
        from trainshed.spec.comparison import Comparison

        query = {"job": _several(jobs), "project": project}
        return self._connection.call(Comparison, "GET", "/jobs/compare", query=query)

    def report(self, job_id: str) -> Report:
        """An evaluation's report. For a fine-tune, that of the evaluation which it queued."""
        from trainshed.spec.report import Report

        return self._connection.call(Report, "GET", f"{job_path(job_id)}/report")


def _several(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else [*given]


def _once(request_key: str | None) -> dict[str, str]:
    return {"Idempotency-Key": quote(request_key) if request_key else uuid.uuid4().hex}
