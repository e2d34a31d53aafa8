"""`trainshed job`: the commands about a job's place in line."""

from typing import Annotated

import typer

from trainshed.cli import describe
from trainshed.cli.options import AsJson, JobOption, Project, find_job
from trainshed.cli.output import print_json
from trainshed.spec.errors import InvalidInput

app = typer.Typer()


@app.command()
def priority(
    words: Annotated[list[str], typer.Argument(metavar="[JOB] PRIORITY", help="low, medium or high; or 1, 2 or 3.")],
    name: JobOption = None,
    project: Project = None,
    as_json: AsJson = False,
) -> None:
    """Change the priority of a job that waits."""
    if len(words) != (1 if name else 2):
        raise InvalidInput("Give a job and a priority, as in: trainshed job priority JOB high")
    client, found = find_job(None if name else words[0], name, project)
    changed = client.jobs.set_priority(found.id, words[-1])
    if as_json:
        print_json(changed)
    else:
        print(f"Job {describe.label(changed)} has {changed.priority} priority.")
