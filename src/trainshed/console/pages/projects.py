"""The tenant's projects."""

from trainshed.console import addresses
from trainshed.console.kit.basics import button
from trainshed.console.kit.dialogs import confirm, form_dialog
from trainshed.console.kit.page import heading, page
from trainshed.console.kit.table import Action, Column, Table
from trainshed.console.kit.values import Text
from trainshed.console.kit.visit import Visit
from trainshed.spec.project import DEFAULT_PROJECT, Project
from trainshed.spec.roles import Role


@page(addresses.PROJECTS)
async def projects(visit: Visit) -> None:
    async def create() -> None:
        made = await form_dialog(
            visit,
            "New project",
            "Create",
            lambda form: form.text("name", "Name", hint="Letters, digits, '.', '_' and '-'."),
            lambda client, form: client.projects.create(form["name"].strip()),
        )
        if made is not None:
            await changed(f"Created the project {made.name}.")

    async def delete(project: Project) -> None:
        consequence = "Only a project with no jobs, datasets or models can be deleted. This cannot be undone."
        if await confirm(visit, f"Delete the project {project.name}?", consequence, "Delete"):
            await visit.call(lambda client: client.projects.delete(project.name))
            await changed(f"Deleted the project {project.name}.")

    async def changed(message: str) -> None:
        visit.toast(message)
        await table.refresh()
        await visit.refresh_switches()

    is_manager = visit.may(Role.MANAGER)
    with heading(visit, "Projects", "A project groups jobs, datasets and shared secrets."):
        if is_manager:
            button("New project", create, kind="primary", symbol="add")
    table: Table[Project] = Table(
        visit,
        "Projects",
        [Column("Name", _name), Column("Tenant", lambda project: project.tenant, width="30%")],
        lambda client, ask: ask.among(client.projects.list().items, lambda project: project.name),
        key=lambda project: project.name,
        actions=[Action("Delete", delete, lambda each: is_manager and each.name != DEFAULT_PROJECT, danger=True)],
    )


def _name(project: Project) -> Text:
    note = "Takes whatever names no project" if project.name == DEFAULT_PROJECT else None
    return Text(project.name, addresses.project(project.name), note)
