"""All commands, and the modules that hold them. A command line loads only those that it needs."""

import importlib
from collections.abc import Sequence
from types import ModuleType
from typing import Annotated

import typer
from typer.main import get_command_name

from trainshed.version import __version__

#: The module of each command that stands alone. Its function has its name.
_COMMANDS = {
    "run": "run",
    "ui": "ui",
    "doctor": "doctor",
    "login": "login",
    "logout": "login",
    "whoami": "login",
    "audit": "audit",
    "completion": "completion.command",
}
#: Each is the `app` of the module of its name.
_NOUNS = (
    *("job", "checkpoint", "dataset", "model", "algorithm", "secret", "topic", "notifier", "server", "engine"),
    *("queue", "pool", "node", "flavor", "environment", "storage", "registry", "image", "judge", "policy"),
    *("tenant", "project", "user", "token"),
)
#: Further verbs of a noun are in the modules NOUN_PART.
_PARTS = {
    "job": ("compare", "explain", "lifecycle", "logs", "outputs", "report", "results", "scheduling", "shell"),
    "model": ("compare",),
}


def command_tree(arguments: Sequence[str] = ()) -> typer.Typer:
    """The whole tree, or as much of it as these arguments of `trainshed` can reach."""
    app = typer.Typer(
        help="Train, fine-tune and evaluate models. Start with: trainshed run -- python train.py",
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    first, second, *_ = *arguments, "", ""
    names = (*_COMMANDS, *_NOUNS)
    for name in [first] if first in names else names:
        if name in _NOUNS:
            app.add_typer(_noun(name, second if name == first else ""), name=name, no_args_is_help=True)
        else:
            settings = {"allow_interspersed_args": False} if name == "run" else None
            app.command(context_settings=settings)(getattr(_load(_COMMANDS[name]), name))
    return app


def _noun(name: str, verb: str) -> typer.Typer:
    own = _load(name).app
    group = typer.Typer(help=own.info.help)
    for part in (name, *(f"{name}_{part}" for part in _PARTS.get(name, ()))):
        app: typer.Typer = _load(part).app
        group.add_typer(app)
        if any(
            verb == (c.name or (c.callback and get_command_name(c.callback.__name__))) for c in app.registered_commands
        ):
            break
    return group


def _load(module: str) -> ModuleType:
    return importlib.import_module(f"trainshed.cli.{module}")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"trainshed {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass
