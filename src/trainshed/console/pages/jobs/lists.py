"""Lists of jobs: those of a kind, those of a project, and the recycle bin."""

from collections.abc import Sequence
from functools import partial

from nicegui import ui

from trainshed.console import addresses
from trainshed.console.kit.basics import button_link, element, icon, text
from trainshed.console.kit.page import heading, page
from trainshed.console.kit.table import Action, Column, Table
from trainshed.console.kit.tabs import query_select
from trainshed.console.kit.visit import Visit
from trainshed.console.pages.jobs import cells
from trainshed.console.pages.jobs.actions import DEEDS, Deed
from trainshed.spec.comparison import MAX_COMPARED
from trainshed.spec.errors import NotFound
from trainshed.spec.replies import Job
from trainshed.spec.roles import Role
from trainshed.spec.status import Status

_ABOUT = {
    "training": ("Your own code, on one replica or many.", "training job", "Framework"),
    "finetune": ("A model, a dataset and a method. No code.", "fine-tune", "Method"),
    "evaluation": ("Whether a model got better, and how sure that is.", "evaluation", "Mode"),
}
_STATUSES = {"": "Any"} | {each.value: each.capitalize() for each in Status}
_REFRESH_SECONDS = 2.0


async def _of_kind(kind: str, visit: Visit) -> None:
    about, noun, runner = _ABOUT[kind]
    with heading(visit, addresses.JOB_LIST_TITLES[kind], about):
        button_link("Recycle bin", addresses.RECYCLE_BIN, symbol="delete")
        if visit.may(Role.MEMBER):
            button_link(f"New {noun}", addresses.JOB_FORMS[kind], kind="primary", symbol="add")
    advice = f"Start one with New {noun}." if visit.may(Role.MEMBER) else ""
    columns = _columns(Column(runner, cells.framework))
    _table(visit, columns, (f"No {noun}s yet", advice), project=visit.project, kind=kind)


for _kind, _address in addresses.JOB_LISTS.items():
    page(_address)(partial(_of_kind, _kind))


@page(f"{addresses.PROJECTS}/{{name}}", section=addresses.PROJECTS)
async def project_page(visit: Visit, name: str) -> None:
    if name not in visit.projects:
        raise NotFound(f"There is no project {name[:100]!r} in the tenant {visit.me.tenant}.")
    with heading(visit, name, "The project's jobs, of every kind.", above=[("Projects", addresses.PROJECTS)]):
        new_job_menu(visit, name)
    _table(visit, _columns(Column("Kind", cells.kind)), ("No jobs in this project yet", ""), project=name)


@page(addresses.RECYCLE_BIN)
async def recycle_bin(visit: Visit) -> None:
    heading(visit, "Recycle bin", "A released job can be restored until it is purged, with all its files.")
    columns: list[Column[Job]] = [
        Column("Name", cells.name),
        Column("Kind", cells.kind),
        Column("Status", cells.state),
        Column("Project", lambda job: job.project),
        Column("Owner", lambda job: job.owner),
        Column("Released", lambda job: job.released_at),
        Column("Purged", lambda job: job.purge_at),
    ]
    empty = "The recycle bin is empty", "Jobs that you release wait here."
    _table(visit, columns, empty, project=visit.project, released=True)


def new_job_menu(visit: Visit, project: str | None) -> None:
    if visit.may(Role.MEMBER):
        with element("button", "btn btn-primary", type="button", aria_haspopup="menu"):
            icon("add")
            text("New job")
            with ui.menu().props('anchor="bottom right" self="top right"'):
                for kind, label in cells.KINDS.items():
                    address = addresses.with_query(addresses.JOB_FORMS[kind], project=project)
                    ui.menu_item(label, partial(visit.go, address)).props("role=menuitem")


def row_actions(visit: Visit) -> list[Action[Job]]:
    def action(deed: Deed) -> Action[Job]:
        return Action(deed.label, lambda job: deed.run(visit, [job]), deed.is_open, deed.danger)

    return [*map(action, DEEDS)]


def _bulk_actions(visit: Visit) -> list[Action[list[Job]]]:
    def action(deed: Deed) -> Action[list[Job]]:
        return Action(deed.label, partial(deed.run, visit), lambda jobs: deed.is_open(*jobs), deed.danger)

    def compare(jobs: list[Job]) -> None:
        visit.go(addresses.with_query(addresses.COMPARE_JOBS, jobs=",".join(job.id for job in jobs)))

    comparing: Action[list[Job]] = Action("Compare", compare, lambda jobs: 2 <= len(jobs) <= MAX_COMPARED)
    return [comparing, *(action(deed) for deed in DEEDS if deed.takes_several)]


def _columns(own: Column[Job]) -> list[Column[Job]]:
    return [
        Column("Name", cells.name),
        Column("Status", cells.state, "104px"),
        Column("Progress", cells.progress, "130px"),
        Column("Run time", cells.run_time, "84px", numeric=True),
        own,
        Column("Priority", lambda job: job.priority.capitalize(), "76px"),
        Column("Owner", lambda job: job.owner),
        Column("Submitted", lambda job: job.created_at, "104px"),
    ]


def _table(
    visit: Visit,
    columns: Sequence[Column[Job]],
    empty: tuple[str, str],
    *,
    project: str | None,
    kind: str | None = None,
    released: bool = False,
) -> None:
    def chosen(name: str, options: dict[str, str]) -> list[str]:
        return [value] if (value := visit.query.get(name)) and value in options else []

    kinds = {"": "Any"} | cells.KINDS | {"export": "Export", "inference": "Inference"}
    table: Table[Job] = Table(
        visit,
        "Jobs",
        columns,
        lambda client, ask: client.jobs.list(
            status=chosen("status", _STATUSES),
            kind=kind or chosen("kind", kinds),
            project=project,
            tenant=visit.me.tenant,
            search=ask.search,
            released=released,
            limit=ask.limit,
            cursor=ask.cursor,
        ),
        key=lambda job: job.id,
        empty=empty,
        actions=row_actions(visit),
        bulk=_bulk_actions(visit),
        filters=["status", "kind"],
        seconds=_REFRESH_SECONDS,
    )
    with table.toolbar:
        query_select(visit, "status", "Status", _STATUSES)
        if kind is None:
            query_select(visit, "kind", "Kind", kinds)
