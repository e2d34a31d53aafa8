"""`trainshed project`."""

from typing import Annotated

import typer

from trainshed.cli.options import AsJson, connect
from trainshed.cli.output import print_json, print_table

app = typer.Typer(help="Projects: how a tenant groups its jobs, datasets and secrets.")

Name = Annotated[str, typer.Argument(help="The project.")]


@app.command()
def create(name: Name, as_json: AsJson = False) -> None:
    """Create a project. For managers."""
    project = connect().projects.create(name)
    if as_json:
        print_json(project)
    else:
        print(f"Created the project {project.name} in the tenant {project.tenant}.")


@app.command("list")
def list_projects(as_json: AsJson = False) -> None:
    """List the tenant's projects."""
    page = connect().projects.list()
    if as_json:
        print_json(page)
    else:
        print_table([("NAME", "TENANT"), *((project.name, project.tenant) for project in page.items)])


@app.command()
def delete(name: Name, as_json: AsJson = False) -> None:
    """Delete an empty project. For managers."""
    project = connect().projects.delete(name)
    if as_json:
        print_json(project)
    else:
        print(f"Deleted the project {project.name}.")
