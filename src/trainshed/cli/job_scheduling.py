"""`trainshed job`: the commands about a job's place in line."""

from typing import Annotated

import typer

from trainshed.cli import describe
from trainshed.cli.options import AsJson, JobArgument, JobOption, Project, find_job
from trainshed.cli.output import plain, print_json, print_table
from trainshed.spec.errors import InvalidInput

app = typer.Typer()


@app.command()
def explain(job: JobArgument = None, name: JobOption = None, project: Project = None, as_json: AsJson = False) -> None:
    """Say why a job waits and what would start it now; or where it was placed and how it ended."""
    client, found = find_job(job, name, project)
    explanation = client.jobs.explain(found.id)
    if as_json:
        print_json(explanation)
        return
    place = f", number {explanation.place_in_line} in the queue {found.queue}" if explanation.place_in_line else ""
    verb = "has" if found.ended else "is"
    print(f"Job {describe.label(found)} {verb} {found.status}{place}.\n{plain(explanation.summary)}")
    for title, lines in (("Evidence", explanation.evidence), ("What you can do", explanation.advice)):
        if lines:
            print(f"\n{title}:", *(f"  - {plain(line)}" for line in lines), sep="\n")
    if found.status == "queued" and explanation.advice:
        print("  `job priority` changes a waiting job. For the rest, stop it and use `job resubmit --set`.")
    if explanation.nodes:
        print()
        rows = [(n.node, None if n.score is None else f"{n.score:.0f}", n.reason or "") for n in explanation.nodes]
        print_table([("NODE", "SCORE", ""), *rows])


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
