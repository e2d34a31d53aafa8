"""Dialogs. Each is made when it is needed, and removed when it has closed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from nicegui import ui

from trainshed.client.client import Client
from trainshed.console.kit.basics import button, code, element, text
from trainshed.console.kit.forms import Form
from trainshed.console.kit.live import Live
from trainshed.console.kit.visit import Visit

T = TypeVar("T")


@contextmanager
def dialog(visit: Visit, title: str, *, wide: bool = False) -> Iterator[ui.dialog]:
    """Opens it. Awaiting it gives what was passed to its `submit`, or None if it was closed."""
    # Made in the layout: NiceGUI would remove it with the part of the page from which it was opened.
    with visit.tab.layout, element("div") as holder, ui.dialog(value=True) as made:
        made.props("no-backdrop-dismiss transition-duration=100 transition-show=fade transition-hide=fade")
        made.props["aria-label"] = title
        made.on("hide", made.delete).on("hide", holder.delete)
        with element("div", "dialog stack" + " dialog-wide" * wide):
            element("h2", "", title)
            yield made


def dialog_buttons() -> ui.element:
    return element("div", "cluster dialog-buttons")


def done_button(shown: ui.dialog) -> None:
    with dialog_buttons():
        button("Done", shown.close, kind="primary")


def close_button(shown: ui.dialog) -> None:
    with dialog_buttons():
        button("Close", shown.close)


def show_once(visit: Visit, title: str, advice: str, secret: str) -> None:
    """For a token that cannot be shown again, so a stray Escape does not close it."""
    with dialog(visit, title) as shown:
        shown.props("no-esc-dismiss")
        text(advice, "muted")
        code(secret)
        done_button(shown)


async def result_dialog(visit: Visit, title: str, work: Callable[[Client], T], draw: Callable[[T], object]) -> None:
    """For a trial that takes a while: it opens at once, and then shows the result or the error."""
    with dialog(visit, title) as shown:
        Live(visit, work, draw)
        done_button(shown)
    await shown


async def confirm(visit: Visit, question: str, consequence: str, verb: str, *, danger: bool = True) -> bool:
    """As in "Delete the project x?", "This cannot be undone.", "Delete". The focus starts on Cancel."""
    with dialog(visit, question) as asked:
        text(consequence, "muted lines")
        with dialog_buttons():
            button("Cancel", asked.close).props("data-autofocus")
            button(verb, lambda: asked.submit(True), kind="danger" if danger else "primary")
    return bool(await asked)


async def form_dialog(
    visit: Visit, title: str, verb: str, fields: Callable[[Form], object], send: Callable[[Client, Form], T]
) -> T | None:
    """Stays open, with its input, while `send` is refused. Returns what that returned, or None if cancelled."""

    async def submit() -> None:
        asked.submit(await visit.call(lambda client: send(client, form)))

    with dialog(visit, title) as asked:
        fields(form := Form(visit))
        if form.controls:
            next(iter(form.controls.values())).props("autofocus")
        form.problems()
        with dialog_buttons():
            button("Cancel", asked.close)
            form.submit_button(verb, submit)
    result: T | None = await asked
    return result
