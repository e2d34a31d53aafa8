"""The user's own secrets, and those of the tenant's projects."""

from trainshed.client.client import Client
from trainshed.console.kit.table import Action, Column
from trainshed.console.kit.values import Badge, Text
from trainshed.console.kit.visit import Visit
from trainshed.console.pages.admin.listing import change, show_list
from trainshed.console.pages.admin.settings import Confidential, Pick, Setting, Values, ask
from trainshed.spec.errors import InvalidInput
from trainshed.spec.roles import Role
from trainshed.spec.secret import Secret

_VALUE = Confidential("value", "Value", "It may have several lines. It can never be read back.", lines=True)


async def secrets(visit: Visit) -> None:
    async def create() -> None:
        hint = "Any member can run a job that reads a project's secret."
        shared = Pick("project", "Shared with", hint, options=visit.projects, blank="Nobody: it is personal")
        if made := await ask(visit, "New secret", "Create", [Setting("name", "Name"), shared, _VALUE], _add):
            visit.toast(f"Stored {_named(made)}.")

    async def replace(secret: Secret) -> None:
        def send(client: Client, values: Values) -> Secret:
            return client.secrets.set(secret.name, values.get("value", ""), project=secret.project)

        if await ask(visit, f"Replace {_named(secret)}", "Replace", [_VALUE], send, about="The old value is lost."):
            visit.toast(f"Replaced {_named(secret)}.")

    def is_kept(secret: Secret) -> bool:
        return visit.may_change(secret.owner)

    show_list(
        visit,
        "secret",
        "Jobs are given these by name. A personal one wins over a project's of the same name.",
        [
            Column("Name", lambda secret: Text(secret.name, mono=True)),
            Column("Shared with", lambda secret: f"Project {secret.project}" if secret.project else Badge("Personal")),
            Column("Owner", lambda secret: secret.owner),
            Column("Updated", lambda secret: secret.updated_at),
        ],
        lambda client: client.secrets.list().items,
        key=_named,
        buttons={"New secret": create},
        buttons_need=Role.MEMBER,
        advice="Keep access tokens and registry logins here, and out of job files.",
        actions=[
            Action("Replace value", replace, is_kept),
            change(
                visit,
                "Delete",
                _named,
                lambda client, secret: client.secrets.delete(secret.name, project=secret.project),
                "Deleted",
                warning="Jobs that name it can no longer start. This cannot be undone.",
                when=is_kept,
            ),
        ],
    )


def _named(secret: Secret) -> str:
    return f"the secret {secret.name} of {secret.project}" if secret.project else f"your secret {secret.name}"


def _add(client: Client, values: Values) -> Secret:
    """Setting would replace a value that nobody can read back, and "New" promises no such thing."""
    name, project = values.get("name", ""), values.get("project")
    if any((each.name, each.project) == (name, project) for each in client.secrets.list().items):
        raise InvalidInput("There is one of that name already. Replace its value from the list.", field="name")
    return client.secrets.set(name, values.get("value", ""), project=project)
