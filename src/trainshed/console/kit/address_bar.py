"""The query of a page's address: where tabs, filters and cursors live, so that it can be shared and Back works."""

import json
from collections.abc import Callable, Iterable, Mapping
from urllib.parse import parse_qsl, quote

from nicegui import Client, context, ui

from trainshed.console.addresses import QueryValue, with_query


class Query:
    def __init__(self, tab: Client) -> None:
        self._tab = tab
        self._values = dict(tab.request.query_params)
        self._watchers: list[tuple[frozenset[str], ui.element, Callable[[], object]]] = []
        tab.layout.on("shed_back", lambda event: self._take(dict(parse_qsl(event.args))))

    def get(self, name: str, default: str = "") -> str:
        """Whoever sent the link wrote it: expect anything."""
        return self._values.get(name) or default

    def address(self) -> str:
        return with_query(quote(self._tab.request.scope["path"], safe="/@:"), **self._values)

    def change(self, changes: Mapping[str, QueryValue], *, replace: bool = False) -> None:
        """None removes a value. It is a step that Back undoes, unless it is to `replace` the present one."""
        values = {name: str(value) for name, value in {**self._values, **changes}.items() if value not in (None, "")}
        if values != self._values:
            self._tab.run_javascript(f"shed.setQuery({json.dumps(values)}, {json.dumps(replace)})")
            self._take(values)

    def watch(self, names: Iterable[str], on_change: Callable[[], object]) -> None:
        """Calls it, plain or async, after `change` or Back has changed one of these, while its container lasts."""
        self._watchers.append((frozenset(names), context.slot.parent, on_change))

    def watched(self, within: ui.element | None = None) -> frozenset[str]:
        return frozenset(
            name
            for names, container, _ in self._watchers
            if not container.is_deleted and (within is None or within in container.ancestors())
            for name in names
        )

    def _take(self, values: dict[str, str]) -> None:
        changed = {name for name in {*values, *self._values} if values.get(name) != self._values.get(name)}
        self._values = values
        for names, container, on_change in [*self._watchers]:
            if names & changed and not container.is_deleted:
                self._tab.safe_invoke(on_change)
        self._watchers = [watcher for watcher in self._watchers if not watcher[1].is_deleted]
