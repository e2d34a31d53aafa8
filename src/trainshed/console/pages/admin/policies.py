"""The defaults and limits of tenants and projects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from trainshed.client.client import Client
from trainshed.console.kit.controls import Cell, Rows
from trainshed.console.kit.forms import Form
from trainshed.console.kit.table import Action, Column
from trainshed.console.kit.values import Badge, Text, Value, number
from trainshed.console.kit.visit import Visit
from trainshed.console.pages.admin.compute import limits
from trainshed.console.pages.admin.listing import change, show_list
from trainshed.console.pages.admin.settings import Pick, Setting, Values, ask, names
from trainshed.spec.errors import InvalidInput
from trainshed.spec.fields import Priority
from trainshed.spec.policy import Policy
from trainshed.spec.roles import Role


@dataclass(frozen=True)
class _Mounts(Setting):
    storages: Sequence[str] = ()

    def prepared(self, client: Client) -> Self:
        return replace(self, storages=[storage.name for storage in client.storages.list().items])

    def draw(self, visit: Visit, form: Form, value: Any) -> None:
        cells = [
            Cell("storage", "Storage", options={name: name for name in self.storages}),
            Cell("path", "Path", placeholder="/data"),
            Cell("read_only", "Read-only", "60px", is_flag=True),
        ]
        form.add(self.name, self.label, lambda: Rows("mount", cells), hint=self.hint).value = list(value or ())

    def read(self, value: Any) -> Any:
        return [row for row in value if any(row.values())] or None


_SETTINGS = [
    Pick("queue", "Default queue", options=names(lambda client: client.queues), half=True),
    Pick("environment", "Default environment", options=names(lambda client: client.environments), half=True),
    Pick("max_priority", "Highest priority", options={each.value: each.capitalize() for each in Priority}, half=True),
    Pick(
        "placement", "Placement", options={"pack": "Fullest nodes first", "spread": "Emptiest nodes first"}, half=True
    ),
    *limits("For one job, over all its replicas."),
    Setting("max_replicas", "Most replicas", half=True),
    Pick("share_models", "Sharing models with all tenants", options={True: "Allowed", False: "Not allowed"}),
    _Mounts("mounts", "Default mounts", "For jobs that have none of their own."),
]
_ABOUT = "It binds jobs that are submitted from now on."


async def policies(visit: Visit) -> None:
    remove: Action[Policy] = change(
        visit,
        "Remove",
        lambda policy: f"the policy of {_scope(policy)}",
        lambda client, policy: client.policies.update(policy.tenant, policy.project, **dict.fromkeys(policy.settings)),
        "Removed",
        warning="Its defaults and limits no longer apply to new jobs.",
        when=lambda policy: bool(policy.settings),
    )
    show_list(
        visit,
        "policy",
        "Defaults and limits for jobs. What a project's policy leaves out comes from its tenant's.",
        [
            Column("Applies to", lambda p: Text(_scope(p), note="Project" if p.project else "Tenant"), "26%"),
            Column("Settings", _summary, wraps=True),
        ],
        _load,
        key=_scope,
        buttons={"New project policy": partial(_create, visit)},
        buttons_need=Role.ADMIN,
        actions=[Action("Edit", partial(_edit, visit)), remove] if visit.may(Role.ADMIN) else (),
    )


def _load(client: Client) -> list[Policy]:
    """Every tenant has a row, also while nothing is set for it."""
    blank = [Policy(tenant=tenant.name, project=None, settings={}) for tenant in client.tenants.list().items]
    found = {_scope(policy): policy for policy in (*blank, *client.policies.list().items)}
    return sorted(found.values(), key=lambda policy: (policy.tenant, policy.project or ""))


def _scope(policy: Policy) -> str:
    return f"{policy.tenant}/{policy.project}" if policy.project else policy.tenant


def _summary(policy: Policy) -> Value:
    def describe(setting: Setting, value: Any) -> str:
        if isinstance(value, list):
            return ", ".join(f"{m['storage']} at {m['path']}{' (read-only)' * m['read_only']}" for m in value) or "None"
        if isinstance(setting, Pick) and isinstance(setting.options, dict):
            return str(setting.options.get(value, value))
        return number(value) if isinstance(value, float) else str(value)

    chosen = [each for each in _SETTINGS if each.name in policy.settings]
    return [Badge(f"{each.label}: {describe(each, policy.settings[each.name])}") for each in chosen]


def _settings(*, of_project: bool) -> list[Setting]:
    return [replace(setting, blank="As the tenant's" if of_project else "Not set") for setting in _SETTINGS]


async def _create(visit: Visit) -> None:
    def send(client: Client, values: Values) -> Policy:
        project = values.pop("project", None)
        if project is None or any((p.tenant, p.project) == (tenant, project) for p in client.policies.list().items):
            raise InvalidInput("That project has a policy already. Edit it in the list.", field="project")
        return client.policies.update(tenant, project, **values)

    tenant = visit.me.tenant
    settings = [Pick("project", f"Project of {tenant}", options=visit.projects), *_settings(of_project=True)]
    await ask(visit, "New project policy", "Create", settings, send, start={"project": visit.project}, about=_ABOUT)


async def _edit(visit: Visit, policy: Policy) -> None:
    await ask(
        visit,
        f"Edit the policy of {_scope(policy)}",
        "Save",
        _settings(of_project=policy.project is not None),
        lambda client, values: client.policies.update(policy.tenant, policy.project, **values),
        start=policy.settings,
        is_edit=True,
        about=_ABOUT,
    )
