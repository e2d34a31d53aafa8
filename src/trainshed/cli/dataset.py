"""`trainshed dataset`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trainshed.cli.options import AsJson, connect
from trainshed.cli.output import local_time, plain, print_fields, print_json, print_table, say
from trainshed.spec.errors import InvalidInput
from trainshed.spec.units import count, describe_size

if TYPE_CHECKING:
    from trainshed.spec.dataset import Dataset

app = typer.Typer(help="Import and inspect datasets for fine-tuning and evaluation.")

Reference = Annotated[str, typer.Argument(metavar="NAME[@VERSION]", help="Without a version, the newest.")]


@app.command()
def add(
    name: Annotated[str, typer.Argument(help="A new dataset, or one to add a version to.")],
    file: Annotated[Path, typer.Argument(help="CSV, TSV, JSON or JSON Lines, also gzipped.")],
    maps: Annotated[
        list[str] | None,
        typer.Option("--map", metavar="PART=COLUMN", help="As in --map prompt=text --map response=category."),
    ] = None,
    skip_invalid: Annotated[bool, typer.Option("--skip-invalid", help="Import the rest, and list bad rows.")] = False,
    project: Annotated[str, typer.Option(help="The project.")] = "default",
    as_json: AsJson = False,
) -> None:
    """Check a file and store it as a dataset's next version. No row is dropped silently."""
    dataset = connect().datasets.add(
        name, file, mapping=_mapping(maps or []), skip_invalid=skip_invalid, project=project
    )
    if as_json:
        print_json(dataset)
    else:
        print(f"{_reference(dataset)}: {count(dataset.records, 'record')}, for {' and '.join(dataset.stages)}.")
        _print_remarks(dataset)


@app.command("list")
def list_datasets(as_json: AsJson = False) -> None:
    """List datasets, each with its newest version."""
    page = connect().datasets.list()
    if as_json:
        print_json(page)
    elif page.items:
        rows = [(d.name, d.version, d.records, ",".join(d.stages), local_time(d.created_at)) for d in page.items]
        print_table([("NAME", "VERSION", "RECORDS", "STAGES", "ADDED"), *rows])
    else:
        say("No datasets yet. Add one with: trainshed dataset add NAME FILE")


@app.command()
def info(reference: Reference, as_json: AsJson = False) -> None:
    """Show one version of a dataset."""
    dataset = connect().datasets.get(reference)
    if as_json:
        print_json(dataset)
        return
    print_fields(
        {
            "Dataset": _reference(dataset),
            "Records": f"{dataset.records:,} ({describe_size(dataset.size_bytes)})",
            "Stages": ", ".join(dataset.stages),
            "Source": f"{dataset.filename} ({dataset.file_format}, {dataset.form})",
            "SHA-256": dataset.sha256,
            "Added": f"{local_time(dataset.created_at)} by {dataset.owner}, in project {dataset.project}",
        }
    )
    _print_remarks(dataset)


@app.command()
def export(
    reference: Reference,
    skipped: Annotated[bool, typer.Option("--skipped", help="The line and cause of each skipped row instead.")] = False,
) -> None:
    """Print a dataset as canonical JSON Lines."""
    sys.stdout.buffer.writelines(connect().datasets.export(reference, skipped=skipped))


def _mapping(assignments: list[str]) -> dict[str, str]:
    mapping: dict[str, str] = {}
    for assignment in assignments:
        part, equals, column = assignment.partition("=")
        if not equals:
            raise InvalidInput(f"--map {assignment!r} is not PART=COLUMN, such as prompt=text.", field="mapping")
        if part in mapping:
            raise InvalidInput(f"--map {part} is given twice. To join columns, write {part}='{{A}} {{B}}'.")
        mapping[part] = column
    return mapping


def _reference(dataset: "Dataset") -> str:
    return f"{dataset.name}@{dataset.version}"


def _print_remarks(dataset: "Dataset") -> None:
    if dataset.skipped:
        print(f"Skipped {count(dataset.skipped, 'row')}:", *map(plain, dataset.problems), sep="\n  ")
        print(f"The whole list: trainshed dataset export --skipped {_reference(dataset)}")
    for note in dataset.notes:
        print(f"Note: {plain(note)}")
