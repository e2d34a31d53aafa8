"""The `trainshed` command. Whatever goes wrong leaves here as one message and an exit code."""

import atexit
import gc
import io
import itertools
import json
import os
import sys
from typing import TYPE_CHECKING, NoReturn

from trainshed.cli.output import say
from trainshed.memory import prepare_to_load
from trainshed.spec.errors import InvalidInput, TrainshedError

if TYPE_CHECKING:
    import typer


def main() -> NoReturn:
    prepare_to_load()
    atexit.register(gc.freeze)  # or Python would take every module apart, for a tenth of a command's time
    import typer

    from trainshed.cli.tree import command_tree

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # a job may print what this terminal cannot show
    try:
        app = command_tree(sys.argv[1:])
        # Without the last argument, Windows would have wildcards expanded in a job's command.
        exit_code = app(prog_name="trainshed", standalone_mode=False, windows_expand_args=False)
        sys.stdout.flush()
        sys.exit(exit_code)
    except TrainshedError as error:
        _fail(error)
    except typer.TyperException as error:
        _fail_usage(error)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        cause = f"{error.strerror}: {error.filename}" if error.filename else str(error.strerror or error)
        _fail(
            TrainshedError(f"{cause}." if _has_working_folder() else "The current folder is gone. Change to another.")
        )
    except Exception as error:
        if os.environ.get("TRAINSHED_DEBUG"):
            raise
        _fail(TrainshedError(f"{type(error).__name__}: {error}. Set TRAINSHED_DEBUG=1 for details.", code="unexpected"))


def _has_working_folder() -> bool:
    try:
        return bool(os.getcwd())
    except OSError:
        return False


def _fail_usage(error: "typer.TyperException") -> NoReturn:
    message = error.format_message()
    if message.startswith("Usage:"):  # a group was named without a command
        say(message)
        sys.exit(2)
    command = getattr(getattr(error, "ctx", None), "command_path", "trainshed")
    _fail(InvalidInput(f"{message.removesuffix('.')}. See `{command} --help`.".replace("?.", "?"), code="usage"))


def _fail(error: TrainshedError) -> NoReturn:
    if "--json" in itertools.takewhile(lambda argument: argument != "--", sys.argv):
        print(json.dumps({"error": {"code": error.code, "message": error.message, "field": error.field}}))
    say(f"Error: {error.message}")
    sys.exit(2 if isinstance(error, InvalidInput) else 1)
