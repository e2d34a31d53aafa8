"""`trainshed dataset`."""

import sys
from typing import Annotated

import typer

from trainshed.cli.dataset_info import describe_share, describe_source, print_dataset, print_remarks
from trainshed.cli.options import AsJson, Reference, connect
from trainshed.cli.output import local_time, plain, print_json, print_table, say
from trainshed.spec.errors import InvalidInput
from trainshed.spec.units import count

app = typer.Typer(help="Import and inspect datasets for fine-tuning and evaluation.")

TaskOption = Annotated[str | None, typer.Option("--task", help="chat, text_generation or classification.")]
ShareOption = Annotated[
    str | None, typer.Option("--share", help="Who may use it: tenant, all, or platform (for administrators).")
]


@app.command()
def add(
    name: Annotated[str, typer.Argument(help="A new dataset, or one to add a version to.")],
    file: Annotated[
        str,
        typer.Argument(
            help="CSV, TSV, JSON, JSON Lines, Parquet or Excel, also gzipped. "
            "A file here, s3://BUCKET/KEY or storage://NAME/PATH."
        ),
    ],
    maps: Annotated[
        list[str] | None,
        typer.Option("--map", metavar="PART=COLUMN", help="As in --map prompt=text --map response=category."),
    ] = None,
    instruction: Annotated[str | None, typer.Option(help="Text to put before every prompt.")] = None,
    sheet: Annotated[str | None, typer.Option(help="An Excel sheet, by name or position.")] = None,
    skip_invalid: Annotated[bool, typer.Option("--skip-invalid", help="Import the rest, and list bad rows.")] = False,
    task: TaskOption = None,
    share: ShareOption = None,
    project: Annotated[str, typer.Option(help="The project.")] = "default",
    as_json: AsJson = False,
) -> None:
    """Check a file and store it as a dataset's next version. No row is dropped silently."""
    dataset = connect().datasets.add(
        name,
        file,
        mapping=_mapping(maps or []),
        instruction=instruction,
        sheet=sheet,
        skip_invalid=skip_invalid,
        task=task,
        share=share,
        project=project,
    )
    if as_json:
        print_json(dataset)
    else:
        print(f"{dataset.reference}: {count(dataset.records, 'record')}, for {' and '.join(dataset.stages)}.")
        print(plain(f"Read {describe_source(dataset)}. Task: {dataset.task}."))
        print_remarks(dataset)


@app.command("list")
def list_datasets(task: TaskOption = None, as_json: AsJson = False) -> None:
    """List your tenant's datasets, shared ones and the platform's, each with its newest version."""
    page = connect().datasets.list(task=task)
    if as_json:
        print_json(page)
    elif page.items:
        rows = [
            (d.reference, d.records, ",".join(d.stages), d.task, d.share, local_time(d.created_at)) for d in page.items
        ]
        print_table([("DATASET", "RECORDS", "STAGES", "TASK", "SHARE", "ADDED"), *rows])
    else:
        say(f"No datasets {f'for {task}' if task else 'yet'}. Add one with: trainshed dataset add NAME FILE")


@app.command()
def info(reference: Reference, as_json: AsJson = False) -> None:
    """Show one version: its size, lengths, duplicates, label balance and sample rows."""
    dataset = connect().datasets.get(reference)
    if as_json:
        print_json(dataset)
    else:
        print_dataset(dataset)


@app.command()
def update(
    name: Annotated[str, typer.Argument(help="The dataset.")],
    task: TaskOption = None,
    share: ShareOption = None,
    as_json: AsJson = False,
) -> None:
    """Change a dataset's task, or who may use it. This holds for all its versions."""
    if task is None and share is None:
        raise InvalidInput("Nothing to change. Give --task or --share.")
    dataset = connect().datasets.update(name, task=task, share=share)
    if as_json:
        print_json(dataset)
    else:
        print(f"{dataset.name}: task {dataset.task}, {describe_share(dataset)}.")


@app.command()
def delete(
    reference: Annotated[str, typer.Argument(metavar="NAME[@VERSION]", help="Without a version, all.")],
    as_json: AsJson = False,
) -> None:
    """Delete a dataset's records for good. Jobs that used it keep their results, and cannot be run again."""
    page = connect().datasets.delete(reference)
    if as_json:
        print_json(page)
    else:
        print(f"Deleted {', '.join(dataset.reference for dataset in page.items)}.")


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
