"""Tenants and users."""

from collections import Counter
from dataclasses import dataclass
from functools import partial

from trainshed.client.client import Client
from trainshed.console import addresses
from trainshed.console.kit.basics import card
from trainshed.console.kit.dialogs import show_once
from trainshed.console.kit.page import heading
from trainshed.console.kit.table import Action, Column
from trainshed.console.kit.tabs import query_select
from trainshed.console.kit.values import Badge, Facts, Text
from trainshed.console.kit.visit import ALL_PROJECTS, Visit
from trainshed.console.pages.admin.listing import NAME, above, change, show_list
from trainshed.console.pages.admin.settings import Confidential, Pick, Setting, Values, ask
from trainshed.console.pages.tokens import tokens_card
from trainshed.spec.errors import InvalidInput
from trainshed.spec.roles import Role
from trainshed.spec.user import OWNER, User

_ROLES = {
    Role.VIEWER: "Viewer: reads the tenant's jobs and data",
    Role.MEMBER: "Member: also submits jobs and adds data",
    Role.MANAGER: "Manager: also runs the tenant and its users",
    Role.ADMIN: "Administrator: everything, in every tenant",
}


@dataclass(frozen=True)
class _Team:
    name: str
    users: int
    queues: list[str]


async def tenants(visit: Visit) -> None:
    async def create() -> None:
        about = "It starts with the project default, and is never renamed or deleted."
        if made := await ask(visit, "New tenant", "Create", [NAME], lambda c, v: c.tenants.create(**v), about=about):
            visit.toast(f"Created the tenant {made.name}.")
            await visit.refresh_switches()

    def switch(team: _Team) -> None:
        visit.go(addresses.with_query(addresses.DASHBOARD, tenant=team.name, project=ALL_PROJECTS))

    show_list(
        visit,
        "tenant",
        "A tenant is a team that sees nothing of the others.",
        [
            Column("Name", lambda team: team.name),
            Column("Users", lambda team: Text(str(team.users), addresses.admin("users", of=team.name))),
            Column("Own queues", lambda team: ", ".join(team.queues), wraps=True),
        ],
        _teams,
        key=lambda team: team.name,
        buttons={"New tenant": create},
        buttons_need=Role.ADMIN,
        actions=[Action("New user", lambda team: _create_user(visit, team.name)), Action("Switch to it", switch)],
    )


def _teams(client: Client) -> list[_Team]:
    sizes, queues = Counter(user.tenant for user in client.users.list().items), client.queues.list().items
    return [
        _Team(tenant.name, sizes[tenant.name], [queue.name for queue in queues if tenant.name in queue.tenants])
        for tenant in client.tenants.list().items
    ]


async def users(visit: Visit) -> None:
    def is_changeable(user: User) -> bool:
        return _manages(visit, user) and user.name != OWNER

    def switch(label: str, disabled: bool, warning: str = "") -> Action[User]:
        return change(
            visit,
            label,
            lambda user: user.name,
            lambda client, user: (client.users.disable if disabled else client.users.enable)(user.name),
            f"{label}d",
            warning=warning,
            when=lambda user: is_changeable(user) and user.disabled != disabled,
        )

    def chosen() -> str | None:
        return tenant if (tenant := visit.query.get("of")) in visit.tenants else None

    disabling = "They cannot sign in, and their tokens are revoked for good. Running jobs carry on; waiting ones fail."
    table = show_list(
        visit,
        "user",
        "Who may sign in, and with what role. A user's page has their tokens.",
        [
            Column("Name", lambda user: Text(user.name, addresses.user(user.name))),
            Column("Tenant", lambda user: user.tenant),
            Column("Role", lambda user: user.role.capitalize()),
            Column("Password", lambda user: "Set" if user.has_password else None),
            Column("State", _state),
        ],
        lambda client: client.users.list(tenant=chosen()).items,
        key=lambda user: user.name,
        buttons={"New user": lambda: _create_user(visit, chosen() or visit.me.tenant)},
        buttons_need=Role.MANAGER,
        actions=[
            Action("Change role", partial(_change_role, visit), is_changeable),
            Action("Set password", partial(_set_password, visit), partial(_manages, visit)),
            switch("Enable", False),
            switch("Disable", True, disabling),
        ],
        filters=["of"],
    )
    if len(visit.tenants) > 1:
        with table.toolbar:
            query_select(visit, "of", "Tenant", {"": "All"} | {name: name for name in visit.tenants})


async def show_user(visit: Visit, name: str) -> None:
    user = await visit.call(lambda client: client.users.get(name))
    heading(visit, user.name, above=above(visit, "users"))
    with card():
        Facts(
            {
                "Tenant": user.tenant,
                "Role": user.role.capitalize(),
                "State": _state(user),
                "Password": "Set" if user.has_password else "None, so they sign in with a token",
                "Activity": Text("In the audit trail", addresses.admin("audit", user=user.name)),
            }
        )
    if _manages(visit, user) and not user.disabled:
        tokens_card(visit, user.name)


def _manages(visit: Visit, user: User) -> bool:
    return visit.may(Role.ADMIN if user.role == Role.ADMIN else Role.MANAGER)


def _state(user: User) -> Badge:
    return Badge("Disabled") if user.disabled else Badge("Enabled", "good")


def _role(visit: Visit, hint: str = "") -> Pick:
    return Pick("role", "Role", hint, options={role.value: about for role, about in _ROLES.items() if visit.may(role)})


async def _create_user(visit: Visit, tenant: str) -> None:
    settings = [
        Setting("name", "Name", "Unique over all tenants. It may be an e-mail address.", always=True),
        *[Pick("tenant", "Tenant", options=visit.tenants)] * (len(visit.tenants) > 1),
        _role(visit),
    ]
    start = {"tenant": tenant, "role": Role.MEMBER.value}
    if made := await ask(visit, "New user", "Create", settings, lambda c, v: c.users.create(**v), start=start):
        advice = "It is shown only this once. They sign in with it, and can then set a password."
        show_once(visit, f"Give {made.name} this token", advice, made.token)


async def _change_role(visit: Visit, user: User) -> None:
    hint = "A new administrator loses their password and tokens, which a manager may know."
    changed = await ask(
        visit,
        f"Change the role of {user.name}",
        "Save",
        [_role(visit, hint if visit.may(Role.ADMIN) else "")],
        lambda client, values: client.users.set_role(user.name, values["role"]),
        start={"role": user.role},
    )
    if changed is None or changed.role == user.role:
        return
    if user.name == visit.me.user:
        visit.go(addresses.ADMIN)
    elif changed.role == Role.ADMIN:
        visit.toast(f"{user.name} is now an administrator. Give them a new password or token.")


async def _set_password(visit: Visit, user: User) -> None:
    def send(client: Client, values: Values) -> User:
        if values.get("password") != values.get("again"):
            raise InvalidInput("The two passwords differ.", field="again")
        return client.users.set_password(user.name, values.get("password", ""))

    if user.name == visit.me.user:
        visit.go(addresses.ACCOUNT)
        return
    settings = [Confidential("password", "New password"), Confidential("again", "New password again")]
    about = "Their sign-ins with the old one will end."
    if await ask(visit, f"Set the password of {user.name}", "Save", settings, send, about=about):
        visit.toast(f"Set the password of {user.name}.")
