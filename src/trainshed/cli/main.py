"""The `trainshed` command. Whatever goes wrong leaves here as one message and an exit code."""

import io
import itertools
import json
import os
import sys
from typing import Annotated, NoReturn

import typer

from trainshed.cli import (
    algorithm,
    audit,
    checkpoint,
    dataset,
    doctor,
    engine,
    environment,
    flavor,
    image,
    job,
    job_compare,
    job_explain,
    job_lifecycle,
    job_logs,
    job_outputs,
    job_report,
    job_results,
    job_scheduling,
    job_shell,
    judge,
    login,
    model,
    model_compare,
    node,
    notifier,
    policy,
    pool,
    project,
    queue,
    registry,
    run,
    secret,
    server,
    storage,
    tenant,
    token,
    topic,
    ui,
    user,
)
from trainshed.cli.output import say
from trainshed.spec.errors import InvalidInput, TrainshedError
from trainshed.version import __version__

app = typer.Typer(
    help="Train, fine-tune and evaluate models. Start with: trainshed run -- python train.py",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command(context_settings={"allow_interspersed_args": False})(run.run)
for module in (
    job_compare,
    job_explain,
    job_lifecycle,
    job_logs,
    job_outputs,
    job_report,
    job_results,
    job_scheduling,
    job_shell,
):
    job.app.add_typer(module.app)
model.app.add_typer(model_compare.app)
_RESOURCES = (queue, pool, node, flavor, environment, storage, registry, image, judge, policy)
for module in (
    job,
    checkpoint,
    dataset,
    model,
    algorithm,
    secret,
    topic,
    notifier,
    server,
    engine,
    *_RESOURCES,
    tenant,
    project,
    user,
    token,
):
    app.add_typer(module.app, name=module.__name__.rpartition(".")[2], no_args_is_help=True)
app.command()(ui.ui)
app.command()(doctor.doctor)
app.add_typer(login.app)
app.add_typer(audit.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"trainshed {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # a job may print what this terminal cannot show
    try:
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


def _fail_usage(error: typer.TyperException) -> NoReturn:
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
