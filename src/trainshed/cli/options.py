"""Options that several commands share."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from trainshed.spec.errors import InvalidInput

if TYPE_CHECKING:
    from trainshed.client.client import Client
    from trainshed.spec.replies import Job

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else on standard output.")]
JobArgument = Annotated[
    str | None, typer.Argument(metavar="JOB", help="A job's id, or its name if that is unique.", show_default=False)
]
JobOption = Annotated[str | None, typer.Option("--job", metavar="NAME", help="In place of JOB.")]
Reference = Annotated[str, typer.Argument(metavar="NAME[@VERSION]", help="Without a version, the newest.")]
Project = Annotated[str | None, typer.Option("--project", metavar="NAME", help="The project.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="PATH=VALUE", help="Change a setting, as in --set parameters.epochs=2. Repeatable."),
]
AlgorithmOption = Annotated[
    str | None, typer.Option("--algorithm", metavar="NAME[@VERSION]", help="Start from a saved algorithm.")
]
MountOptions = Annotated[
    list[str] | None,
    typer.Option("--mount", metavar="STORAGE:PATH[:ro]", help="Mount a storage, as in --mount data:/data. Repeatable."),
]


def connect() -> "Client":
    # Imported late, so that `--help` does not wait for it.
    from trainshed.client.client import Client

    return Client()


def find_job(
    argument: str | None, option: str | None, project: str | None, *, released: bool = False
) -> tuple["Client", "Job"]:
    if (argument is None) == (option is None):
        raise InvalidInput("Name one job: by its id or name, or with --job NAME.", field="job")
    client = connect()
    return client, client.jobs.find(argument or option or "", project=project, released=released)


def read_changes(settings: Iterable[str] | None) -> dict[str, Any]:
    from trainshed.spec.jobfile import read_setting

    return dict(map(read_setting, settings or ()))


def read_mounts(options: list[str] | None) -> list[dict[str, Any]] | None:
    mounts = []
    for option in options or ():
        storage, colon, path = option.removesuffix(":ro").partition(":")
        if not colon:
            raise InvalidInput(f"--mount {option!r} is not STORAGE:PATH, such as data:/data.", field="mounts")
        mounts.append({"storage": storage, "path": path, "read_only": option.endswith(":ro")})
    return mounts or None


def given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
