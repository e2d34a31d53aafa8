"""One version of a dataset: what it holds, its records, the rows that were left out, and the other versions."""

from collections.abc import Callable
from functools import partial

from trainshed.console import addresses
from trainshed.console.kit.basics import button, button_link, card, columns, element, notice, stack, text
from trainshed.console.kit.dialogs import close_button, confirm, dialog, form_dialog
from trainshed.console.kit.forms import Form
from trainshed.console.kit.menus import menu
from trainshed.console.kit.page import heading, page
from trainshed.console.kit.table import Action, Column, Table
from trainshed.console.kit.tabs import tabs
from trainshed.console.kit.transfers import download
from trainshed.console.kit.values import Badge, Bar, Facts, Shown, Text, size
from trainshed.console.kit.visit import Visit
from trainshed.console.pages.datasets.words import SHARES, TASKS, cut, draw_record
from trainshed.spec.dataset import Dataset, Lengths, NumberedRecord, Share, Statistics, record_parts
from trainshed.spec.roles import Role
from trainshed.spec.units import count

_LABELS_SHOWN = 12


@page(addresses.DATASETS + "/{reference}", section=addresses.DATASETS)
async def dataset_page(visit: Visit, reference: str) -> None:
    dataset = await visit.call(lambda client: client.datasets.get(reference))
    name, is_own = dataset.reference.partition("@")[0], dataset.tenant == visit.me.tenant
    about = f"Version {dataset.version} · {count(dataset.records, 'record')} · {TASKS.get(dataset.task, dataset.task)}"
    with heading(visit, name, about, above=[("Datasets", addresses.DATASETS)]):
        button("Download", lambda: _download(visit, dataset), symbol="download")
        if visit.may(Role.MEMBER):
            button_link("Evaluate on this", addresses.new_evaluation(dataset=dataset.reference))
            button_link("Fine-tune on this", addresses.new_finetune(dataset=dataset.reference), kind="primary")
            entries: dict[str, Callable[[], object]] = {}
            if is_own and (dataset.may_change or dataset.share == Share.TENANT):
                entries["Add a version"] = lambda: visit.go(addresses.with_query(addresses.NEW_DATASET, name=name))
            if dataset.may_change:
                entries["Share or change"] = lambda: _change(visit, dataset)
                entries["Delete"] = lambda: _delete(visit, name)
            menu("More", entries)
    panels = {"Overview": partial(_overview, dataset), "Records": partial(_records, visit, dataset)}
    if dataset.skipped and is_own:
        panels["Skipped rows"] = partial(_skipped, visit, dataset)
    tabs(visit, panels | {"Versions": partial(_versions, visit, dataset)})


def _overview(dataset: Dataset) -> None:
    if dataset.skipped:
        notice(f"The import left out {count(dataset.skipped, 'invalid row')} of the file.", "warn")
    if (about := dataset.statistics) is None:
        return
    with columns():
        with card("Facts"):
            _facts(dataset, about)
        with stack():
            with card("Samples", "From anywhere in the file, shortened."):
                for sample in about.samples:
                    draw_record(sample)
            if about.labels:
                _labels(about, dataset.records)


def _facts(dataset: Dataset, about: Statistics) -> None:
    read_as = [dataset.file_format.upper(), dataset.sheet and f"sheet {dataset.sheet}", f"form {dataset.form}"]
    Facts(
        {
            "In a job file": Text(dataset.reference, mono=True),
            "Records": f"{dataset.records:,} ({size(dataset.size_bytes)})",
            "Duplicates": f"{about.duplicates:,} ({about.duplicates / dataset.records:.1%})",
            "Stages": [Badge(stage.upper()) for stage in dataset.stages],
            "Prompts": _lengths(about.prompt_chars),
            "Replies": _lengths(about.reply_chars) if about.reply_chars else None,
            "Source": Text(dataset.filename or "A file", note=", ".join(filter(None, read_as))),
            "Notes": "\n".join(dataset.notes) or None,
            "Shared with": SHARES.get(dataset.share, dataset.share),
            "Project": dataset.project and Text(dataset.project, addresses.project(dataset.project)),
            "Owner": dataset.owner or dataset.tenant,
            "Added": dataset.created_at,
            "SHA-256": Text(dataset.sha256, mono=True),
        }
    )


def _lengths(chars: Lengths) -> Text:
    return Text(f"{chars.min:,} to {chars.max:,} characters", note=f"median {chars.median:,}, 95% within {chars.p95:,}")


def _labels(about: Statistics, records: int) -> None:
    def bars(part: slice) -> None:
        with element("div", "label-counts"):
            for each in about.labels[part]:
                text(each.label, "clip").props["title"] = each.label
                Shown(Bar(each.records / about.labels[0].records, f"{each.records:,} · {each.records / records:.1%}"))

    with card(count(len(about.labels), "label")):
        bars(slice(_LABELS_SHOWN))
        if rest := about.labels[_LABELS_SHOWN:]:
            with element("details", "disclosure"):
                element("summary", "", f"{len(rest):,} more")
                bars(slice(_LABELS_SHOWN, None))


def _records(visit: Visit, dataset: Dataset) -> None:
    def show(each: NumberedRecord) -> None:
        with dialog(visit, f"Record {each.number:,}", wide=True) as shown:
            draw_record(each.record)
            close_button(shown)

    def prompt(each: NumberedRecord) -> Text:
        turns = each.record["messages"]
        last = max((at for at, turn in enumerate(turns) if turn["role"] == "user"), default=0)
        return Text(cut(turns[last]["content"]), note=f"after {count(last, 'turn')}" if last else None)

    def part(name: str) -> Callable[[NumberedRecord], str]:
        return lambda each: cut(dict(record_parts(each.record)).get(name, ""))

    replies = {"Chosen": "chosen", "Rejected": "rejected"} if "dpo" in dataset.stages else {"Reply": "assistant"}
    replies = {} if dataset.stages == ["ppo"] else replies | ({"Label": "label"} if "kto" in dataset.stages else {})
    Table[NumberedRecord](
        visit,
        "Records",
        [
            Column("#", lambda each: each.number, "70px"),
            Column("Prompt", prompt, "50%" if replies else None, wraps=True),
            *(Column(label, part(name), wraps=True) for label, name in replies.items()),
        ],
        lambda client, ask: client.datasets.records(
            dataset.reference, search=ask.search, limit=ask.limit, cursor=ask.cursor
        ),
        key=lambda each: str(each.number),
        actions=[Action("Show all of it", show)],
    )


def _skipped(visit: Visit, dataset: Dataset) -> None:
    table = Table(
        visit,
        "Skipped rows",
        [Column("Line", lambda row: row.line, "90px"), Column("Cause", lambda row: row.cause, wraps=True)],
        lambda client, ask: client.datasets.skipped(dataset.reference, limit=ask.limit, cursor=ask.cursor),
        key=lambda row: str(row.record),
        searchable=False,
    )
    with table.toolbar:
        text(f"{count(dataset.skipped, 'row')} of {dataset.filename}", "muted")
        button("Download the list", lambda: _download(visit, dataset, skipped=True)).classes("push-right")


def _versions(visit: Visit, dataset: Dataset) -> None:
    name = dataset.reference.partition("@")[0]
    Table[Dataset](
        visit,
        "Versions",
        [
            Column("Version", lambda each: Text(each.reference, addresses.dataset(each.reference), each.filename)),
            Column("Records", lambda each: each.records, numeric=True),
            Column("Skipped", lambda each: each.skipped, numeric=True),
            Column("Size", lambda each: size(each.size_bytes), numeric=True),
            Column("SHA-256", lambda each: Text(each.sha256[:12], mono=True)),
            Column("Added by", lambda each: each.owner),
            Column("Added", lambda each: each.created_at),
        ],
        lambda client, ask: ask.among(client.datasets.versions(name).items, lambda each: each.reference),
        key=lambda each: each.reference,
        searchable=False,
        actions=[
            Action("Download", lambda each: _download(visit, each)),
            Action("Delete", lambda each: _delete(visit, each.reference), lambda _: bool(dataset.may_change), True),
        ],
    )


async def _download(visit: Visit, dataset: Dataset, *, skipped: bool = False) -> None:
    filename = f"{dataset.name}-v{dataset.version}{'-skipped' * skipped}.jsonl"
    await download(visit, filename, lambda client: client.datasets.export(dataset.reference, skipped=skipped))


async def _change(visit: Visit, dataset: Dataset) -> None:
    def fields(form: Form) -> None:
        shares = {key: label for key, label in SHARES.items() if key != Share.PLATFORM or visit.may(Role.ADMIN)}
        form.select("share", "Shared with", shares, dataset.share, hint="Other tenants can read and train on it.")
        form.select("task", "ML app", TASKS, dataset.task, hint="It decides which models the dataset suits.")

    title = f"Change all versions of {dataset.name}"
    if await form_dialog(
        visit, title, "Save", fields, lambda c, form: c.datasets.update(dataset.name, **form.values())
    ):
        visit.go(visit.query.address())


async def _delete(visit: Visit, reference: str) -> None:
    """A version, or a name for all of them."""
    name, _, version = reference.partition("@")
    versions = (await visit.call(lambda client: client.datasets.versions(name))).items
    goes_whole = not version or len(versions) == 1
    what = f"{name}, with {count(len(versions), 'version')}" if goes_whole else reference
    if await confirm(visit, f"Delete {what}?", "The records are removed at once. This cannot be undone.", "Delete"):
        await visit.call(lambda client: client.datasets.delete(reference))
        visit.go(addresses.DATASETS if goes_whole else addresses.dataset(name, tab="versions"))
