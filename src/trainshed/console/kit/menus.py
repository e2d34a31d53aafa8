"""A button that opens a menu."""

from collections.abc import Callable, Mapping

from nicegui import ui

from trainshed.console.kit.basics import element, icon, text


def menu(label: str, entries: Mapping[str, Callable[[], object]], *, symbol: str | None = None) -> None:
    """By label; each is plain or async. Without entries there is no button."""
    if not entries:
        return
    with element("button", "btn", type="button", aria_haspopup="menu"):
        if symbol:
            icon(symbol)
        text(label)
        icon("expand_more")
        with ui.menu().props('anchor="bottom right" self="top right" :offset="[0, 4]"'):
            for name, run in entries.items():
                ui.menu_item(name, _without_event(run)).props("role=menuitem").classes("text-bad" * (name == "Delete"))


def _without_event(run: Callable[[], object]) -> Callable[[], object]:
    """NiceGUI guesses from a handler's signature whether to pass it the event."""
    return lambda: run()
