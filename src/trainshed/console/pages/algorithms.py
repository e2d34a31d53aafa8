"""Algorithms: the list, and one with its versions."""

from trainshed.console import addresses
from trainshed.console.job_fields.job_text import job_as_text
from trainshed.console.kit.basics import button, button_link, card, code, columns
from trainshed.console.kit.dialogs import confirm
from trainshed.console.kit.page import heading, page
from trainshed.console.kit.table import Action, Column, Table
from trainshed.console.kit.values import Badge, Facts, Text
from trainshed.console.kit.visit import Visit
from trainshed.console.pages.new_job.layout import KIND_NAMES
from trainshed.spec.algorithms import Algorithm
from trainshed.spec.roles import Role


@page(addresses.ALGORITHMS)
async def algorithms(visit: Visit) -> None:
    with heading(visit, "Algorithms", "Saved jobs with their code. A job made from one gives only what differs."):
        if visit.may(Role.MEMBER):
            button_link("New algorithm", addresses.NEW_ALGORITHM, kind="primary", symbol="add")
    Table[Algorithm](
        visit,
        "Algorithms",
        [
            Column("Name", lambda each: Text(each.name, addresses.algorithm(each.name), each.description or None)),
            Column("Kind", _kind),
            Column("Version", lambda each: each.version),
            Column("Runs on", _allowed),
            Column("Owner", lambda each: each.owner),
            Column("Saved", lambda each: each.created_at),
        ],
        lambda client, ask: ask.among(client.algorithms.list().items, lambda a: f"{a.name} {a.description} {a.owner}"),
        key=lambda each: each.name,
        empty=("No algorithms yet", "Save a command with its code, image and resources, to start jobs from it."),
        actions=[
            Action("Start a job", lambda each: visit.go(_start(each)), lambda each: _may_use(visit, each)),
            Action(
                "Edit", lambda each: visit.go(_edit(each)), lambda a: _may_use(visit, a) and visit.may_change(a.owner)
            ),
            Action(
                "Delete", lambda each: _delete(visit, each.name), lambda each: visit.may_change(each.owner), danger=True
            ),
        ],
    )


@page(f"{addresses.ALGORITHMS}/{{reference}}", section=addresses.ALGORITHMS)
async def algorithm(visit: Visit, reference: str) -> None:
    shown = await visit.call(lambda client: client.algorithms.get(reference))
    versions = (await visit.call(lambda client: client.algorithms.list(shown.name))).items
    is_owner = visit.may_change(versions[-1].owner)

    async def delete(what: str, then: str) -> None:
        if await _delete(visit, what):
            visit.go(then)

    with heading(visit, shown.name, shown.description, above=[("Algorithms", addresses.ALGORITHMS)]):
        if is_owner:
            button("Delete", lambda: delete(shown.name, addresses.ALGORITHMS))
        if _may_use(visit, shown):
            button_link("Edit" if is_owner else "Copy", _edit(shown))
            button_link("Start a job", _start(shown), kind="primary", symbol="play_arrow")
    with columns("2fr 3fr"):
        with card(f"Version {shown.version}"):
            Facts({"Kind": _kind(shown), "Runs on": _allowed(shown), "Owner": shown.owner, "Saved": shown.created_at})
        with card("Settings"):
            code(job_as_text(shown.template).rstrip())
    with card("Versions"):
        Table[Algorithm](
            visit,
            "Versions",
            [
                Column("Version", lambda each: Text(each.reference, addresses.algorithm(each.reference))),
                Column("Description", lambda each: each.description, wraps=True),
                Column("Owner", lambda each: each.owner),
                Column("Saved", lambda each: each.created_at),
            ],
            lambda _, ask: ask.among(versions, lambda each: each.reference),
            key=lambda each: each.reference,
            searchable=False,
            actions=[
                Action("Start a job", lambda each: visit.go(_start(each)), lambda each: _may_use(visit, each)),
                Action(
                    "Delete",
                    lambda each: delete(each.reference, addresses.algorithm(each.name)),
                    lambda _: is_owner and len(versions) > 1,
                    danger=True,
                ),
            ],
        )


async def _delete(visit: Visit, reference: str) -> bool:
    question = f"Delete {reference}?" if "@" in reference else f"Delete {reference} with all its versions?"
    if not await confirm(visit, question, "Jobs that were made from it stay. This cannot be undone.", "Delete"):
        return False
    await visit.call(lambda client: client.algorithms.delete(reference))
    visit.toast(f"Deleted {reference}.")
    return True


def _may_use(visit: Visit, each: Algorithm) -> bool:
    return visit.may(Role.MEMBER) and each.template["kind"] in KIND_NAMES


def _start(each: Algorithm) -> str:
    return addresses.with_query(addresses.JOB_FORMS[each.template["kind"]], algorithm=each.reference)


def _edit(each: Algorithm) -> str:
    return addresses.with_query(addresses.NEW_ALGORITHM, algorithm=each.reference)


def _kind(each: Algorithm) -> Badge:
    return Badge(KIND_NAMES.get(each.template["kind"], each.template["kind"]).capitalize())


def _allowed(each: Algorithm) -> str:
    types = " or ".join(f"{kind.upper()}s" for kind in each.resource_types or ("cpu", "gpu"))
    return f"{types}: {', '.join(each.flavors)}" if each.flavors else types
