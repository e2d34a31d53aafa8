"""`trainshed job`: the commands about logs."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from trainshed.cli.options import AsJson, JobArgument, JobOption, Project, find_job
from trainshed.cli.output import print_json, print_table, say
from trainshed.spec.units import count, describe_size

app = typer.Typer()


@app.command()
def logs(
    job: JobArgument = None,
    name: JobOption = None,
    project: Project = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing until the job ends.")] = False,
    replica: Annotated[str | None, typer.Option(help="Only this replica, such as worker-0.")] = None,
    attempt: Annotated[int | None, typer.Option(help="Only this attempt.")] = None,
    tail: Annotated[int | None, typer.Option(help="Begin with each replica's last so many lines.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print a job's own output. With several replicas, each line has its replica in front."""
    from trainshed.cli import describe
    from trainshed.cli.follow import detaching, has_replicas, print_stream, remark_on_outage
    from trainshed.spec.logs import Output

    client, found = find_job(job, name, project)
    items = client.logs.stream(
        found.id, follow=follow, attempt=attempt, replica=replica, tail=tail, on_outage=remark_on_outage
    )
    with detaching(found):
        if as_json:
            print_json({"items": [item.model_dump() for item in items if isinstance(item, Output)]})
            return
        narrate = follow and tail is None and not found.ended
        found = print_stream(items, sys.stdout, prefixed=has_replicas(found) and not replica, narrate=narrate)
    if follow or found.end_reason == "start_failed":
        say(describe.ending(found))
    elif not found.ended and found.started_at is None:
        say(f"No output yet: the job is {found.status}. {found.message}")


@app.command("list-logs")
def list_logs(
    job: JobArgument = None, name: JobOption = None, project: Project = None, as_json: AsJson = False
) -> None:
    """List a job's log files: runner.log is what the platform did, and model.log the job's output."""
    client, found = find_job(job, name, project)
    page = client.logs.list(found.id)
    if as_json:
        print_json(page)
    elif page.items:
        print_table([("FILE", "SIZE"), *((log.name, describe_size(log.size_bytes)) for log in page.items)])
    else:
        say(f"No logs: the job is {found.status} and has not started.")


@app.command("preview-log")
def preview_log(
    job: JobArgument = None,
    name: JobOption = None,
    project: Project = None,
    file: Annotated[str, typer.Option(help="A name from list-logs, or its end, such as runner.log.")] = "model.log",
    lines: Annotated[int, typer.Option(help="How many lines, up to 1000.")] = 50,
    start: Annotated[int | None, typer.Option(metavar="LINE", help="Begin with this line; 1 is the first.")] = None,
    before: Annotated[int | None, typer.Option(metavar="LINE", help="End just before this line.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print a page of one log file: its last 50 lines, or those from any line."""
    client, found = find_job(job, name, project)
    preview = client.logs.preview(found.id, file, lines=lines, start=start, before=before)
    if as_json:
        print_json(preview)
    else:
        say(f"==> {preview.name} <==")
        sys.stdout.writelines(f"{line}\n" for line in preview.lines)
        sys.stdout.flush()
        if not preview.lines:
            say(f"No lines here. The log has {count(preview.total_lines, 'line')}.")
        elif preview.first_line > 1 or preview.next_line:
            last = (preview.next_line or preview.total_lines + 1) - 1
            earlier = f" Earlier: --before {preview.first_line}." if preview.first_line > 1 else ""
            later = f" Later: --start {preview.next_line}." if preview.next_line else ""
            say(f"Lines {preview.first_line:,} to {last:,} of {preview.total_lines:,}.{earlier}{later}")


@app.command("download-logs")
def download_logs(
    job: JobArgument = None,
    name: JobOption = None,
    project: Project = None,
    dest: Annotated[Path, typer.Option(metavar="DIR", help="The folder to save in.")] = Path(),
    as_json: AsJson = False,
) -> None:
    """Save all of a job's logs, byte for byte, as one .tar.gz, and print its path."""
    client, found = find_job(job, name, project)
    archive = client.logs.download(found.id, dest)
    if as_json:
        print_json({"path": str(archive), "size_bytes": archive.stat().st_size})
    else:
        print(archive)
