"""`trainshed job`: resuming a job, and the recycle bin."""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from trainshed.cli import describe
from trainshed.cli.options import AsJson, JobArgument, JobOption, Project, connect, find_job, read_changes
from trainshed.cli.output import local_time, plain, print_json, say
from trainshed.spec.errors import Conflict, Forbidden, InvalidInput
from trainshed.spec.status import Status, UploadStatus

if TYPE_CHECKING:
    from trainshed.spec.replies import PurgedJob

app = typer.Typer()

_STOPPING_POLL_SECONDS = 0.2


@app.command("enable", hidden=True)
@app.command()
def resume(
    job: JobArgument = None,
    name: JobOption = None,
    project: Project = None,
    timeout: Annotated[
        str | None, typer.Option(metavar="DURATION", help="A new limit for all attempts together, or `none`.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="PATH=VALUE", help="Change a limit, as in resources.memory=8Gi. Repeatable."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Queue a stopped or failed job again, with all that it has written. Also: enable."""
    changes = read_changes(settings)
    if timeout is not None:
        changes["timeout"] = None if timeout.lower() == "none" else timeout
    client, found = find_job(job, name, project)
    if found.status == Status.STOPPING:
        say(f"Waiting for job {describe.label(found)} to stop.")
    while found.status == Status.STOPPING:
        time.sleep(_STOPPING_POLL_SECONDS)
        found = client.jobs.get(found.id)
    resumed = client.jobs.resume(found.id, changes)
    if as_json:
        print_json(resumed)
    elif found.ended:
        print(f"Job {describe.label(resumed)} is queued again. {plain(resumed.message)}")
        say(f"Follow it with: trainshed job logs -f {resumed.id}")
    else:
        print(f"Nothing to resume. Job {describe.label(resumed)} is {resumed.status}.")


@app.command()
def release(job: JobArgument = None, name: JobOption = None, project: Project = None, as_json: AsJson = False) -> None:
    """Move an ended job to the recycle bin, where it is kept for a while."""
    client, found = find_job(job, name, project)
    released = client.jobs.release(found.id)
    if as_json:
        print_json(released)
    else:
        print(f"Job {describe.label(released)} is in the recycle bin until {local_time(released.purge_at)}.")
        say(f"Bring it back with: trainshed job restore {released.id}")
    if released.upload_status == UploadStatus.FAILED:
        say("Warning: its upload failed, so its outputs are on the server alone, and will be purged with it.")


@app.command()
def restore(job: JobArgument = None, name: JobOption = None, project: Project = None, as_json: AsJson = False) -> None:
    """Bring a job back from the recycle bin."""
    client, found = find_job(job, name, project, released=True)
    restored = client.jobs.restore(found.id)
    if as_json:
        print_json(restored)
    else:
        print(f"Job {describe.label(restored)} is {'restored' if found.released_at else 'not in the recycle bin'}.")


@app.command()
def purge(
    job: JobArgument = None,
    name: JobOption = None,
    project: Project = None,
    everything: Annotated[bool, typer.Option("--all", help="All released jobs of --project.")] = False,
    as_json: AsJson = False,
) -> None:
    """Remove a job in the recycle bin for good, with its logs and all its files on the server."""
    if everything:
        if job or name or not project:
            raise InvalidInput("--all takes a project and no job, as in: trainshed job purge --all --project default")
        _purge_all(project, as_json)
    else:
        client, found = find_job(job, name, project, released=True)
        (print_json if as_json else _print_purged)(client.jobs.purge(found.id))


def _purge_all(project: str, as_json: bool) -> None:
    from trainshed.spec.replies import Page, PurgedJob

    client, purged = connect(), []
    pages = [client.jobs.list(project=project, released=True)]
    while pages[-1].next_cursor:
        pages.append(client.jobs.list(project=project, released=True, cursor=pages[-1].next_cursor))
    released = [job for page in pages for job in page.items]
    for job in released:
        try:
            purged.append(client.jobs.purge(job.id))
        except (Conflict, Forbidden) as error:
            say(f"{job.id} was not purged. {error.message}")
        else:
            if not as_json:
                _print_purged(purged[-1])
    if as_json:
        print_json(Page[PurgedJob](items=purged))
    elif not released:
        say("The project has no jobs in the recycle bin.")
    if len(purged) < len(released):
        raise typer.Exit(1)


def _print_purged(job: "PurgedJob") -> None:
    left = "" if job.files_removed else " Some of its files could not be removed. The server tries again every hour."
    print(f"Job {job.id} ({job.name}) is purged.{left}")
