"""`trainshed job report` and `job confusion`."""

import sys
from pathlib import Path
from typing import Annotated, get_args

import typer

from trainshed.cli.options import AsJson, JobArgument, JobOption, Project, find_job
from trainshed.cli.output import plain, print_json, say
from trainshed.spec.errors import InvalidInput

app = typer.Typer()


@app.command()
def report(
    job: JobArgument = None,
    name: JobOption = None,
    project: Project = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the fine-tune and its evaluation first.")] = False,
    samples: Annotated[bool, typer.Option("--samples", help="Every sample, with its outputs and scores.")] = False,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Save it as one self-contained page.")] = None,
    dest: Annotated[Path | None, typer.Option(metavar="DIR", help="Save it as HTML, JSON and CSV.")] = None,
    as_csv: Annotated[
        bool, typer.Option("--csv", help="Print the metrics, or the samples, for a spreadsheet.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show the metrics before and after tuning, and the verdict. JOB is an evaluation, or its fine-tune."""
    from trainshed.cli.follow import wait_for_job
    from trainshed.cli.report import print_report, print_samples
    from trainshed.spec.report import ReportFile

    if as_csv and as_json:
        raise InvalidInput("Give --csv or --json, not both.", code="usage")
    client, found = find_job(job, name, project)
    if wait and (evaluation := wait_for_job(client, found).evaluation_job):
        wait_for_job(client, client.jobs.get(evaluation))
    reply = client.jobs.report(found.id)
    wanted: list[tuple[ReportFile, Path]] = [(file, dest / file) for file in get_args(ReportFile)] if dest else []
    if html:
        wanted.append(("report.html", html))
    for file, path in wanted:
        client.reports.save(reply.job, file, path)
        say(plain(f"Saved {path}"))
    if as_csv or (as_json and samples):
        file = "report.json" if as_json else "samples.csv" if samples else "metrics.csv"
        sys.stdout.buffer.writelines(client.reports.file(reply.job, file))
    elif as_json:
        print_json(reply)
    elif samples:
        print_samples(reply, client.reports.all_samples(reply.job), sys.stdout, whole=True)
    elif not wanted:
        print_report(reply, sys.stdout)


@app.command()
def confusion(
    job: JobArgument = None,
    name: JobOption = None,
    project: Project = None,
    which: Annotated[
        str, typer.Option("--of", "--step", metavar="WHICH", help="A checkpoint's step, or an evaluation's `baseline`.")
    ] = "last",
    image: Annotated[Path | None, typer.Option(metavar="FILE.svg", help="Save it as an image.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a label task's confusion matrix and per-label figures: a fine-tune's checkpoint's, or an evaluation's."""
    from trainshed.cli.report import print_matrix
    from trainshed.client.transfers import save

    if image is not None and image.suffix.lower() != ".svg":
        raise InvalidInput(
            f"--image: the image is in SVG, so end its name with .svg, not {image.name!r}.", field="image"
        )
    client, found = find_job(job, name, project)
    matrix = client.reports.confusion(found.id, which)
    if image is not None:
        save([client.reports.confusion_image(found.id, matrix.name)], image)
        say(plain(f"Saved {image}"))
    (print_json if as_json else print_matrix)(matrix)
