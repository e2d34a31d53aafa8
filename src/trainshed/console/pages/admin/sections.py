"""The parts of Administration, who is offered each, and the frame around them."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from trainshed.console import addresses
from trainshed.console.kit.basics import element, link, text
from trainshed.console.kit.page import page
from trainshed.console.kit.visit import Visit
from trainshed.console.pages.admin.audit import audit
from trainshed.console.pages.admin.compute import flavors, nodes, pools, queues
from trainshed.console.pages.admin.images import images, registries
from trainshed.console.pages.admin.people import show_user, tenants, users
from trainshed.console.pages.admin.places import environments, judges, notifiers, storages
from trainshed.console.pages.admin.policies import policies
from trainshed.console.pages.admin.secrets import secrets
from trainshed.console.pages.admin.topics import show_topic, topics
from trainshed.console.pages.projects import projects
from trainshed.console.shell import administration_label
from trainshed.spec.errors import Forbidden, NotFound
from trainshed.spec.roles import Role

Show = Callable[[Visit], Awaitable[None]]


@dataclass(frozen=True)
class Section:
    label: str
    show: Show
    needs: Role = Role.VIEWER

    @property
    def key(self) -> str:
        return self.label.split()[0].lower()


_GROUPS = {
    "People": [
        Section("Tenants", tenants, Role.ADMIN),
        Section("Users", users, Role.MANAGER),
        Section("Projects", projects, Role.MANAGER),
        Section("Audit trail", audit, Role.MANAGER),
    ],
    "Compute": [
        Section("Queues", queues),
        Section("Policies", policies),
        Section("Nodes", nodes),
        Section("Pools", pools),
        Section("Flavors", flavors),
    ],
    "For jobs": [
        Section("Images", images),
        Section("Registries", registries),
        Section("Environments", environments),
        Section("Storages", storages),
        Section("Secrets", secrets),
        Section("Judges", judges),
    ],
    "Notifications": [Section("Topics", topics), Section("Notifiers", notifiers)],
}
_SECTIONS = {section.key: section for group in _GROUPS.values() for section in group}


@page(addresses.ADMIN)
async def first(visit: Visit) -> None:
    await listed(visit, next(key for key, section in _SECTIONS.items() if visit.may(section.needs)))


@page(f"{addresses.ADMIN}/{{key}}", section=addresses.ADMIN)
async def listed(visit: Visit, key: str) -> None:
    if key not in _SECTIONS:
        raise NotFound("There is no page at this address.")
    await _framed(visit, _SECTIONS[key], _SECTIONS[key].show)


@page(f"{addresses.ADMIN}/users/{{name}}", section=addresses.ADMIN)
async def user(visit: Visit, name: str) -> None:
    await _framed(visit, _SECTIONS["users"], partial(show_user, name=name))


@page(f"{addresses.ADMIN}/topics/{{name}}", section=addresses.ADMIN)
async def topic(visit: Visit, name: str) -> None:
    await _framed(visit, _SECTIONS["topics"], partial(show_topic, name=name))


async def _framed(visit: Visit, section: Section, show: Show) -> None:
    if not visit.may(section.needs):
        raise Forbidden(f"This page needs the role {section.needs}, and yours is {visit.me.role}.")
    with element("div", "admin"):
        with element("nav", "admin-nav", aria_label=administration_label(visit)):
            for group, members in _GROUPS.items():
                if offered := [each for each in members if visit.may(each.needs)]:
                    text(group, "side-group")
                for each in offered:
                    entry = link(each.label, addresses.admin(each.key)).classes("side-link")
                    entry.props["aria-current"] = "page" if each is section else None
        with element("div", "stack"):
            await show(visit)
    visit.section = addresses.admin(section.key)  # switching the tenant or the project stays in this part
