"""`trainshed engine`."""

import sys

import typer

from trainshed.cli.options import AsJson
from trainshed.cli.output import print_json, say
from trainshed.spec.errors import TrainshedError

app = typer.Typer(help="The environment in which fine-tunes and evaluations run on this machine.")


@app.command()
def install(as_json: AsJson = False) -> None:
    """Build the engine's environment now, not in the first job that needs it, and print the path of its Python."""
    from trainshed.engine import environment

    if sys.platform != "linux":
        raise TrainshedError("The engine runs only on Linux. Run this command on the server's machine.")
    accelerator = environment.detect_accelerator()
    try:
        python = environment.ensure(environment.default_root(), accelerator, say)
    except environment.BuildError as error:
        raise TrainshedError(str(error), code="engine_build_failed") from None
    if as_json:
        print_json({"python": str(python), "accelerator": accelerator})
    else:
        print(python)
