"""`trainshed job`: the commands about what a job has written."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trainshed.cli import describe
from trainshed.cli.options import AsJson, JobArgument, JobOption, Project, find_job
from trainshed.cli.output import print_json, print_table, say
from trainshed.spec.status import UploadStatus
from trainshed.spec.units import count, describe_size

if TYPE_CHECKING:
    from trainshed.spec.outputs import OutputFile

app = typer.Typer()

_LARGE_BYTES = 64 * 2**20
_NAMES_SHOWN = 10


@app.command()
def download(
    job: JobArgument = None,
    name: JobOption = None,
    project: Project = None,
    dest: Annotated[Path | None, typer.Option(metavar="DIR", help="The folder to save in, if not ./JOB_ID.")] = None,
    path: Annotated[str, typer.Option(help="Only this file or folder, such as outputs/train_url.")] = "",
    only_list: Annotated[bool, typer.Option("--list", help="Only show the files.")] = False,
    as_json: AsJson = False,
) -> None:
    """Fetch a job's outputs, and the files that it made in its working copy."""
    client, found = find_job(job, name, project)
    folder = dest or Path(found.id)
    if only_list:
        files = client.outputs.list(found.id, path)
    else:
        files = client.outputs.download(found.id, folder, path, on_file=_announce)
    if as_json:
        print_json(files)
    elif not files.items:
        say(f"Job {describe.label(found)} has written no files.")
    elif only_list:
        print_table([("FILE", "SIZE"), *((file.name, describe_size(file.size_bytes)) for file in files.items)])
    else:
        size = describe_size(sum(file.size_bytes for file in files.items))
        print(f"Saved {count(len(files.items), 'file')}, {size}, in {folder}.")
    if files.left_out:
        names = ", ".join(map(repr, files.left_out[:_NAMES_SHOWN])) + ", ..." * (len(files.left_out) > _NAMES_SHOWN)
        say(f"Links, special files and names that cannot be saved are left out: {names}")
    if not found.ended:
        say(f"The job is {found.status}, so its files may be unfinished.")
    if "in_place" in found.spec:
        say(f"It ran in place, so what it wrote to its working folder is in {found.spec['in_place']} on the server.")


@app.command("retry-upload")
def retry_upload(
    job: JobArgument = None,
    name: JobOption = None,
    project: Project = None,
    wait: Annotated[bool, typer.Option("--wait/--no-wait", help="Return only when the result is known.")] = True,
    as_json: AsJson = False,
) -> None:
    """Send again what a failed upload left. Nothing is trained again."""
    client, found = find_job(job, name, project)
    after = client.outputs.retry_upload(found.id, wait=wait)
    if as_json:
        print_json(after)
    else:
        print(
            ("Everything was uploaded already. " * (found.upload_status == UploadStatus.DONE)) + describe.ending(after)
        )
    if after.upload_status == UploadStatus.FAILED:
        raise typer.Exit(1)


def _announce(file: "OutputFile") -> None:
    if file.size_bytes >= _LARGE_BYTES:
        say(f"Fetching {file.name} ({describe_size(file.size_bytes)})")
