"""`trainshed tenant`."""

from typing import Annotated

import typer

from trainshed.cli.options import AsJson, connect
from trainshed.cli.output import print_json, print_table

app = typer.Typer(help="Tenants: teams that see nothing of each other.")


@app.command()
def create(name: Annotated[str, typer.Argument(help="It cannot be changed later.")], as_json: AsJson = False) -> None:
    """Create a tenant, with a project called default. For administrators."""
    tenant = connect().tenants.create(name)
    if as_json:
        print_json(tenant)
    else:
        print(f"Created the tenant {tenant.name}. Add a user with: trainshed user create NAME --tenant {tenant.name}")


@app.command("list")
def list_tenants(as_json: AsJson = False) -> None:
    """List the tenants. Only an administrator sees more than their own."""
    page = connect().tenants.list()
    if as_json:
        print_json(page)
    else:
        print_table([("NAME",), *((tenant.name,) for tenant in page.items)])
