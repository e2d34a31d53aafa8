"""Jobs."""

import time
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.concurrency import run_in_threadpool

from trainshed.api.deferred import DEFERRED
from trainshed.api.requests import Ctx, JsonBody, PageSize, RequestKey, Who
from trainshed.api.schemas import job_body, json_body
from trainshed.api.waiting import watching
from trainshed.services import (
    explanations,
    history,
    job_lists,
    job_setup,
    jobs,
    priorities,
    purging,
    recycle_bin,
    results,
    resuming,
    submission,
    views,
)
from trainshed.spec.attempts import Attempts
from trainshed.spec.changes import PriorityChange, Resubmission, Resumption
from trainshed.spec.explanation import Explanation
from trainshed.spec.metrics import Metrics
from trainshed.spec.replies import Event, Job, JobCheck, JobSetup, Page, PurgedJob, StatusCount
from trainshed.spec.status import Status

router = APIRouter(prefix="/jobs", tags=["jobs"], route_class=DEFERRED)


@router.post("", status_code=201, openapi_extra=job_body())
def create_job(ctx: Ctx, caller: Who, spec: JsonBody, request_key: RequestKey = None) -> Job:
    """Checks a spec and queues it."""
    return submission.submit_job(ctx, caller, spec, request_key)


@router.post("/check", openapi_extra=job_body())
def check_job(ctx: Ctx, caller: Who, spec: JsonBody, manifests: bool = False) -> JobCheck:
    """Makes every check that submission makes, and queues nothing."""
    return submission.check_job(ctx, caller, spec, manifests=manifests)


@router.get("", response_model=Page[Job])
def list_jobs(
    ctx: Ctx,
    caller: Who,
    status: Annotated[list[Status], Query(default_factory=list, description="May be given several times.")],
    kind: Annotated[list[str], Query(default_factory=list, description="Likewise.")],
    project: str | None = None,
    tenant: Annotated[str | None, Query(description="For an administrator, who otherwise gets all tenants'.")] = None,
    search: Annotated[str, Query(max_length=200, description="Words, each in a job's name, id or owner.")] = "",
    limit: PageSize = 100,
    cursor: str | None = None,
    released: Annotated[bool, Query(description="The jobs in the recycle bin, in place of the others.")] = False,
) -> Response:
    """Newest first."""
    wanted = job_lists.Wanted(status, kind, project, tenant, search, released)
    listed = job_lists.list_jobs(ctx, caller, wanted, limit=limit, cursor=cursor)
    return Response(views.job_page_json(ctx, caller, listed.items, listed.next_cursor), media_type="application/json")


@router.get("/counts")
def count_jobs(ctx: Ctx, caller: Who, project: str | None = None, tenant: str | None = None) -> Page[StatusCount]:
    """For each status that any job outside the recycle bin has."""
    return job_lists.count_jobs(ctx, caller, project=project, tenant=tenant)


@router.get("/find")
def find_job(ctx: Ctx, caller: Who, job: str, project: str | None = None, released: bool = False) -> Job:
    """A job by its id, or by a name that only one job has: in the recycle bin if `released`, else outside it."""
    return jobs.look_up_job(ctx, caller, job, project, released=released)


@router.get("/{job_id}")
def get_job(ctx: Ctx, caller: Who, job_id: str) -> Job:
    return jobs.get_job(ctx, caller, job_id)


@router.get("/{job_id}/wait")
async def wait_for_job(ctx: Ctx, caller: Who, job_id: str, seconds: Annotated[float, Query(ge=0, le=60)] = 20) -> Job:
    """Answers when the job has ended, or after so many seconds with the job as it then is."""
    until = time.monotonic() + seconds
    with watching(ctx, job_id) as sleeper:
        while True:
            job = await run_in_threadpool(jobs.get_job, ctx, caller, job_id)
            if job.ended or ctx.changes.closed or time.monotonic() >= until:
                return job
            await sleeper.sleep(until - time.monotonic())


@router.post("/{job_id}/stop")
def stop_job(ctx: Ctx, caller: Who, job_id: str, force: bool = False) -> Job:
    """A running job is `stopping` until its processes are gone; `force` kills them at once. An ended job stays."""
    return jobs.stop_job(ctx, caller, job_id, force=force)


@router.post("/{job_id}/resume", openapi_extra=json_body(Resumption, required=False))
def resume_job(ctx: Ctx, caller: Who, job_id: str, body: JsonBody) -> Job:
    """Queues a stopped or failed job again, with all that it has written. A job that is under way stays."""
    return resuming.resume_job(ctx, caller, job_id, body)


@router.post("/{job_id}/release")
def release_job(ctx: Ctx, caller: Who, job_id: str) -> Job:
    """Moves an ended job to the recycle bin."""
    return recycle_bin.release_job(ctx, caller, job_id)


@router.post("/{job_id}/restore")
def restore_job(ctx: Ctx, caller: Who, job_id: str) -> Job:
    """Brings a job back from the recycle bin."""
    return recycle_bin.restore_job(ctx, caller, job_id)


@router.post("/{job_id}/purge")
def purge_job(ctx: Ctx, caller: Who, job_id: str) -> PurgedJob:
    """Removes a job in the recycle bin for good, with its files on the server."""
    return purging.purge_job(ctx, caller, job_id)


@router.post("/{job_id}/resubmit", status_code=201, openapi_extra=json_body(Resubmission, required=False))
def resubmit_job(ctx: Ctx, caller: Who, job_id: str, body: JsonBody, request_key: RequestKey = None) -> Job:
    """Queues a new job with this one's spec, snapshot and dataset versions."""
    return submission.resubmit_job(ctx, caller, job_id, body, request_key)


@router.post("/{job_id}/priority", openapi_extra=json_body(PriorityChange))
def set_priority(ctx: Ctx, caller: Who, job_id: str, body: JsonBody) -> Job:
    """Only while the job waits."""
    return priorities.set_priority(ctx, caller, job_id, body)


@router.get("/{job_id}/explanation")
def explain_job(ctx: Ctx, caller: Who, job_id: str) -> Explanation:
    """Why a job waits, hangs or failed, and what to do about it."""
    return explanations.explain_job(ctx, caller, job_id)


@router.get("/{job_id}/setup")
def get_setup(ctx: Ctx, caller: Who, job_id: str) -> JobSetup:
    """All hyperparameters, those of a preset too, and what a fine-tune found out about its model and its rows."""
    return job_setup.get_setup(ctx, caller, job_id)


@router.get("/{job_id}/attempts")
def list_attempts(ctx: Ctx, caller: Who, job_id: str) -> Attempts:
    """Each attempt, and how much time was lost to them."""
    return history.list_attempts(ctx, caller, job_id)


@router.get("/{job_id}/events")
def list_events(ctx: Ctx, caller: Who, job_id: str) -> Page[Event]:
    return jobs.list_events(ctx, caller, job_id)


@router.get("/{job_id}/metrics", response_model=Metrics)
def get_metrics(
    ctx: Ctx,
    caller: Who,
    job_id: str,
    name: Annotated[list[str], Query(default_factory=list, description="Only these series.")],
    max_points: Annotated[int | None, Query(ge=2)] = None,
    replica: str | None = None,
    first_step: int | None = None,
    last_step: int | None = None,
) -> Response:
    """With `max_points`, each series is thinned to at most that many, keeping its ends and its spikes."""
    steps = first_step, last_step
    metrics = results.get_metrics(ctx, caller, job_id, max_points, names=name, replica=replica, steps=steps)
    # Serialised here, off the event loop: a series may have a million points.
    return Response(metrics.model_dump_json(), media_type="application/json")
