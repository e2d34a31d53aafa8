"""What may stand at the cursor: commands and flags from the command tree, and the values that a parameter takes."""

import importlib
import typing
from enum import Enum
from pathlib import Path
from typing import Any

from typer.core import TyperArgument, TyperGroup, TyperOption
from typer.main import get_command

from trainshed.cli.tree import command_tree

#: Each word, with what a shell may show beside it. None stands for the names of files.
Suggestions = dict[str, str] | None

#: Where `trainshed.spec` has the values of an option that the command takes as text. By its name, or its noun's too.
CHOICES = {
    **dict.fromkeys(("--priority", "--max-priority", "priority words"), "fields.Priority"),
    **dict.fromkeys(("dataset --share", "image --share"), "dataset.Share"),
    "--addressing": "catalog.StorageSpec.addressing",
    "--dtype": "export.ExportSpec.dtype",
    "--event": "notify.JobEvent",
    "--framework": "frameworks.Framework",
    "--placement": "policy.PolicySpec.placement",
    "--resume": "training.TrainingSpec.resume",
    "--scenario": "image.Scenario",
    "--scope": "model.ModelScope",
    "--share": "model.ModelShare",
    "--task": "dataset.Task",
    "--type": "model.ModelType",
    "node --scenario": "node.NodeChange.scenario",
    "topic --status": "topic.DeliveryStatus",
}
#: The server lists these. Each is named by the option of its name, and by the first argument of its own commands.
_LISTED = (
    *("job", "dataset", "model", "algorithm", "queue", "pool", "flavor", "environment", "storage", "registry"),
    *("judge", "notifier", "topic", "node", "secret", "tenant", "project", "user"),
)
_MODEL_OPTIONS = ("--model-checkpoint", "--base", "--built-on")
#: Their first argument is a new name.
_MAKING = ("create", "add")
#: Here the option names something new, or something that the server does not list.
_NOT_LISTED = {("job", "--job", "create"), ("job", "--job", "check"), ("judge", "--model"), ("run", "--user")}


def suggest(words: list[str], current: str) -> Suggestions:
    command: Any = get_command(command_tree(words))
    path: list[str] = []
    while isinstance(command, TyperGroup):
        if len(path) == len(words):
            if current.startswith("-"):
                return _flags(command)
            return {name: each.get_short_help_str(80) for name, each in command.commands.items() if not each.hidden}
        path.append(words[len(path)])
        if (command := command.commands.get(path[-1])) is None:
            return {}
    return _in_command(command, path, words[len(path) :], current)


def _in_command(command: Any, path: list[str], words: list[str], current: str) -> Suggestions:
    options = {name: each for each in _options(command) if not each.is_flag for name in each.opts}
    waiting, position = None, 0
    for word in words:
        if waiting is not None:
            waiting = None
        elif word == "--" or (path == ["run"] and not word.startswith("-")):
            return None  # the job's own command
        elif word.startswith("-"):
            waiting = options.get(word)
        else:
            position += 1
    if waiting is not None:
        return _values(command, path, waiting, current, position)
    flag, equals, value = current.partition("=")
    if equals and flag in options:
        found = _values(command, path, options[flag], value, position)
        return found and {f"{flag}={word}": about for word, about in found.items()}
    arguments = [each for each in command.params if isinstance(each, TyperArgument)]
    if current.startswith("-") or not arguments or (position >= len(arguments) and arguments[-1].nargs != -1):
        return _flags(command)
    return _values(command, path, arguments[min(position, len(arguments) - 1)], current, position)


def _options(command: Any) -> list[TyperOption]:
    return [each for each in command.params if isinstance(each, TyperOption) and not each.hidden]


def _flags(command: Any) -> Suggestions:
    flags = {name: each.help or "" for each in _options(command) for name in (*each.opts, *each.secondary_opts)}
    return {name: about for name, about in flags.items() if name.startswith("--")} | {"--help": "Show the help."}


def _values(command: Any, path: list[str], parameter: Any, typed: str, position: int) -> Suggestions:
    annotation = typing.get_type_hints(command.callback)[parameter.name]
    name, is_option = parameter.opts[0], isinstance(parameter, TyperOption)
    if fixed := _values_in(annotation):
        return dict.fromkeys(fixed, "")
    if Path in (annotation, *typing.get_args(annotation)):
        return None
    if is_option:
        is_listed = _NOT_LISTED.isdisjoint({(path[0], name), (path[0], name, path[-1])})
        noun = "model" if name in _MODEL_OPTIONS else name.removeprefix("--") * is_listed
    elif "JOB" in (parameter.metavar or ""):
        noun = "" if position and name == "words" else "job"  # the words of `job priority` end in a choice
    else:
        noun = path[0] if position == 0 and path[-1] not in _MAKING else ""
    if noun in _LISTED:
        # Imported late, so that completing a command does not wait for the client.
        from trainshed.cli.completion.names import names_on_server

        return names_on_server(noun, path[-1], typed)
    if place := CHOICES.get(f"{path[0]} {name}") or CHOICES.get(f"{path[-1]} {name}") or CHOICES.get(name):
        return dict.fromkeys(choices_at(place), "")
    return None if not is_option or typed.startswith((".", "/", "~")) else {}


def choices_at(place: str) -> list[str]:
    module, name, *field = place.split(".")
    found = getattr(importlib.import_module(f"trainshed.spec.{module}"), name)
    return _values_in(found.model_fields[field[0]].annotation if field else found)


def _values_in(annotation: Any) -> list[str]:
    if isinstance(annotation, type) and issubclass(annotation, Enum):
        return [member.value for member in annotation]
    inner = typing.get_args(annotation)
    is_literal = typing.get_origin(annotation) is typing.Literal
    return [*inner] if is_literal else [value for each in inner for value in _values_in(each)]
