"""A page that lists things of one kind, with what the user may do to them."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic, TypeVar

from trainshed.client.client import Client
from trainshed.client.resources import Catalog
from trainshed.console import addresses
from trainshed.console.kit.basics import button
from trainshed.console.kit.dialogs import confirm
from trainshed.console.kit.page import heading
from trainshed.console.kit.table import Action, Column, Table
from trainshed.console.kit.values import Text, Value
from trainshed.console.kit.visit import Visit
from trainshed.console.pages.admin.settings import Confidential, Pick, Setting, Values, ask, names
from trainshed.console.shell import administration_label
from trainshed.spec.catalog import Entry
from trainshed.spec.roles import Role
from trainshed.spec.units import plural

T = TypeVar("T")
EntryT = TypeVar("EntryT", bound=Entry)

LIVE_SECONDS = 3.0
NAME = Setting("name", "Name", "It cannot be changed later.", always=True)
_TENANTS = Pick("tenants", "Tenants", options=names(lambda client: client.tenants), many=True, blank="All tenants")


def above(visit: Visit, *sections: str) -> list[tuple[str, str]]:
    """For `heading`."""
    return [(administration_label(visit), addresses.ADMIN), *((s.capitalize(), addresses.admin(s)) for s in sections)]


def show_list(
    visit: Visit,
    noun: str,
    about: str,
    columns: Sequence[Column[T]],
    load: Callable[[Client], Iterable[T]],
    *,
    key: Callable[[T], str],
    buttons: Mapping[str, Callable[[], Awaitable[object]]],
    buttons_need: Role,
    advice: str = "",
    **table_options: Any,
) -> Table[T]:
    """The first of the `buttons` is the main one. A search looks through all the text that is shown."""

    async def press(run: Callable[[], Awaitable[object]]) -> None:
        await run()
        await table.refresh()

    def searched(item: T) -> str:
        return " ".join(_words(column.value(item)) for column in columns)

    title = plural(noun).capitalize()
    with heading(visit, title, about, above=above(visit)):
        for place, (label, run) in reversed([*enumerate(buttons.items())] if visit.may(buttons_need) else []):
            button(label, partial(press, run), kind="plain" if place else "primary", symbol=None if place else "add")
    table: Table[T] = Table(
        visit,
        title,
        columns,
        lambda client, wanted: wanted.among(load(client), searched),
        key=key,
        empty=(f"No {plural(noun)} yet", advice),
        **table_options,
    )
    return table


def change(
    visit: Visit,
    label: str,
    name: Callable[[T], str],
    work: Callable[[Client, T], object],
    done: str,
    *,
    warning: str = "",
    when: Callable[[T], bool] = lambda _: True,
) -> Action[T]:
    """With a `warning` it asks first. `name` completes `label` and `done`: "Delete", "the queue x", "Deleted"."""

    async def run(item: T) -> None:
        if not warning or await confirm(visit, f"{label} {name(item)}?", warning, label):
            await visit.call(lambda client: work(client, item))
            visit.toast(f"{done} {name(item)}.")

    return Action(label, run, when, danger=bool(warning))


@dataclass(frozen=True)
class Entries(Generic[EntryT]):
    """The page for one of the catalogs that administrators keep, and everyone may look at."""

    noun: str
    about: str
    catalog: Callable[[Client], Catalog[EntryT]]
    columns: Sequence[Column[EntryT]]
    #: Besides the name and the tenants.
    settings: Sequence[Setting]
    #: For when there are none.
    advice: str = ""
    #: What a new one's dialog starts with.
    start: Values = field(default_factory=dict)
    #: What stays when one is deleted.
    kept: str = ""
    #: Settings that only choose which others are shown.
    unsent: Sequence[str] = ()
    actions: Callable[[Visit], Sequence[Action[EntryT]]] = lambda _: ()
    is_live: bool = False

    async def __call__(self, visit: Visit) -> None:
        delete: Action[EntryT] = change(
            visit,
            "Delete",
            lambda entry: f"the {self.noun} {entry.name}",
            lambda client, entry: self.catalog(client).delete(entry.name),
            "Deleted",
            warning=f"{self.kept} This cannot be undone.".strip(),
        )
        actions = [Action("Edit", partial(self._edit, visit)), *self.actions(visit), delete]
        show_list(
            visit,
            self.noun,
            self.about,
            [
                Column("Name", lambda entry: entry.name),
                Column("Tenants", lambda entry: ", ".join(entry.tenants) or "All", wraps=True),
                *self.columns,
            ],
            lambda client: self.catalog(client).list().items,
            key=lambda entry: entry.name,
            buttons={f"New {self.noun}": partial(self._create, visit)},
            buttons_need=Role.ADMIN,
            advice=self.advice if visit.may(Role.ADMIN) else "An administrator can add one for your tenant.",
            actions=actions if visit.may(Role.ADMIN) else (),
            seconds=LIVE_SECONDS if self.is_live else None,
        )

    async def _create(self, visit: Visit) -> None:
        def send(client: Client, values: Values) -> EntryT:
            return self.catalog(client).create(**self._sent(values))

        settings = [replace(NAME, half=True), replace(_TENANTS, half=True), *self.settings]
        if made := await ask(visit, f"New {self.noun}", "Create", settings, send, start=self.start):
            visit.toast(f"Created the {self.noun} {made.name}.")

    async def _edit(self, visit: Visit, entry: EntryT) -> None:
        def send(client: Client, values: Values) -> EntryT:
            return self.catalog(client).update(entry.name, **self._sent(values)) if values else entry

        present = await visit.call(lambda client: self.catalog(client).get(entry.name).model_dump())
        settings = [replace(s, blank="Unchanged") if isinstance(s, Confidential) else s for s in self.settings]
        title = f"Edit the {self.noun} {entry.name}"
        if await ask(visit, title, "Save", [_TENANTS, *settings], send, start=present, is_edit=True):
            visit.toast(f"Saved the {self.noun} {entry.name}.")

    def _sent(self, values: Values) -> Values:
        return {name: value for name, value in values.items() if name not in self.unsent}


def _words(value: Value) -> str:
    if isinstance(value, list):
        return " ".join(map(_words, value))
    if isinstance(value, Text):
        return f"{value.text} {value.note or ''}"
    return value if isinstance(value, str) else getattr(value, "text", "")
