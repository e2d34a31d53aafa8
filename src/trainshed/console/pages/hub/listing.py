"""The hub's models, by whose they are, with filters."""

from functools import partial

from trainshed.client.client import Client
from trainshed.console import addresses
from trainshed.console.kit.basics import button, button_link
from trainshed.console.kit.page import heading, page
from trainshed.console.kit.table import Action, Ask, Column, Table
from trainshed.console.kit.tabs import query_select, tabs
from trainshed.console.kit.values import Text
from trainshed.console.kit.visit import Visit
from trainshed.console.pages.hub.actions import add_model, uses
from trainshed.console.pages.hub.words import SHARES, TASKS, TYPES, linked, size_of, verdict_of
from trainshed.spec.model import Model
from trainshed.spec.replies import Page
from trainshed.spec.roles import Role

_SCOPES = {"All": None, "Mine": "mine", "Shared": "shared", "Platform": "platform"}
_FILTERS = {"type": "Type", "task": "ML app", "field": "Field", "architecture": "Architecture", "owner": "Owner"}
_USES = ("Fine-tune this", "Evaluate this", "Compare answers")


@page(addresses.MODELS)
async def models(visit: Visit) -> None:
    everything = (await visit.call(lambda client: client.models.list())).items
    with heading(visit, "Model hub", "Versioned models that outlive the jobs that trained them."):
        if visit.may(Role.MEMBER):
            button_link("Compare answers", addresses.CHAT, symbol="forum")
            button("Add a model", lambda: add_model(visit), kind="primary", symbol="add")
    tabs(visit, {label: partial(_table, visit, scope, everything) for label, scope in _SCOPES.items()}, name="scope")


def _table(visit: Visit, scope: str | None, everything: list[Model]) -> None:
    choices = {
        name: {value: value for value in sorted(filter(None, {getattr(model, name) for model in everything}))}
        for name in _FILTERS
    } | {"type": TYPES, "task": TASKS}

    def fetch(client: Client, ask: Ask) -> Page[Model]:
        wanted = {name: visit.query.get(name) for name in _FILTERS if visit.query.get(name) in choices[name]}
        found = client.models.list(scope=scope, search=ask.search or None, **wanted).items
        # The server has searched, also in what the table does not show.
        return ask.among(found, lambda _: ask.search)

    def use(label: str) -> Action[Model]:
        return Action(label, lambda model: visit.go(uses(visit, model)[label]), lambda m: label in uses(visit, m))

    table: Table[Model] = Table(
        visit,
        "Models",
        [
            Column("Name", linked),
            Column("Type", lambda model: Text(TYPES.get(model.type, model.type), note=model.architecture)),
            Column("ML app", lambda model: Text(TASKS.get(model.task, model.task), note=model.field)),
            Column("Verdict", verdict_of),
            Column("Owner", lambda model: model.owner),
            Column("Shared with", lambda model: SHARES.get(model.share, model.share)),
            Column("Size", size_of, numeric=True),
            Column("Added", lambda model: model.created_at),
        ],
        fetch,
        key=lambda model: model.reference,
        empty=("No models here yet", "Save a job's checkpoint to the hub, or add a model's folder or repository."),
        actions=[*map(use, _USES)],
        filters=[*_FILTERS],
    )
    with table.toolbar:
        for name, label in _FILTERS.items():
            query_select(visit, name, label, {"": "Any", **choices[name]})
