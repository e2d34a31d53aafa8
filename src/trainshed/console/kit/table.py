"""A table that shows one page of a list at a time. Its search and its cursor are part of the address."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from nicegui import ui

from trainshed.client.client import Client
from trainshed.console.kit.live import Task, every
from trainshed.console.kit.values import Value, as_sent, put
from trainshed.console.kit.visit import Visit, describe_error
from trainshed.spec.errors import TrainshedError
from trainshed.spec.replies import Page

T = TypeVar("T")


@dataclass(frozen=True)
class Ask:
    """What `fetch` is to get."""

    search: str
    cursor: str | None
    limit: int

    def among(self, items: Iterable[T], searched: Callable[[T], str]) -> Page[T]:
        """For a short list that the API gives whole."""
        found = [item for item in items if self.search.casefold() in searched(item).casefold()]
        start = int(self.cursor) if self.cursor and self.cursor.isdecimal() and len(self.cursor) < 16 else 0
        end = start + self.limit
        return Page(items=found[start:end], next_cursor=str(end) if end < len(found) else None)


@dataclass(frozen=True)
class Column(Generic[T]):
    label: str
    value: Callable[[T], Value]
    #: As in CSS: "120px", "30%".
    width: str | None = None
    numeric: bool = False
    #: Long text wraps, and is not cut.
    wraps: bool = False


@dataclass(frozen=True)
class Action(Generic[T]):
    """`run` may be async. The table is refreshed after it."""

    label: str
    run: Callable[[T], object]
    when: Callable[[T], bool] = lambda _: True
    danger: bool = False


class Table(Generic[T]):
    def __init__(
        self,
        visit: Visit,
        label: str,
        columns: Sequence[Column[T]],
        fetch: Callable[[Client, Ask], Page[T]],
        *,
        key: Callable[[T], str],
        empty: tuple[str, str] = ("Nothing here yet", ""),
        searchable: bool = True,
        actions: Sequence[Action[T]] = (),
        bulk: Sequence[Action[list[T]]] = (),
        filters: Sequence[str] = (),
        seconds: float | None = None,
        page_size: int = 25,
        prefix: str = "",
    ) -> None:
        """`bulk` actions make rows selectable. `filters` are the names in the address that `fetch` reads; put their
        controls in `with table.toolbar:`. A second table on a page needs a `prefix` for its `q` and `cursor`.
        """
        self._visit, self._fetch, self._key, self._page_size = visit, fetch, key, page_size
        self._columns, self._actions, self._bulk, self._filters = columns, actions, bulk, filters
        self._search_name, self._cursor_name = f"{prefix}q", f"{prefix}cursor"
        self._shown: dict[str, T] = {}
        self._selected: dict[str, T] = {}
        self._turn = 0
        self.toolbar = self._view = ui.element("shed-table")
        self._view.props.update(
            label=label, empty=list(empty), searchable=searchable, search=self._ask().search, selectable=bool(bulk)
        )
        self.set_columns(columns)
        self._view.on("search", lambda event: self._search(event.args))
        self._view.on("turn", lambda event: visit.query.change({self._cursor_name: event.args}))
        self._view.on("choose", lambda event: self._select(*event.args))
        self._view.on("act", lambda event: self._act(*event.args))
        self._view.on("retry", self.refresh)
        visit.query.watch([self._search_name, self._cursor_name, *filters], self.refresh)
        Task(self.refresh)
        if seconds is not None:
            every(visit, seconds, self.refresh)

    def set_columns(self, columns: Sequence[Column[T]]) -> None:
        self._columns = columns
        heads = [{"label": c.label, "width": c.width, "numeric": c.numeric, "wraps": c.wraps} for c in columns]
        put(self._view, columns=heads)
        if self._shown:
            self._show()

    async def refresh(self) -> None:
        turn = self._turn = self._turn + 1
        ask = self._ask()
        put(self._view, search=ask.search)
        try:
            page = await self._visit.call(lambda client: self._fetch(client, ask))
        except Exception as error:
            if turn == self._turn:
                put(self._view, problem=describe_error(error), cursor=ask.cursor, next=None)
            if isinstance(error, TrainshedError):
                return
            raise
        if turn != self._turn:
            return
        self._shown = {self._key(item): item for item in page.items}
        self._selected = {key: self._shown.get(key, item) for key, item in self._selected.items()}
        is_narrowed = bool(ask.search or ask.cursor) or any(map(self._visit.query.get, self._filters))
        put(self._view, problem="", narrowed=is_narrowed, cursor=ask.cursor, next=page.next_cursor)
        self._show()

    def _ask(self) -> Ask:
        query = self._visit.query
        return Ask(query.get(self._search_name).strip(), query.get(self._cursor_name) or None, self._page_size)

    def _show(self) -> None:
        rows = [
            {
                "key": key,
                "cells": [as_sent(column.value(item)) for column in self._columns],
                "actions": _offered(self._actions, item),
            }
            for key, item in self._shown.items()
        ]
        chosen = list(self._selected.values())
        put(self._view, rows=rows, selected=list(self._selected), bulk=_offered(self._bulk, chosen) if chosen else [])

    def _search(self, words: str) -> None:
        is_typing_on = bool(words and self._ask().search)
        self._visit.query.change({self._search_name: words, self._cursor_name: None}, replace=is_typing_on)

    def _select(self, keys: list[str], is_selected: bool) -> None:
        for key in keys:
            if not is_selected:
                self._selected.pop(key, None)
            elif key in self._shown:
                self._selected[key] = self._shown[key]
        self._show()

    async def _act(self, index: int, key: str | None) -> None:
        """Without a key, on the selection. That is kept if the action returns False, as when the user said no."""
        if key is not None and key not in self._shown:
            return
        try:
            result = (
                self._bulk[index].run([*self._selected.values()])
                if key is None
                else self._actions[index].run(self._shown[key])
            )
            result = await result if inspect.iscoroutine(result) else result
            if key is None and result is not False:
                self._selected = {}
        finally:
            await self.refresh()


def _offered(actions: Sequence[Action[Any]], subject: object) -> list[dict[str, Any]]:
    return [
        {"index": index, "label": action.label, "danger": action.danger}
        for index, action in enumerate(actions)
        if action.when(subject)
    ]
