"""`trainshed pool`."""

from typing import Annotated

import typer

from trainshed.cli.catalog import Name, Noun, Tenants, Unset, describe_amount
from trainshed.cli.options import AsJson

noun = Noun(
    "pool",
    "Pools are groups of nodes, public or dedicated to tenants.",
    {
        "REGION": lambda pool: pool.region,
        "NODES": lambda pool: len(pool.nodes),
        "FREE": lambda pool: describe_amount(pool.free),
        "TOTAL": lambda pool: describe_amount(pool.total),
    },
)
app = noun.app


@noun.create_and_update
def save(
    ctx: typer.Context,
    name: Name,
    tenants: Tenants = None,
    region: Annotated[str | None, typer.Option(help="A label for where it is.")] = None,
    image: Annotated[str | None, typer.Option(help="On a cluster, the image for jobs that name none.")] = None,
    unset: Unset = None,
    as_json: AsJson = False,
) -> None:
    noun.save(ctx, name, {"tenants": tenants, "region": region, "image": image}, unset, as_json)
