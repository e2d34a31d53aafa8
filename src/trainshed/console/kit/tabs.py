"""Tabs, and filters, whose choice is part of the address."""

import inspect
from collections.abc import Callable, Mapping, Sequence

from nicegui import ui

from trainshed.console.kit.basics import element, loading, notice
from trainshed.console.kit.live import Task
from trainshed.console.kit.values import put
from trainshed.console.kit.visit import Visit
from trainshed.spec.errors import TrainshedError


def tabs(visit: Visit, panels: Mapping[str, Callable[[], object]], *, name: str = "tab") -> None:
    """By label; "Output files" is `?tab=output-files`. Only the chosen one is drawn, by a plain or async function.

    Leaving a tab ends its tasks, and drops what it had put in the address.
    """
    labels = {label.lower().replace(" ", "-"): label for label in panels}
    first = next(iter(labels))
    lasting = {*visit.query.watched(), name, "tenant", "project"}

    def choose(key: str) -> None:
        own = dict.fromkeys(visit.query.watched(within=place) - lasting)
        visit.query.change({**own, name: None if key == first else key})

    def show() -> None:
        key = visit.query.get(name) if visit.query.get(name) in labels else first
        put(strip, chosen=key)
        with place.clear(), element("div", "stack", role="tabpanel", aria_label=labels[key]):
            _draw(panels[labels[key]])

    strip = element("shed-tabs", tabs=[*map(list, labels.items())]).on("choose", lambda event: choose(event.args))
    place = element("div", "contents")
    visit.query.watch([name], show)
    show()


def _draw(panel: Callable[[], object]) -> None:
    if not inspect.iscoroutine(result := panel()):
        return
    waiting = loading()

    async def finish() -> None:
        try:
            await result
        except TrainshedError as error:
            notice(error.message, "bad")
        finally:
            if not waiting.is_deleted:
                waiting.delete()

    Task(finish)


def query_select(
    visit: Visit, name: str, label: str, options: Mapping[str, str], *, resets: Sequence[str] = ("cursor",)
) -> ui.select:
    """A filter, read with `visit.query.get(name)`. The first option is the default; give it the key ""."""
    first = next(iter(options))

    def chosen() -> str:
        return visit.query.get(name) if visit.query.get(name) in options else first

    def choose() -> None:
        if select.value != chosen():
            visit.query.change({**dict.fromkeys(resets), name: None if select.value == first else select.value})

    select = ui.select(dict(options), value=chosen(), on_change=choose).props("outlined dense options-dense")
    select.classes("filter").props.update({"aria-label": label, "prefix": label})
    visit.query.watch([name], lambda: select.set_value(chosen()))
    return select


def query_search(visit: Visit, name: str, label: str, *, resets: Sequence[str] = ()) -> ui.input:
    """A box of words to look for, read with `visit.query.get(name)`."""

    def change() -> None:
        if (words := box.value or "") != (before := visit.query.get(name)):
            visit.query.change({**dict.fromkeys(resets), name: words}, replace=bool(words and before))

    box = ui.input(value=visit.query.get(name), placeholder=label, on_change=change).classes("search")
    box.props("outlined dense type=search debounce=300 maxlength=200").props["aria-label"] = label
    visit.query.watch([name], lambda: box.set_value(visit.query.get(name)))
    return box
