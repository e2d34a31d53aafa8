"""`trainshed checkpoint`."""

import sys
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Annotated

import typer

from trainshed.cli import describe, model_options
from trainshed.cli.options import AsJson, JobArgument, JobOption, Project, find_job
from trainshed.cli.output import local_time, plain, print_json, print_table, say
from trainshed.spec.errors import InvalidInput
from trainshed.spec.units import count, describe_size

if TYPE_CHECKING:
    from trainshed.client.client import Client
    from trainshed.spec.checkpoints import Checkpoints
    from trainshed.spec.replies import Job

app = typer.Typer(help="List, fetch and delete a job's checkpoints, or save one to the model hub.")

Which = Annotated[
    str | None, typer.Argument(metavar="STEP", help="A step, best, last, or a checkpoint's name.", show_default=False)
]
_METRICS_SHOWN = 5


@app.command("list")
def list_checkpoints(
    job: JobArgument = None,
    name: JobOption = None,
    project: Project = None,
    metrics: Annotated[list[str] | None, typer.Option("--metric", help="Show only this metric. Repeatable.")] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print the table for a spreadsheet.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show each checkpoint's step, size and metrics, and which is the best."""
    if as_csv and as_json:
        raise InvalidInput("Give --csv or --json, not both.", code="usage")
    client, found = find_job(job, name, project)
    if as_csv:
        sys.stdout.buffer.write(client.checkpoints.csv(found.id, metrics))
        return
    listed = client.checkpoints.list(found.id)
    if as_json:
        print_json(listed)
        return
    if listed.items:
        _print(listed, metrics)
    else:
        say(f"Job {describe.label(found)} has no complete checkpoint{'' if found.ended else ' yet'}.")
    for each in listed.incomplete:
        say(plain(f"{each.name} is not complete: {each.problem}."))
    for warning in listed.warnings:
        say(plain(warning))


@app.command()
def download(
    job: JobArgument = None,
    which: Which = None,
    name: JobOption = None,
    project: Project = None,
    dest: Annotated[Path | None, typer.Option(metavar="DIR", help="The folder to save in, if not ./JOB_ID.")] = None,
    as_json: AsJson = False,
) -> None:
    """Fetch a checkpoint, with the optimizer's state."""
    client, found, step = find_job_and_step(job, which, name, project)
    folder = dest or Path(found.id)
    files = client.checkpoints.download(found.id, step, folder)
    if as_json:
        print_json(files)
        return
    size = describe_size(sum(file.size_bytes for file in files.items))
    tops = sorted({PurePosixPath(file.name).parts[0] for file in files.items})
    print(plain(f"Saved {', '.join(tops)} in {folder}: {count(len(files.items), 'file')}, {size}."))


@app.command()
def delete(
    job: JobArgument = None,
    which: Which = None,
    name: JobOption = None,
    project: Project = None,
    as_json: AsJson = False,
) -> None:
    """Delete a checkpoint from the server. A copy in a storage or in the hub stays."""
    client, found, step = find_job_and_step(job, which, name, project)
    deleted = client.checkpoints.delete(found.id, step)
    if as_json:
        print_json(deleted)
    else:
        print(f"Deleted checkpoint {deleted.step} of {describe.label(found)}: {describe_size(deleted.size_bytes)}.")


@app.command()
def save(
    model: Annotated[str, typer.Option("--name", metavar="MODEL", help="A new model, or one to add a version to.")],
    job: JobArgument = None,
    which: Annotated[
        str | None, typer.Argument(metavar="STEP", help="A step, best or last. Without it, the job's result.")
    ] = None,
    name: JobOption = None,
    project: Project = None,
    model_type: model_options.TypeOption = None,
    share: model_options.ShareOption = None,
    task: model_options.TaskOption = None,
    field: model_options.FieldOption = None,
    description: model_options.Description = None,
    base: model_options.BaseOption = None,
    as_json: AsJson = False,
) -> None:
    """Copy a checkpoint, or the job's result, into the model hub, where it outlives the job."""
    if name is not None and which is None:
        job, which = None, job
    client, found = find_job(job, name, project)
    about = {"type": model_type, "share": share, "task": task, "field": field, "description": description}
    model_options.report_added(client.models.save(found.id, which or "final", name=model, base=base, **about), as_json)


def find_job_and_step(
    job: str | None, which: str | None, name: str | None, project: str | None
) -> tuple["Client", "Job", str]:
    """With --job, the only argument is the step."""
    if name is not None and which is None:
        job, which = None, job
    if which is None:
        raise InvalidInput("Name a job, and a checkpoint by its step, `best` or `last`.", field="checkpoint")
    return *find_job(job, name, project), which


def _print(listed: "Checkpoints", wanted: list[str] | None) -> None:
    names = listed.choose_metrics(wanted)
    shown = names if wanted else names[:_METRICS_SHOWN]
    has_twins = len({each.step for each in listed.items}) < len(listed.items)
    counts = "EPOCH" if all(each.is_epoch for each in listed.items) else "STEP"
    rows: list[list[object]] = [[counts, *["NAME"] * has_twins, "SIZE", "SAVED", *shown, ""]]
    for each in listed.items:
        values = (f"{each.metrics[name]:.5g}" if name in each.metrics else None for name in shown)
        facts = [describe_size(each.size_bytes), local_time(each.created_at)]
        rows.append([each.step, *[each.name] * has_twins, *facts, *values, "best" * each.best])
    print_table(rows)
    if listed.best_by is not None:
        say(plain(f"The best is chosen by {listed.best_by}."))
    if len(names) > len(shown):
        say(f"--metric NAME, --csv and --json show {count(len(names) - len(shown), 'more metric')}.")
