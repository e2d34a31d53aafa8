"""`trainshed job`: making, finding and stopping jobs."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from trainshed.cli import describe
from trainshed.cli.options import (
    AlgorithmOption,
    AsJson,
    JobArgument,
    JobOption,
    Project,
    Settings,
    connect,
    find_job,
    given,
    read_changes,
)
from trainshed.cli.output import local_time, plain, print_json, print_table, print_yaml, say
from trainshed.cli.run import announce
from trainshed.spec.errors import InvalidInput
from trainshed.spec.status import Status
from trainshed.spec.units import describe_duration, parse_duration

app = typer.Typer(help="Create, inspect and stop jobs.")

NewName = Annotated[str | None, typer.Option("--job", "--name", help="A name for the job.")]


class JobType(StrEnum):
    FINETUNE = "finetune"
    TRAIN = "train"


@app.command()
def create(
    file: Annotated[Path | None, typer.Option("--file", "-f", help="A job file: YAML or JSON.")] = None,
    algorithm: AlgorithmOption = None,
    settings: Settings = None,
    project: Project = None,
    name: NewName = None,
    job_type: Annotated[JobType | None, typer.Option("--type", help="A fine-tune without a job file.")] = None,
    model: Annotated[str | None, typer.Option("--model-checkpoint", help="The model to fine-tune.")] = None,
    dataset: Annotated[str | None, typer.Option(help="The dataset to fine-tune on.")] = None,
    as_json: AsJson = False,
) -> None:
    """Queue a job, and print its id."""
    from trainshed.client.draft import Draft

    if (file and job_type) or not (file or job_type or algorithm):
        raise InvalidInput("Give -f JOB_FILE, --algorithm, or --type finetune with --model-checkpoint and --dataset.")
    if job_type and not algorithm and not (model and dataset):
        raise InvalidInput(f"--type {job_type} needs both --model-checkpoint MODEL and --dataset DATASET.")
    draft = Draft.from_file(file) if file else Draft({"kind": "finetune"} if job_type else {})
    flags = given({"algorithm": algorithm, "project": project, "name": name, "model": model, "dataset": dataset})
    job = connect().jobs.create(draft.with_changes(flags | read_changes(settings)))
    (print_json if as_json else announce)(job)


@app.command()
def check(
    file: Annotated[Path | None, typer.Option("--file", "-f", help="A job file: YAML or JSON.")] = None,
    algorithm: AlgorithmOption = None,
    settings: Settings = None,
    project: Project = None,
    name: NewName = None,
    manifests: Annotated[bool, typer.Option("--manifests", help="Print the Kubernetes objects, as YAML.")] = False,
    as_json: AsJson = False,
) -> None:
    """Make every check that submission makes, and queue nothing."""
    from trainshed.client.draft import Draft

    if not (file or algorithm):
        raise InvalidInput("Give -f JOB_FILE or --algorithm.")
    draft = Draft.from_file(file) if file else Draft({})
    draft = draft.with_changes(
        given({"algorithm": algorithm, "project": project, "name": name}) | read_changes(settings)
    )
    checked = connect().jobs.check(draft, manifests=manifests)
    if as_json:
        print_json(checked)
    elif checked.manifests is not None:
        print_yaml(checked.manifests)
        for warning in checked.warnings:
            say(f"Warning: {warning}")
    else:
        print(f"{file or 'The job'} would be accepted.")
        print_table((f"{replica.name}:", describe.resources(replica)) for replica in checked.replicas)
        if checked.finetune:
            print(*map(plain, filter(None, [*checked.finetune.lines, checked.finetune.left_to_job])), sep="\n")
        for note in checked.notes:
            print(note)
        for warning in checked.warnings:
            say(f"Warning: {warning}")


@app.command("list")
def list_jobs(
    status: Annotated[list[Status] | None, typer.Option(help="Only jobs with this status. Repeatable.")] = None,
    project: Project = None,
    limit: Annotated[int, typer.Option(help="The most jobs to show, up to 1000.")] = 100,
    cursor: Annotated[str | None, typer.Option(help="Carry on after an earlier page.")] = None,
    released: Annotated[bool, typer.Option("--released", help="The jobs in the recycle bin.")] = False,
    as_json: AsJson = False,
) -> None:
    """List jobs, newest first."""
    page = connect().jobs.list(status=status or (), project=project, limit=limit, cursor=cursor, released=released)
    if as_json:
        print_json(page)
        return
    if not page.items:
        none = (
            "The recycle bin is empty." if released else "No jobs yet. Start one with: trainshed run -- python train.py"
        )
        say("No jobs match." if status or cursor else none)
        return
    header = (
        "ID",
        "NAME",
        "KIND",
        "OWNER",
        "QUEUE",
        "STATUS",
        "PROGRESS",
        "RUN TIME",
        "KEPT UNTIL" if released else "SUBMITTED",
    )
    rows = [
        (
            job.id,
            job.name,
            job.kind,
            job.owner,
            job.queue,
            job.status,
            describe.progress(job),
            describe_duration(job.run_seconds) if job.started_at else None,
            local_time(job.purge_at or job.created_at),
        )
        for job in page.items
    ]
    print_table([header, *rows])
    if page.next_cursor:
        say(f"There are more. Add: --cursor {page.next_cursor}")


@app.command()
def info(job: JobArgument = None, name: JobOption = None, project: Project = None, as_json: AsJson = False) -> None:
    """Show one job."""
    client, found = find_job(job, name, project)
    (print_json if as_json else describe.print_job)(found)
    if not as_json and found.attempt > 1:
        print()
        describe.print_attempts(client.jobs.attempts(found.id))


@app.command()
def attempts(job: JobArgument = None, name: JobOption = None, project: Project = None, as_json: AsJson = False) -> None:
    """Show a job's attempts, and how much time was lost to them."""
    client, found = find_job(job, name, project)
    (print_json if as_json else describe.print_attempts)(client.jobs.attempts(found.id))


@app.command()
def wait(
    job: JobArgument = None,
    name: JobOption = None,
    project: Project = None,
    timeout: Annotated[str | None, typer.Option(metavar="DURATION", help="Give up waiting after this long.")] = None,
    as_json: AsJson = False,
) -> None:
    """Wait for a job to end. The exit code is 0 only if it succeeded."""
    from trainshed.cli.follow import wait_for_job

    try:
        timeout_seconds = None if timeout is None else parse_duration(timeout).total_seconds()
    except ValueError as error:
        raise InvalidInput(f"--timeout: {error}.", field="timeout") from None
    found = wait_for_job(*find_job(job, name, project), timeout_seconds)
    if as_json:
        print_json(found)
    else:
        print(describe.ending(found) if found.ended else f"Job {describe.label(found)} is still {found.status}.")
        if found.evaluation_job:
            say(f"Its evaluation is job {found.evaluation_job}. See: trainshed job report --wait {found.id}")
    if found.status != Status.SUCCEEDED:
        raise typer.Exit(1)


@app.command()
def events(job: JobArgument = None, name: JobOption = None, project: Project = None, as_json: AsJson = False) -> None:
    """Show what has happened to a job."""
    client, found = find_job(job, name, project)
    page = client.jobs.events(found.id)
    if as_json:
        print_json(page)
    else:
        rows = [(local_time(event.time), event.attempt or None, event.type, event.message) for event in page.items]
        print_table([("TIME", "ATTEMPT", "EVENT", "MESSAGE"), *rows])


@app.command("disable", hidden=True)
@app.command()
def stop(
    job: JobArgument = None,
    name: JobOption = None,
    project: Project = None,
    wait: Annotated[bool, typer.Option("--wait", help="Return only when all its processes are gone.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Kill it at once, with no time to save.")] = False,
    as_json: AsJson = False,
) -> None:
    """Stop a job: SIGTERM now, and SIGKILL after its grace period. `resume` carries on. Also: disable."""
    from trainshed.cli.follow import wait_for_job

    client, found = find_job(job, name, project)
    stopped = client.jobs.stop(found.id, force=force)
    if wait or force:
        stopped = wait_for_job(client, stopped)
    if as_json:
        print_json(stopped)
    elif stopped.ended:
        print(("Nothing to stop. " if found.ended else "") + describe.ending(stopped))
    else:
        print(f"Job {describe.label(stopped)} is stopping. It has {stopped.spec['grace_period']} to save and exit.")


@app.command()
def resubmit(
    job: JobArgument = None,
    name: JobOption = None,
    project: Project = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Queue a new job with the same settings, snapshot and dataset versions, and print its id."""
    changes = read_changes(settings)
    client, found = find_job(job, name, project)
    (print_json if as_json else announce)(client.jobs.resubmit(found.id, changes))
