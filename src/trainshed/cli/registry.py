"""`trainshed registry`."""

from typing import Annotated

import typer

from trainshed.cli.catalog import Name, Noun, Tenants, Unset
from trainshed.cli.options import AsJson

noun = Noun(
    "registry",
    "The registries from which jobs may take images.",
    {
        "ADDRESS": lambda entry: entry.address,
        "DEFAULT": lambda entry: "yes" if entry.default else None,
        "INSECURE": lambda entry: "yes" if entry.insecure else None,
    },
)
app = noun.app


@noun.create_and_update
def save(
    ctx: typer.Context,
    name: Name,
    address: Annotated[str | None, typer.Option(help="HOST[:PORT], or HOST[:PORT]/PREFIX for a part of it.")] = None,
    default: Annotated[bool | None, typer.Option(help="Short names of images lie there.")] = None,
    insecure: Annotated[bool | None, typer.Option(help="Allow plain HTTP, and any certificate.")] = None,
    tenants: Tenants = None,
    unset: Unset = None,
    as_json: AsJson = False,
) -> None:
    settings = {"tenants": tenants, "address": address, "default": default, "insecure": insecure}
    noun.save(ctx, name, settings, unset, as_json)
