"""What is around every page: navigation, the tenant and project switches, and the account menu."""

from collections.abc import Mapping
from functools import partial

from nicegui import ui

from trainshed.console import addresses
from trainshed.console.kit.basics import element, icon, link, text
from trainshed.console.kit.visit import ALL_PROJECTS, Visit
from trainshed.spec.roles import Role

_NAVIGATION = {
    "": [("Dashboard", addresses.DASHBOARD, "space_dashboard"), ("Projects", addresses.PROJECTS, "folder")],
    "Jobs": [
        ("Training", addresses.TRAINING, "model_training"),
        ("Fine-tuning", addresses.FINETUNING, "tune"),
        ("Evaluation", addresses.EVALUATION, "fact_check"),
    ],
    "Assets": [
        ("Algorithms", addresses.ALGORITHMS, "code"),
        ("Datasets", addresses.DATASETS, "table_rows"),
        ("Model hub", addresses.MODELS, "hub"),
    ],
}


def draw_shell(visit: Visit) -> ui.element:
    """Returns the place for the page."""
    visit.tab.content.move(visit.tab.layout)  # out of Quasar's page, which is a `main` around navigation and all
    visit.tab.page_container.delete()
    visit.tab.content.classes(replace="shell")
    element("a", "skip-link", "Skip to the page", href="#page")
    with element("nav", "side", aria_label="Main"):
        link("Trainshed", addresses.DASHBOARD).classes("brand")
        last = administration_label(visit)
        for group, entries in (_NAVIGATION | {"Platform": [(last, addresses.ADMIN, "settings")]}).items():
            if group:
                text(group, "side-group")
            for label, address, symbol in entries:
                with link("", address).classes("side-link") as visit.navigation[address]:
                    icon(symbol)
                    text(label)
        text(f"Version {visit.me.version}", "side-version")
    with element("div", "main"):
        with element("header", "top"):
            visit.crumbs = element("nav", "crumbs", aria_label="Breadcrumbs")
            visit.draw_switches = partial(_switches, visit, element("div", "contents"))
            visit.draw_switches()
            _account_menu(visit)
        return element("main", "page", id="page", tabindex="-1")


def administration_label(visit: Visit) -> str:
    """Anyone may look at queues and images, and members have secrets and topics there."""
    return "Administration" if visit.may(Role.MANAGER) else "Resources"


def _switches(visit: Visit, place: ui.element) -> None:
    with place.clear():
        if len(visit.tenants) > 1:
            _switch(visit, "Tenant", visit.me.tenant, {name: name for name in visit.tenants})
        projects = {ALL_PROJECTS: "All"} | {name: name for name in visit.projects}
        _switch(visit, "Project", visit.project or ALL_PROJECTS, projects)


def _switch(visit: Visit, what: str, chosen: str, choices: Mapping[str, str]) -> None:
    def choose(value: str) -> None:
        # What the page shows may not exist there, so it is the section's first page that opens.
        scope = {"tenant": value, "project": ALL_PROJECTS} if what == "Tenant" else {"project": value}
        visit.go(addresses.with_query(visit.section or addresses.PROJECTS, **scope))

    with _menu_button(f"{what}: {choices[chosen]}"):
        text(what, "muted")
        text(choices[chosen], "clip")
        icon("unfold_more")
        with ui.menu().props('anchor="bottom right" self="top right"'):
            for value, label in choices.items():
                with ui.menu_item(label, partial(choose, value)).props("role=menuitem"):
                    if value == chosen:
                        icon("check")


def _account_menu(visit: Visit) -> None:
    with _menu_button(f"Account: {visit.me.user}"):
        text(visit.me.user[:1].upper(), "avatar")
        text(visit.me.user, "clip")
        with ui.menu().props('anchor="bottom right" self="top right"'):
            text(f"{visit.me.role.capitalize()} in {visit.me.tenant}", "menu-note")
            ui.menu_item("Password and tokens", lambda: visit.go(addresses.ACCOUNT)).props("role=menuitem")
            element("shed-theme")
            ui.menu_item("Sign out").props("role=menuitem").on("click", js_handler="() => shed.signOut()")


def _menu_button(name: str) -> ui.element:
    return element("button", "btn btn-quiet", type="button", aria_label=name, aria_haspopup="menu")
