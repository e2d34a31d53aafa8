"""What the commands for pools, queues, flavors, environments and storages share."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

from trainshed.cli.options import AsJson, connect, given
from trainshed.cli.output import print_json, print_table, say
from trainshed.spec.errors import InvalidInput
from trainshed.spec.units import count, describe_size, plural

if TYPE_CHECKING:
    from trainshed.client.resources import Catalog
    from trainshed.spec.catalog import Amount

Name = Annotated[str, typer.Argument(metavar="NAME")]
Tenants = Annotated[
    list[str] | None,
    typer.Option("--tenant", metavar="NAME", help="A tenant that may use it. Repeatable; without it, all may."),
]
Unset = Annotated[
    list[str] | None, typer.Option(metavar="OPTION", help="Restore an option's default, as in --unset max-gpu.")
]


class Noun:
    """A command group with `list` and `delete`. Its module adds `create` and `update`, which share their options."""

    def __init__(self, name: str, about: str, columns: Mapping[str, Callable[[Any], object]]) -> None:
        self.name, self._columns = name, columns
        self.app = typer.Typer(help=about)
        self.app.command("list", help=f"List the {plural(name)} that you may use.")(self._list)
        self.app.command("delete", help=f"Delete a {name} that nothing depends on.")(self._delete)

    def create_and_update(self, command: Callable[..., None]) -> Callable[..., None]:
        self.app.command("create", help=f"Create a {self.name}.")(command)
        self.app.command("update", help=f"Change a {self.name}. Options that are left out stay.")(command)
        return command

    def save(
        self, ctx: typer.Context, name: str, settings: dict[str, Any], unset: list[str] | None, as_json: bool
    ) -> None:
        changes = given(settings) | unset_keys(unset, settings)
        entry = (self._catalog().create if ctx.info_name == "create" else self._catalog().update)(name, **changes)
        if as_json:
            print_json(entry)
        else:
            self._print([entry])

    def _catalog(self) -> "Catalog[Any]":
        catalog: Catalog[Any] = getattr(connect(), plural(self.name))
        return catalog

    def _list(self, as_json: AsJson = False) -> None:
        page = self._catalog().list()
        if as_json:
            print_json(page)
        elif page.items:
            self._print(page.items)
        else:
            say(f"No {plural(self.name)}. An administrator adds one with: trainshed {self.name} create NAME")

    def _delete(self, name: Name, as_json: AsJson = False) -> None:
        entry = self._catalog().delete(name)
        if as_json:
            print_json(entry)
        else:
            print(f"Deleted the {self.name} {entry.name}.")

    def _print(self, entries: Iterable[Any]) -> None:
        rows = [(e.name, ",".join(e.tenants) or "all", *(cell(e) for cell in self._columns.values())) for e in entries]
        print_table([("NAME", "TENANTS", *self._columns), *rows])


def unset_keys(options: list[str] | None, settings: Mapping[str, Any]) -> dict[str, None]:
    """`--unset max-gpu` as {"max_gpu": None}. A repeatable option is named in the singular, as it is typed."""
    keys: dict[str, None] = {}
    for option in options or ():
        key = option.removeprefix("--").replace("-", "_")
        key = key if key in settings else f"{key}s"
        if key not in settings:
            choices = ", ".join(name.replace("_", "-") for name in settings)
            raise InvalidInput(f"--unset {option}: there is no such setting. Use one of: {choices}.", field="unset")
        keys[key] = None
    return keys


def describe_amount(amount: "Amount") -> str:
    memory = [describe_size(amount.memory_bytes)] if amount.memory_bytes else []
    return ", ".join([count(amount.cpu, "CPU"), *memory, count(amount.gpu, "GPU")])
