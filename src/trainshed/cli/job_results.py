"""`trainshed job`: the commands about what a job measured."""

import sys
from datetime import timedelta
from typing import Annotated

import typer

from trainshed.cli.options import AsJson, JobArgument, JobOption, Project, find_job
from trainshed.cli.output import print_json, say
from trainshed.spec.units import format_duration

app = typer.Typer()


@app.command()
def metrics(
    job: JobArgument = None,
    name: JobOption = None,
    project: Project = None,
    all_rows: Annotated[bool, typer.Option("--all", help="Print every row of long tables.")] = False,
    max_points: Annotated[int | None, typer.Option(help="Thin each series to so many points, spikes kept.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a job's training and validation loss as tables and a curve, or an evaluation's figures."""
    from trainshed.cli.metrics import print_metrics
    from trainshed.cli.report import print_figures, print_images

    client, found = find_job(job, name, project)
    reply = client.jobs.metrics(found.id, max_points=max_points)
    if as_json:
        print_json(reply)
        return
    if found.kind == "evaluation":
        print_figures(client.jobs.report(found.id), sys.stdout)
    else:
        print_metrics(reply, all_rows=all_rows)
    print_images(found.id, reply.confusion_matrices)


@app.command()
def usage(
    job: JobArgument = None,
    name: JobOption = None,
    project: Project = None,
    attempt: Annotated[int | None, typer.Option(help="This attempt, in place of the latest.")] = None,
    max_points: Annotated[int | None, typer.Option(help="Merge the samples into at most so many.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show each replica's use of processors, memory, network and GPUs over time."""
    from trainshed.cli.usage import print_usage

    client, found = find_job(job, name, project)
    reply = client.jobs.usage(found.id, attempt=attempt, max_points=max_points)
    (print_json if as_json else print_usage)(reply)


@app.command()
def tensorboard(
    jobs: Annotated[list[str] | None, typer.Argument(metavar="JOB...", help="Jobs' ids, or unique names.")] = None,
    name: JobOption = None,
    project: Project = None,
    as_json: AsJson = False,
) -> None:
    """Start TensorBoard on the server for one job or several, and print a one-time link to it."""
    client, first = find_job(jobs[0] if jobs else None, name, project)
    others = [client.jobs.find(other, project=project).id for other in (jobs or [])[1:]]
    board = client.jobs.tensorboard(first.id, *others)
    if as_json:
        print_json(board)
        return
    print(board.url, flush=True)
    link, idle = (format_duration(timedelta(seconds=each)) for each in (board.link_seconds, board.idle_seconds))
    say(f"Open it in a browser within {link}; it works once. TensorBoard stops after {idle} without use.")
    for warning in board.warnings:
        say(f"Warning: {warning}")
