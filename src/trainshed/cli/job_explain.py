"""`trainshed job`: why a job waits, hangs or failed."""

from collections.abc import Sequence
from typing import Annotated

import typer

from trainshed.cli import describe
from trainshed.cli.options import AsJson, JobArgument, JobOption, Project, find_job
from trainshed.cli.output import local_time, plain, print_json, print_table
from trainshed.spec.explanation import Retry
from trainshed.spec.stacks import Frame, Stacks

app = typer.Typer()

_RETRY: dict[str | None, str] = {
    Retry.MAY_HELP: " A retry may help.",
    Retry.UNLIKELY: " A retry is unlikely to help, unless something is changed.",
    Retry.FUTILE: " A retry cannot help.",
}


@app.command()
def explain(job: JobArgument = None, name: JobOption = None, project: Project = None, as_json: AsJson = False) -> None:
    """Say why a job waits, hangs or failed, and what to do about it."""
    client, found = find_job(job, name, project)
    explanation = client.jobs.explain(found.id)
    if as_json:
        print_json(explanation)
        return
    place = f", number {explanation.place_in_line} in the queue {found.queue}" if explanation.place_in_line else ""
    verb = "has" if found.ended else "is"
    print(f"Job {describe.label(found)} {verb} {found.status}{place}.\n{plain(explanation.summary)}")
    if explanation.retry is not None:
        print(f"Cause: {plain(explanation.cause)}.{_RETRY.get(explanation.retry, '')}")
    _print_list("Evidence", explanation.evidence)
    if (taken := explanation.stacks) is not None:
        print(f"\nStacks of attempt {taken.attempt} at {local_time(taken.taken_at)}, the innermost call last:")
        _print_stacks(taken, everything=False)
    _print_list("What you can do", explanation.advice)
    if found.status == "queued" and explanation.advice and explanation.place_in_line:
        print("  `job priority` changes a waiting job. For the rest, stop it and use `job resubmit --set`.")
    if explanation.nodes and explanation.retry is None:
        print()
        rows = [(n.node, None if n.score is None else f"{n.score:.0f}", n.reason or "") for n in explanation.nodes]
        print_table([("NODE", "SCORE", ""), *rows])


@app.command()
def stacks(
    job: JobArgument = None,
    everything: Annotated[bool, typer.Option("--all", help="Launchers and helpers too.")] = False,
    name: JobOption = None,
    project: Project = None,
    as_json: AsJson = False,
) -> None:
    """Show where each rank of a running job is now. The job goes on."""
    client, found = find_job(job, name, project)
    taken = client.jobs.stacks(found.id)
    if as_json:
        print_json(taken)
    else:
        print(plain(taken.summary))
        _print_stacks(taken, everything=everything)


def _print_list(title: str, lines: Sequence[str]) -> None:
    if lines:
        print(f"\n{title}:", *(f"  - {plain(line)}" for line in lines), sep="\n")


def _print_stacks(taken: Stacks, *, everything: bool) -> None:
    ranks = [stack for stack in taken.stacks if stack.role == "rank"]
    shown = taken.stacks if everything or not ranks else ranks
    for stack in shown:
        remark = " (differs)" if stack.differs else "" if stack.role == "rank" else f" ({stack.role})"
        problem = f" no stack, as {stack.problem}." if stack.problem else ""
        print(f"\n  {plain(stack.label)}{remark}:{plain(problem)}")
        _print_frames(stack.frames, 4)
        for thread in stack.other_threads:
            print(f"    Its thread {plain(thread.name)}:")
            _print_frames(thread.frames, 6)
    notes = [note for note in taken.notes if note not in taken.summary]
    if len(shown) < len(taken.stacks):
        notes.append("Launchers and helpers are left out. `job stacks --all` and `--json` have them.")
    if notes:
        print("", *(f"  {plain(note)}" for note in notes), sep="\n")


def _print_frames(frames: Sequence[Frame], indent: int) -> None:
    for frame in frames:
        print(" " * indent + plain(str(frame)))
