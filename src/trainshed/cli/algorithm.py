"""`trainshed algorithm`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trainshed.cli.options import AsJson, Settings, connect, read_changes
from trainshed.cli.output import local_time, print_fields, print_json, print_table, say

if TYPE_CHECKING:
    from trainshed.spec.algorithms import Algorithm

app = typer.Typer(help="Algorithms: saved job templates. A job made from one gives only what differs.")


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="A new algorithm, or one to add a version to.")],
    file: Annotated[Path, typer.Option("--file", "-f", help="A job file. Its code is saved as a snapshot.")],
    description: Annotated[str, typer.Option(help="What it is for.")] = "",
    resource_types: Annotated[
        list[str] | None, typer.Option("--allow", metavar="cpu|gpu", help="Allow only this type of resource.")
    ] = None,
    flavors: Annotated[
        list[str] | None, typer.Option("--allow-flavor", metavar="NAME", help="Allow only these flavors. Repeatable.")
    ] = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Save a job file, with its code, as an algorithm's next version."""
    from trainshed.client.draft import Draft

    draft = Draft.from_file(file).with_changes(read_changes(settings))
    algorithm = connect().algorithms.create(
        name, draft, description=description, resource_types=resource_types or (), flavors=flavors or ()
    )
    if as_json:
        print_json(algorithm)
    else:
        print(f"Saved {algorithm.reference}. Run it with: trainshed run --algorithm {algorithm.name}")


@app.command("list")
def list_algorithms(
    name: Annotated[str | None, typer.Argument(help="List all versions of this one.", show_default=False)] = None,
    as_json: AsJson = False,
) -> None:
    """List algorithms, each with its newest version."""
    page = connect().algorithms.list(name)
    if as_json:
        print_json(page)
    elif page.items:
        rows = [
            (a.reference, a.template["kind"], _allowed(a), a.owner, local_time(a.created_at), a.description[:60])
            for a in page.items
        ]
        print_table([("ALGORITHM", "KIND", "RUNS ON", "OWNER", "SAVED", "DESCRIPTION"), *rows])
    else:
        say("No algorithms yet. Save one with: trainshed algorithm create NAME -f job.yaml")


@app.command()
def info(
    reference: Annotated[str, typer.Argument(metavar="NAME[@VERSION]", help="Without a version, the newest.")],
    as_json: AsJson = False,
) -> None:
    """Show one version, with each setting as --set names it."""
    from trainshed.spec.changes import by_path, show_value

    algorithm = connect().algorithms.get(reference)
    if as_json:
        print_json(algorithm)
        return
    print_fields(
        {
            "Algorithm": algorithm.reference,
            "Description": algorithm.description or None,
            "Runs on": _allowed(algorithm),
            "Saved": f"{local_time(algorithm.created_at)} by {algorithm.owner}",
        }
    )
    print()
    print_table([("SETTING", "DEFAULT"), *((path, show_value(v)) for path, v in by_path(algorithm.template).items())])


@app.command()
def delete(
    reference: Annotated[str, typer.Argument(metavar="NAME[@VERSION]", help="Without a version, all of them.")],
    as_json: AsJson = False,
) -> None:
    """Delete an algorithm, or one version. Jobs that were made from it are untouched."""
    page = connect().algorithms.delete(reference)
    if as_json:
        print_json(page)
    else:
        print(f"Deleted {', '.join(each.reference for each in page.items)}.")


def _allowed(algorithm: "Algorithm") -> str:
    flavors = f" ({', '.join(algorithm.flavors)})" if algorithm.flavors else ""
    return " or ".join(algorithm.resource_types or ("cpu", "gpu")) + flavors
