"""Declaring a page, and its heading."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from fastapi import Response
from nicegui import context, ui

from trainshed.client.client import Client
from trainshed.console import addresses
from trainshed.console.kit.basics import button_link, element, empty, link, text
from trainshed.console.kit.live import every
from trainshed.console.kit.visit import ALL_PROJECTS, Visit, describe_error, scopes
from trainshed.console.shell import draw_shell
from trainshed.console.sign_in import to_sign_in
from trainshed.spec.errors import Forbidden, InvalidInput, NotFound, TrainshedError, Unauthorized
from trainshed.spec.replies import Whoami

logger = logging.getLogger(__name__)

Builder = TypeVar("Builder", bound=Callable[..., Awaitable[None]])

_RECHECK_SECONDS = 5.0
_TROUBLES = {404: ("Not found", "search_off"), 403: ("Not allowed", "lock"), 422: ("Wrong address", "link_off")}


def page(path: str, *, section: str | None = None) -> Callable[[Builder], Builder]:
    """For `async def show(visit, ...)`, which gets each `{part}` of the path by name.

    `section` is the address of the navigation's entry that it belongs to; by default, its own.
    An error that it raises becomes the page.
    """

    def declare(build: Builder) -> Builder:
        async def show() -> Response | None:
            return await _show(Visit(context.client, path if section is None else section), build)

        ui.page(path, response_timeout=120)(show)
        return build

    return declare


def heading(
    visit: Visit, title: str, about: str = "", *, above: Sequence[tuple[str, str]] = (), section: str | None = None
) -> ui.element:
    """Names the page. `above` holds the label and address of each page above it. Returns the place for its buttons.

    With `section`, a page says only now where it belongs, as a job's does.
    """
    visit.section = visit.section if section is None else section
    if (entry := visit.navigation.get(visit.section)) is not None:
        entry.props["aria-current"] = "page"
    else:
        visit.section = ""
    ui.page_title(f"{title} · Trainshed")
    with visit.crumbs.clear():
        for label, address in above:
            link(label, address)
        text(title, "clip")
    with element("div", "heading"):
        with element("div", "heading-text"):
            element("h1", "", title)
            if about:
                text(about, "muted")
        return element("div", "cluster")


def declare_missing_page() -> None:
    """It matches every address, so it comes last."""

    @page("/{rest:path}", section="")
    async def missing(visit: Visit, rest: str) -> None:
        raise NotFound("There is no page at this address.")


async def _show(visit: Visit, build: Callable[..., Awaitable[None]]) -> Response | None:
    place = visit.tab.content
    try:
        await _choose_scope(visit)
        with (place := draw_shell(visit)):
            await build(visit, **visit.tab.request.path_params)
    except Unauthorized:
        visit.browser.sign_out()
        return to_sign_in(visit.tab.request, "")  # NiceGUI adds the prefix
    except Exception as error:
        if not isinstance(error, TrainshedError):
            logger.exception("A page failed")
        with place.clear():
            _show_trouble(visit, error)
    with visit.tab.layout:
        element("shed-address", address=visit.query.address())
        every(visit, _RECHECK_SECONDS, lambda: visit.call(Client.whoami), also_hidden=True)
    return None


async def _choose_scope(visit: Visit) -> None:
    """The address decides, and else the last choice. A tenant or project that is not this user's is passed over."""
    tenant: str | None
    tenant, project = (visit.query.get(name) or visit.browser.earlier_choice(name) for name in ("tenant", "project"))

    def look(client: Client) -> tuple[Whoami, list[str], list[str]]:
        return client.whoami(), *scopes(client)

    found = None
    if tenant and tenant.isascii() and tenant.isprintable():  # it goes into a header
        visit.act_in(tenant)
        with suppress(InvalidInput, Forbidden):
            found = await visit.call(look)
    if found is None:
        visit.act_in(tenant := None)
        found = await visit.call(look)
    visit.me, visit.tenants, visit.projects = found
    visit.project = project if project in visit.projects else None
    visit.browser.remember("tenant", tenant or "")
    visit.browser.remember("project", visit.project or "")
    # A choice of all projects stays in the address, or a reload would bring back the one before it.
    all_chosen = ALL_PROJECTS if visit.query.get("project") == ALL_PROJECTS else None
    visit.query.change({"tenant": tenant, "project": visit.project or all_chosen}, replace=True)


def _show_trouble(visit: Visit, error: Exception) -> None:
    visit.tab.status_code = error.http_status if isinstance(error, TrainshedError) else 500
    title, symbol = _TROUBLES.get(visit.tab.status_code, ("This page cannot be shown", "error_outline"))
    ui.page_title(f"{title} · Trainshed")
    with empty(title, describe_error(error), symbol=symbol).classes("trouble"):
        if visit.tab.status_code in _TROUBLES:
            button_link("Go to the dashboard", addresses.DASHBOARD)
        else:
            button_link("Try again", visit.query.address())
