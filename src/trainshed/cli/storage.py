"""`trainshed storage`."""

from typing import Annotated

import typer

from trainshed.cli.catalog import Name, Noun, Tenants, Unset
from trainshed.cli.options import AsJson

noun = Noun(
    "storage",
    "Folders of the server's machine that jobs may mount. One that is open to all tenants is read-only.",
    {"ACCESS": lambda storage: "read-only" if storage.read_only else "writable", "PATH": lambda storage: storage.path},
)
app = noun.app


@noun.create_and_update
def save(
    ctx: typer.Context,
    name: Name,
    path: Annotated[str | None, typer.Option(help="The folder on the server's machine.")] = None,
    tenants: Tenants = None,
    read_only: Annotated[bool | None, typer.Option("--read-only/--writable", help="For its tenants' jobs.")] = None,
    unset: Unset = None,
    as_json: AsJson = False,
) -> None:
    noun.save(ctx, name, {"tenants": tenants, "path": path, "read_only": read_only}, unset, as_json)
