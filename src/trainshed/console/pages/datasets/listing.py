"""The datasets that a tenant may use."""

from trainshed.client.client import Client
from trainshed.console import addresses
from trainshed.console.kit.basics import button_link
from trainshed.console.kit.page import heading, page
from trainshed.console.kit.table import Action, Ask, Column, Table
from trainshed.console.kit.tabs import query_select
from trainshed.console.kit.values import Text, size
from trainshed.console.kit.visit import Visit
from trainshed.console.pages.datasets.words import SHARES, TASKS
from trainshed.spec.dataset import Dataset
from trainshed.spec.replies import Page
from trainshed.spec.roles import Role


@page(addresses.DATASETS)
async def datasets(visit: Visit) -> None:
    def fetch(client: Client, ask: Ask) -> Page[Dataset]:
        task = visit.query.get("task")
        found = client.datasets.list(task=task if task in TASKS else None).items
        # Other tenants' datasets are in no project of this one.
        in_scope = (each for each in found if visit.project is None or each.project in (None, visit.project))
        return ask.among(in_scope, lambda each: f"{each.reference} {each.filename or ''} {each.owner or ''}")

    def finetune(dataset: Dataset) -> None:
        visit.go(addresses.new_finetune(dataset=dataset.reference))

    is_member = visit.may(Role.MEMBER)
    with heading(visit, "Datasets", "Checked records to fine-tune and evaluate on. A version never changes."):
        if is_member:
            button_link("New dataset", addresses.NEW_DATASET, kind="primary", symbol="add")
    table: Table[Dataset] = Table(
        visit,
        "Datasets",
        [
            Column("Name", _name),
            Column("Version", lambda each: each.version, "70px", numeric=True),
            Column("Records", lambda each: each.records, numeric=True),
            Column("Size", lambda each: size(each.size_bytes), numeric=True),
            Column("ML app", lambda each: TASKS.get(each.task, each.task)),
            Column("Stages", lambda each: ", ".join(each.stages).upper()),
            Column("Shared with", lambda each: SHARES.get(each.share, each.share)),
            Column("Owner", lambda each: each.owner or each.tenant),
            Column("Added", lambda each: each.created_at),
        ],
        fetch,
        key=lambda each: each.reference,
        empty=("No datasets yet", "Add a CSV, JSON, Parquet or Excel file, and Trainshed checks every row."),
        actions=[Action("Fine-tune on this", finetune, lambda _: is_member)],
        filters=["task"],
    )
    with table.toolbar:
        query_select(visit, "task", "ML app", {"": "Any", **TASKS})


def _name(dataset: Dataset) -> Text:
    name = dataset.reference.partition("@")[0]
    return Text(name, addresses.dataset(name), dataset.filename)
