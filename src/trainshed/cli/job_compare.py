"""`trainshed job compare`."""

from itertools import takewhile
from typing import TYPE_CHECKING, Annotated

import typer

from trainshed.cli.options import AsJson, Project, connect
from trainshed.cli.output import print_json, print_table, say
from trainshed.spec.units import describe_duration

if TYPE_CHECKING:
    from trainshed.spec.comparison import ComparedJob, Measure

app = typer.Typer()

_VALUE_CHARS = 36


@app.command()
def compare(
    jobs: Annotated[list[str] | None, typer.Argument(metavar="JOB JOB...", help="Ids or unique names.")] = None,
    names: Annotated[list[str] | None, typer.Option("--job", metavar="NAME", help="In place of a JOB.")] = None,
    project: Project = None,
    as_json: AsJson = False,
) -> None:
    """Set jobs side by side: the settings that differ, and their metrics. The best validation loss comes first."""
    comparison = connect().jobs.compare([*(jobs or ()), *(names or ())], project=project)
    if as_json:
        print_json(comparison)
        return
    print_table(_rows(comparison.jobs))
    for warning in comparison.warnings:
        say(warning)


def _rows(jobs: "list[ComparedJob]") -> list[list[object]]:
    from trainshed.spec.changes import show_value

    def heading(text: str) -> list[list[object]]:
        return [[""] * (len(jobs) + 1), [text, *[""] * len(jobs)]]

    bests = (job.best_val_loss for job in jobs)
    rows: list[list[object]] = [
        ["JOB", *(job.id for job in jobs)],
        ["name", *(job.name for job in jobs)],
        ["rank", *(job.rank for job in jobs)],
        ["best val_loss", *(best and f"{best.value:.5g} (step {best.step})" for best in bests)],
        ["status", *(job.status for job in jobs)],
        ["run time", *(describe_duration(job.run_seconds) for job in jobs)],
        *heading("SETTINGS THAT DIFFER" if jobs[0].settings else "NO SETTINGS DIFFER"),
    ]
    for path in jobs[0].settings:
        rows.append([path, *_shortened([show_value(job.settings[path]) for job in jobs])])
    if metrics := sorted({name for job in jobs for name in job.metrics}):
        rows += heading("LAST VALUES")
        rows += ([name, *(_measure(job.metrics.get(name)) for job in jobs)] for name in metrics)
    return rows


def _shortened(values: list[str]) -> list[str]:
    """Long values are shown from just before the place where they part."""
    if max(map(len, values)) <= _VALUE_CHARS:
        return values
    alike = takewhile(lambda characters: len(set(characters)) == 1, zip(*values, strict=False))
    start = max(len(list(alike)) - _VALUE_CHARS // 3, 0)
    end = start + _VALUE_CHARS
    return ["..." * (start > 0) + value[start:end] + "..." * (len(value) > end) for value in values]


def _measure(measure: "Measure | None") -> str | None:
    if measure is None:
        return None
    return f"{measure.last:.5g}" + ("" if measure.diverged_at is None else f" (diverged at {measure.diverged_at})")
