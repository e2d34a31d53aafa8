"""`trainshed environment`."""

from typing import Annotated

import typer

from trainshed.cli.catalog import Name, Noun, Tenants, Unset
from trainshed.cli.options import AsJson

noun = Noun("environment", "The server's conda and virtual environments, by name.", {"PATH": lambda entry: entry.path})
app = noun.app


@noun.create_and_update
def save(
    ctx: typer.Context,
    name: Name,
    path: Annotated[str | None, typer.Option(help="The environment's root on the server's machine.")] = None,
    tenants: Tenants = None,
    unset: Unset = None,
    as_json: AsJson = False,
) -> None:
    noun.save(ctx, name, {"tenants": tenants, "path": path}, unset, as_json)
