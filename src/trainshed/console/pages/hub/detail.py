"""One version of a model: where it came from, how it scored, its card, its files and the other versions."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from trainshed.client.client import Client
from trainshed.console import addresses
from trainshed.console.kit.basics import button, button_link, card, cluster, columns, element, icon, link, stack, text
from trainshed.console.kit.live import Live
from trainshed.console.kit.menus import menu
from trainshed.console.kit.page import heading, page
from trainshed.console.kit.table import Action, Ask, Column, Table
from trainshed.console.kit.tabs import tabs
from trainshed.console.kit.transfers import download
from trainshed.console.kit.values import Facts, Shown, Text, Value, number, size
from trainshed.console.kit.visit import Visit
from trainshed.console.pages.hub import actions
from trainshed.console.pages.hub.card import draw_card
from trainshed.console.pages.hub.words import SHARES, TASKS, TYPES, linked, name_of, size_of, verdict_of
from trainshed.spec.errors import NotFound
from trainshed.spec.model import CARD_FILE, Model, ModelFile
from trainshed.spec.replies import Page
from trainshed.spec.roles import Role

_README_BYTES = 2**17
#: By an ancestor's kind: what it is, its symbol, and its address.
_ANCESTORS: dict[str, tuple[str, str, Callable[[str], str] | None]] = {
    "job": ("Job", "tune", addresses.job),
    "model": ("Model of the hub", "hub", addresses.model),
    "repository": ("Repository", "cloud", None),
    "folder": ("Folder", "folder", None),
}


@page(addresses.MODELS + "/{reference}", section=addresses.MODELS)
async def model_page(visit: Visit, reference: str) -> None:
    model = await visit.call(lambda client: client.models.get(reference))
    about = " · ".join(filter(None, [f"Version {model.version}", TYPES.get(model.type), model.description]))
    with heading(visit, name_of(model), about, above=[("Model hub", addresses.MODELS)]):
        for label, address in actions.uses(visit, model).items():
            button_link(label, address, kind="primary" if label == "Fine-tune this" else "plain")
        entries: dict[str, Callable[[], object]] = {}
        if model.files:
            entries["Download"] = partial(_download, visit, model)
        if visit.may(Role.MEMBER):
            entries["Export"] = partial(actions.export_model, visit, model)
        if model.may_change:
            entries["Share or describe"] = partial(actions.change_model, visit, model)
            if model.tenant == visit.me.tenant:
                entries["Add a version"] = partial(actions.add_model, visit, to=model)
            entries["Delete"] = partial(actions.delete_model, visit, model)
        menu("More", entries)
    panels = {"Overview": partial(_overview, visit, model), "Card": partial(_card, visit, model)}
    if model.files:
        panels["Files"] = partial(_files, visit, model)
    tabs(visit, panels | {"Versions": partial(_versions, visit, model)})


def _overview(visit: Visit, model: Model) -> None:
    origin = model.origin
    with columns():
        with stack():
            with card("Facts"):
                _facts(model)
            for title, values in (("Settings", origin.settings), ("Export", origin.export)):
                if values:
                    with card(title):
                        Facts({name: _setting(value) for name, value in values.items()})
        with stack():
            _evaluation(model)
            with card("Lineage"):
                _lineage(model)
                Live(visit, lambda client: client.models.list(built_on=model.reference).items, _descendants)
            if origin.metrics:
                with card("Training metrics"):
                    Facts(origin.metrics)


def _facts(model: Model) -> None:
    dataset = model.origin.dataset
    Facts(
        {
            "In a job file": Text(model.reference, mono=True),
            "ML app": TASKS.get(model.task, model.task),
            "Field": model.field,
            "Architecture": model.architecture,
            "Repository": model.repository,
            "Base": model.base,
            "Revision": model.revision and Text(model.revision, mono=True),
            "Dataset": dataset and Text(dataset, addresses.dataset(dataset)),
            "Step": model.origin.step,
            "Owner": model.owner,
            "Shared with": SHARES.get(model.share, model.share),
            "Added": model.created_at,
            "Size": size_of(model),
            "SHA-256": model.sha256 and Text(model.sha256, mono=True),
        }
    )


def _setting(value: object) -> Value:
    if isinstance(value, dict):
        return "\n".join(f"{name}: {each}" for name, each in value.items()) or None
    if isinstance(value, list):
        return ", ".join(map(str, value)) or None
    return value if isinstance(value, float | bool | None) else str(value)


def _evaluation(model: Model) -> None:
    if not (found := model.origin.evaluation):
        return
    with card(
        "Evaluation", actions=lambda: found.get("job") and link("Read the report", addresses.report(found["job"]))
    ):
        if verdict := verdict_of(model):
            Shown(verdict)
        if summary := found.get("summary"):
            text(summary, "lines")
        Facts(
            {
                name: f"{number(each['value'])} ({number(each['low'])} to {number(each['high'])})"
                for name, each in (found.get("metrics") or {}).items()
            }
        )


def _lineage(model: Model) -> None:
    def step(value: Text, symbol: str) -> None:
        with element("li"):
            icon(symbol)
            Shown(value)

    with element("ol", "lineage"):
        for ancestor in reversed(model.origin.lineage):
            what, symbol, address = _ANCESTORS.get(ancestor.kind, (ancestor.kind, "circle", None))
            step(Text(ancestor.reference, address(ancestor.reference) if address else None, what), symbol)
        step(Text(model.reference, note="This version"), "hub")


def _descendants(models: list[Model]) -> None:
    if models:
        with cluster():
            text("Built on it", "muted")
            Shown([Text(each.reference, addresses.model(each.reference)) for each in models])


def _card(visit: Visit, model: Model) -> None:
    def readme(client: Client) -> str:
        start = b""
        for chunk in client.models.file(model.reference, CARD_FILE):
            if len(start := start + chunk) > _README_BYTES:
                return start[:_README_BYTES].decode(errors="replace") + "\n\n… The rest is in the file."
        return start.decode(errors="replace")

    markdown = model.card or ""
    with card():
        with cluster().classes("card-tools"):
            button("Download the card", lambda: download(visit, CARD_FILE, lambda _: [markdown.encode()]))
        draw_card(markdown)
    if any(file.name == CARD_FILE for file in model.files or ()):
        with card("Its own README", "It came with the files. Links and pictures are left out."):
            Live(visit, readme, draw_card)


def _files(visit: Visit, model: Model) -> None:
    async def save(file: ModelFile) -> None:
        await download(visit, file.name.rpartition("/")[2], lambda c: c.models.file(model.reference, file.name))

    table: Table[ModelFile] = Table(
        visit,
        "Files",
        [
            Column("Name", lambda file: file.name),
            Column("Size", lambda file: size(file.size_bytes), "110px", numeric=True),
            Column("SHA-256", lambda file: Text(file.sha256, mono=True), "520px", wraps=True),
        ],
        lambda _, ask: ask.among(model.files or (), lambda file: file.name),
        key=lambda file: file.name,
        actions=[Action("Download", save)],
    )
    with table.toolbar:
        button("Download all", lambda: _download(visit, model), symbol="download").classes("push-right")


def _versions(visit: Visit, model: Model) -> None:
    def fetch(client: Client, ask: Ask) -> Page[Model]:
        numbers, found = ask.among(reversed(model.versions or ()), str), []
        for version in numbers.items:
            with suppress(NotFound):
                found.append(client.models.get(f"{name_of(model)}@{version}"))
        return Page(items=found, next_cursor=numbers.next_cursor)

    async def delete(each: Model) -> None:
        await actions.delete_model(visit, each, version=each.version)

    Table[Model](
        visit,
        "Versions",
        [
            Column("Version", linked),
            Column("Type", lambda each: TYPES.get(each.type, each.type)),
            Column("Job", lambda each: each.origin.job and Text(each.origin.job, addresses.job(each.origin.job))),
            Column("Step", lambda each: each.origin.step, numeric=True),
            Column("Dataset", lambda each: each.origin.dataset),
            Column("Verdict", verdict_of),
            Column("Size", size_of, numeric=True),
            Column("Added", lambda each: each.created_at),
        ],
        fetch,
        key=lambda each: each.reference,
        searchable=False,
        actions=[
            Action("Download", lambda each: _download(visit, each), lambda each: bool(each.files)),
            Action("Delete", delete, lambda each: each.may_change, danger=True),
        ],
    )


async def _download(visit: Visit, model: Model) -> None:
    await download(visit, f"{model.name}-v{model.version}.tar", lambda client: client.models.archive(model.reference))
