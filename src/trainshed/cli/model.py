"""`trainshed model`."""

import typer

app = typer.Typer(help="The model hub: keep, share, export and compare models.")
