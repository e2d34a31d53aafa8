"""`trainshed job shell`."""

import sys
from typing import Annotated

import typer

from trainshed.cli.options import AsJson, JobArgument, JobOption, Project, find_job
from trainshed.cli.output import print_json
from trainshed.spec.errors import InvalidInput

app = typer.Typer()


@app.command()
def shell(
    job: JobArgument = None,
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="In place of bash.", show_default=False)
    ] = None,
    name: JobOption = None,
    project: Project = None,
    replica: Annotated[str | None, typer.Option(help="Such as worker-1. Without it, the first.")] = None,
    as_json: AsJson = False,
) -> None:
    """Open a shell inside a running job, with its variables and files. It exits with the shell's exit code."""
    from trainshed.cli import terminal

    if name is not None and job is not None:  # with --job, the first word is already the command's
        command = [job, *(command or ())]
        job = None
    if as_json and not command:
        raise InvalidInput("--json needs a command, as in `trainshed job shell JOB --json -- ls`.", field="command")
    client, found = find_job(job, name, project)
    if as_json and command:
        result = client.shells.run(found.id, command, replica=replica)
        printed = {"output": result.output.decode(errors="replace"), "errors": result.errors.decode(errors="replace")}
        print_json({"replica": result.replica, "exit_code": result.exit_code, **printed})
        raise typer.Exit(result.exit_code)
    screen = terminal.own_screen() if sys.stdin and sys.stdin.isatty() and sys.stdout.isatty() else None
    with client.shells.open(found.id, command or ["bash"], replica=replica, screen=screen) as opened:
        terminal.attach(opened, screen)
    raise typer.Exit(opened.exit_code or 0)
