"""Small parts of pages. Whatever they are given stays text."""

import inspect
from collections.abc import Callable
from typing import Literal

from nicegui import context, ui
from nicegui.elements.mixins.text_element import TextElement

from trainshed.console.sessions import browser_of

Tone = Literal["neutral", "info", "good", "warn", "bad"]
ButtonKind = Literal["plain", "primary", "danger", "quiet"]


def element(tag: str, classes: str = "", content: str = "", **attributes: object) -> TextElement:
    """Unlike `.props("...")`, attributes are not parsed, so they may hold users' text. `aria_label` is `aria-label`."""
    made = TextElement(tag=tag, text=content).classes(classes)
    made.props.update({name.replace("_", "-"): value for name, value in attributes.items() if value is not None})
    return made


def text(content: str, classes: str = "") -> TextElement:
    """Classes: muted, small, strong, mono, clip (one line), lines (keeps line breaks)."""
    return element("div", classes, content)


def prose(sentence: str, tag: str = "div") -> None:
    """The server puts commands and settings between backticks."""
    parts = sentence.split("`")
    with element(tag, "lines"):
        for index, part in enumerate(parts if len(parts) % 2 else [sentence]):
            element("code" if index % 2 else "span", "", part)


def icon(name: str) -> ui.icon:
    """One of the outlined Material Icons."""
    return ui.icon(f"o_{name}")


def link(label: str, address: str) -> TextElement:
    """To one of `addresses`."""
    return element("a", "", label, href=browser_of(context.client.request).setup.prefix + address)


def button(
    label: str,
    on_click: Callable[[], object],
    *,
    kind: ButtonKind = "plain",
    symbol: str | None = None,
    only_symbol: bool = False,
) -> ui.button:
    """While an async `on_click` runs, further clicks do nothing."""
    is_busy = False

    async def click() -> None:
        nonlocal is_busy
        # Not any awaitable: a dialog is one, its `close` returns it, and awaiting it would open it again.
        if is_busy or not inspect.iscoroutine(result := on_click()):
            return
        is_busy = True
        made.classes("busy")
        try:
            await result
        finally:
            is_busy = False
            if not made.is_deleted:
                made.classes(remove="busy")

    made = ui.button("" if only_symbol else label, on_click=click, color=None, icon=symbol and f"o_{symbol}")
    made.props("flat no-caps no-wrap :ripple=false").classes(f"btn btn-{kind}")
    if only_symbol:
        made.classes("btn-square").props.update({"aria-label": label, "title": label})
    return made


def button_link(label: str, address: str, *, kind: ButtonKind = "plain", symbol: str | None = None) -> ui.element:
    with link("", address).classes(f"btn btn-{kind}") as made:
        if symbol:
            icon(symbol)
        text(label)
    return made


def stack() -> ui.element:
    """One below the other, at full width."""
    return element("div", "stack")


def cluster() -> ui.element:
    """Side by side, wrapping."""
    return element("div", "cluster")


def columns(template: str = "1fr 1fr") -> ui.element:
    """As CSS's grid-template-columns: "2fr 1fr", "1fr 320px". In a narrow window they stack."""
    return element("div", "columns").style(f"--columns: {template}")


def card(title: str = "", about: str = "", *, actions: Callable[[], object] | None = None) -> ui.element:
    """Returns its body. `actions` draws what stands beside the title."""
    with element("section", "card", aria_label=title or None):
        if title:
            with element("div", "card-head"):
                with element("div", "heading-text"):
                    element("h2", "", title)
                    if about:
                        text(about, "muted small")
                if actions is not None:
                    with cluster():
                        actions()
        return element("div", "card-body stack")


def notice(message: str, tone: Tone = "info", *, title: str = "", is_prose: bool = False) -> ui.element:
    """A remark that stays on the page. More can be put in it."""
    with element("div", f"notice tone-{tone}", role="alert" if tone == "bad" else "status") as made:
        if title:
            text(title, "strong")
        if is_prose:
            prose(message)
        else:
            text(message, "lines")
    return made


def empty(title: str, advice: str = "", *, symbol: str = "inbox") -> ui.element:
    """Where there is nothing to show. Put the button that changes that in it."""
    with element("div", "empty") as made:
        icon(symbol)
        element("h2", "", title)
        if advice:
            text(advice, "muted lines")
    return made


def loading() -> ui.element:
    with element("div", "skeleton", role="status", aria_label="Loading") as made:
        for _ in range(3):
            element("div")
    return made


def code(content: str) -> ui.element:
    """With a button that copies it. To change it, set `.props["text"]`."""
    return element("shed-code", text=content)
