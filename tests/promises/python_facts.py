"""The facts of the SDK and of the CLI, read from their annotations."""

import dataclasses
import importlib
import inspect
import itertools
import pkgutil
import types
import typing
from collections import ChainMap
from enum import Enum
from functools import cache
from pathlib import Path

from pydantic import BaseModel
from typer.core import TyperOption
from typer.main import get_command

import trainshed
from tests.promises.compatibility import INSIDE, PRIMITIVES, literal
from trainshed.spec.fields import Input

#: Of these and of all specs and replies, docs/sdk-and-api.md promises no other methods or properties.
_MEMBERS = {"Draft": ("from_file", "with_changes", "parse"), "Job": ("ended",), "Target": ()}


def kinds_of(annotation, name_class, variable=None):
    """The alternatives of a type, in words that no version of Python changes."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if (generic := getattr(annotation, "__pydantic_generic_metadata__", {})).get("origin"):
        origin, arguments = generic["origin"], generic["args"]
    if origin is typing.Annotated:
        return kinds_of(arguments[0], name_class, variable)
    if origin is typing.Literal:
        return sorted(map(literal, arguments))
    inner = [kinds_of(each, name_class, variable) for each in (annotation if type(annotation) is list else arguments)]
    if origin in (typing.Union, types.UnionType):
        return sorted({kind for kinds in inner for kind in kinds})
    if origin or type(annotation) is list:  # a list holds a callback's arguments
        return [f"{name_class(origin)[0] if origin else ''}[{', '.join(each)}]" for each in itertools.product(*inner)]
    if isinstance(annotation, typing.TypeVar):
        return name_class(variable) if variable else ["T"]
    words = PRIMITIVES | {None: "null", Path: "path", typing.Any: "any", typing.Self: "Self", ...: "..."}
    return [words[annotation]] if annotation in words else name_class(annotation)


def _plain(value):
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    return value if type(value) in PRIMITIVES else str(value)


def _need_of(parameter):
    return {"required": True} if parameter.default is parameter.empty else {"default": _plain(parameter.default)}


def _bounds_of(annotation):
    """As given to `typer.Option`."""
    settings = getattr(annotation, "__metadata__", [None])[-1]
    return {"minimum": getattr(settings, "min", None), "maximum": getattr(settings, "max", None)}


@cache
def _hints(function, include_extras=False):
    names = ChainMap(inspect.unwrap(function).__globals__, _late_names())
    return typing.get_type_hints(function, localns=names, include_extras=include_extras)


@cache
def _late_names():
    """For annotations whose names are imported only for the type checker."""
    names = {}
    for package in map(importlib.import_module, ("trainshed.client", "trainshed.spec")):
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            names |= vars(importlib.import_module(module.name))
    return names


def cli_facts(app):
    facts = {}

    def name_class(kind):
        return [literal(member.value) for member in kind] if issubclass(kind, Enum) else [kind.__name__]

    def read(words, command):
        facts[words], positions = {}, itertools.count(1)
        for each in command.params:
            # Types and defaults are read from our own functions, since Typer's way of keeping them is its own.
            kinds = sorted(set(kinds_of(_hints(command.callback)[each.name], name_class)) - {"null"})
            aspects = {"accepts": sorted({kind.removeprefix("list[").removesuffix("]") for kind in kinds})}
            aspects |= _need_of(inspect.signature(command.callback).parameters[each.name])
            aspects |= {"repeatable": True} if kinds[0].startswith("list[") else {}
            bounds = _bounds_of(_hints(command.callback, include_extras=True)[each.name])
            aspects |= {bound: value for bound, value in bounds.items() if value is not None}
            is_option = isinstance(each, TyperOption)
            for name in [*each.opts, *each.secondary_opts] if is_option else [f"argument {next(positions)}"]:
                facts[f"{words}{INSIDE}{name}"] = aspects
        for name, inner in getattr(command, "commands", {}).items():
            read(f"{words} {name}", inner)

    read("trainshed", get_command(app))
    return facts


def sdk_facts():
    reader = SdkReader()
    for name in trainshed.__all__:
        reader.facts[f"trainshed.{name}"] = {}
        if isinstance(exported := getattr(trainshed, name), type):
            reader.name_class(exported)
    with trainshed.Client("http://127.0.0.1:1", "never used") as client:
        for name in _public(client):
            if not hasattr(trainshed.Client, name) or _is_own(type(getattr(client, name))):
                part = getattr(client, name)
                # The catalogues share one class, and differ in the type of their entries.
                reader.read_members(f"client.{name}", type(part), _public(part), getattr(part, "_reply", None))
    return reader.facts


def _public(thing):
    return [name for name in dir(thing) if not name.startswith("_")]


def _is_own(kind):
    return getattr(kind, "__module__", "").startswith("trainshed.")


class SdkReader:
    """Describes every class of the product's that it comes across."""

    def __init__(self):
        self.facts = {}

    def name_class(self, kind):
        if _is_own(kind) and kind.__name__ not in self.facts:
            self.facts[kind.__name__] = {}
            self._read_class(kind.__name__, kind)
        return [kind.__name__]

    def _read_class(self, name, kind):
        inside, members = {}, _MEMBERS.get(name, ())
        if issubclass(kind, Enum):
            inside = {member.name: {"value": member.value} for member in kind}
        elif issubclass(kind, Exception):
            inside = {key: {} for key in [*vars(kind("")), *(f"is {base.__name__}" for base in kind.__mro__[1:-2])]}
        elif issubclass(kind, BaseModel):
            kind.model_rebuild()
            inside = {key: self._field(kind, field) for key, field in kind.model_fields.items()}
        elif name not in _MEMBERS:
            hints = typing.get_type_hints(kind) if dataclasses.is_dataclass(kind) else {}
            inside = {key: {"gives": kinds_of(hint, self.name_class)} for key, hint in hints.items()}
            members = [*_public(kind), *(each for each in ("__enter__", "__iter__") if hasattr(kind, each))]
            members += ["__init__"] if name in trainshed.__all__ else []
        self.facts |= {f"{name}{INSIDE}{key}": aspects for key, aspects in inside.items()}
        self.read_members(name, kind, members)

    def _field(self, model, field):
        kinds = kinds_of(field.annotation, self.name_class)
        if not issubclass(model, Input):
            return {"gives": kinds}
        if field.is_required():
            return {"accepts": kinds, "required": True}
        return {"accepts": kinds, "default": None if field.default_factory else _plain(field.default)}

    def read_members(self, owner, kind, names, variable=None):
        self.facts.setdefault(owner, {})
        for name in names:
            member, item = getattr(kind, name, None), f"{owner}{INSIDE}{name}"
            if isinstance(member, property):
                self.facts[item] = {"gives": kinds_of(_hints(member.fget)["return"], self.name_class, variable)}
            elif inspect.isfunction(member) or inspect.ismethod(member):
                self._read_function(f"{item}()", member, variable)

    def _read_function(self, item, function, variable):
        hints = _hints(function)
        self.facts[item] = {"gives": kinds_of(hints["return"], self.name_class, variable)}
        parameters = (each for each in inspect.signature(function).parameters.values() if each.name != "self")
        for position, each in enumerate(parameters, 1):
            aspects = {"accepts": kinds_of(hints[each.name], self.name_class, variable)}
            name = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, each.name)
            if name == each.name:
                aspects |= _need_of(each)
            if each.kind not in (each.KEYWORD_ONLY, each.VAR_KEYWORD):
                aspects["position"] = position
            self.facts[f"{item}{INSIDE}{name}"] = aspects
