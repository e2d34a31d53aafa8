"""What can be done to jobs, from a list or from a job's page. The server says which are open, in `job.actions`."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from trainshed.client.client import Client
from trainshed.console import addresses
from trainshed.console.kit.dialogs import confirm, form_dialog
from trainshed.console.kit.forms import Form
from trainshed.console.kit.visit import Visit
from trainshed.console.wording import without_commands
from trainshed.spec.errors import TrainshedError
from trainshed.spec.replies import Job
from trainshed.spec.status import JobAction, Status, UploadStatus
from trainshed.spec.units import count

_PRIORITIES = {"high": "High", "medium": "Medium", "low": "Low"}
_ERRORS_SHOWN = 3


@dataclass(frozen=True)
class Deed:
    label: str
    needs: JobAction
    #: Returns whether it was done to them all.
    run: Callable[[Visit, Sequence[Job]], Awaitable[bool]]
    symbol: str
    danger: bool = False
    takes_several: bool = True

    def is_open(self, *jobs: Job) -> bool:
        return all(self.needs in job.actions for job in jobs)


async def _stop(visit: Visit, jobs: Sequence[Job]) -> bool:
    force = all(job.status == Status.STOPPING for job in jobs)
    verb, consequence = (
        ("Kill", "It is stopping already. This ends its processes at once, even if they are saving a checkpoint.")
        if force
        else ("Stop", "A running job gets its grace period to save. A stopped job can be resumed.")
    )
    return await confirm(visit, f"{verb} {_named(jobs)}?", consequence, verb) and await _each(
        visit, jobs, lambda client, job: client.jobs.stop(job.id, force=force), "Asked {} to stop."
    )


async def _prioritise(visit: Visit, jobs: Sequence[Job]) -> bool:
    changed = await form_dialog(
        visit,
        f"Priority of {_named(jobs)}",
        "Change",
        lambda form: form.select("priority", "Priority", _PRIORITIES, jobs[0].priority, hint="Higher starts first."),
        lambda client, form: [client.jobs.set_priority(job.id, form["priority"]) for job in jobs],
    )
    if changed:
        visit.toast(f"Gave {_named(jobs)} {changed[0].priority} priority.")
    return bool(changed)


async def _resume(visit: Visit, jobs: Sequence[Job]) -> bool:
    (job,) = jobs
    limits = {"timeout": job.spec.get("timeout"), "resources.memory": job.spec.get("resources", {}).get("memory")}

    def fields(form: Form) -> None:
        hint = "Such as 6h, for all attempts together. Empty for no limit."
        form.text("timeout", "Auto stop", limits["timeout"] or "", hint=hint)
        if not job.spec.get("flavor"):
            hint = "Such as 16Gi, for each replica. Empty for no limit."
            form.text("resources.memory", "Memory", limits["resources.memory"] or "", hint=hint)

    def send(client: Client, form: Form) -> Job:
        given = {path: form[path].strip() or None for path in form.controls}
        return client.jobs.resume(job.id, {path: value for path, value in given.items() if value != limits[path]})

    if resumed := await form_dialog(visit, f"Resume {job.name}", "Resume", fields, send):
        visit.toast(f"{job.name} is queued again, with all that it has written.")
    return bool(resumed)


async def _resubmit(visit: Visit, jobs: Sequence[Job]) -> bool:
    (job,) = jobs
    if job.kind in addresses.JOB_FORMS:
        visit.go(addresses.resubmit(job.kind, job.id))
    elif await confirm(visit, f"Resubmit {job.name}?", "A new job gets the same settings.", "Resubmit", danger=False):
        visit.go(addresses.job((await visit.call(lambda client: client.jobs.resubmit(job.id))).id))
    return True


async def _retry_upload(visit: Visit, jobs: Sequence[Job]) -> bool:
    done = "Uploading the outputs of {} again."
    return await _each(visit, jobs, lambda client, job: client.outputs.retry_upload(job.id, wait=False), done)


async def _release(visit: Visit, jobs: Sequence[Job]) -> bool:
    consequence = "A released job lies in the recycle bin, and can be restored until it is purged with all its files."
    if any(job.upload_status == UploadStatus.FAILED for job in jobs):
        consequence += "\nAn upload has failed, so the server has the only copy of those outputs."
    return await confirm(visit, f"Release {_named(jobs)}?", consequence, "Release") and await _each(
        visit, jobs, lambda client, job: client.jobs.release(job.id), "Moved {} to the recycle bin."
    )


async def _restore(visit: Visit, jobs: Sequence[Job]) -> bool:
    return await _each(visit, jobs, lambda client, job: client.jobs.restore(job.id), "Restored {}.")


async def _purge(visit: Visit, jobs: Sequence[Job]) -> bool:
    consequence = "Logs, checkpoints and outputs go from the server for good. Copies in a storage or in the hub stay."
    return await confirm(visit, f"Purge {_named(jobs)}?", consequence, "Purge") and await _each(
        visit, jobs, lambda client, job: client.jobs.purge(job.id), "Purged {}."
    )


async def _each(visit: Visit, jobs: Sequence[Job], work: Callable[[Client, Job], object], done: str) -> bool:
    """One refusal does not hold up the others."""
    refusals: dict[str, str] = {}

    def run(client: Client) -> None:
        for job in jobs:
            try:
                work(client, job)
            except TrainshedError as error:
                refusals[job.id] = without_commands(error.message)

    await visit.call(run)
    if changed := [job for job in jobs if job.id not in refusals]:
        visit.toast(done.format(_named(changed)))
    if refusals:
        lead = [f"{count(len(refusals), 'job')} stayed as before."] if len(jobs) > 1 else []
        visit.toast(" ".join(lead + [*refusals.values()][:_ERRORS_SHOWN]), is_error=True)
    return not refusals


def _named(jobs: Sequence[Job]) -> str:
    return jobs[0].name if len(jobs) == 1 else count(len(jobs), "job")


DEEDS = (
    Deed("Change priority", JobAction.PRIORITY, _prioritise, "low_priority"),
    Deed("Resume", JobAction.RESUME, _resume, "play_arrow", takes_several=False),
    Deed("Retry upload", JobAction.RETRY_UPLOAD, _retry_upload, "cloud_upload"),
    Deed("Restore", JobAction.RESTORE, _restore, "restore"),
    Deed("Resubmit", JobAction.RESUBMIT, _resubmit, "replay", takes_several=False),
    Deed("Stop", JobAction.STOP, _stop, "stop_circle", danger=True),
    Deed("Release", JobAction.RELEASE, _release, "delete", danger=True),
    Deed("Purge", JobAction.PURGE, _purge, "delete_forever", danger=True),
)
