"""Reads the table of parameters from the LLaMA-Factory that is installed."""

import dataclasses
import enum
import types
import typing
from typing import Any

from .parameter_table import Kind
from .repairs import apply_repairs

_SIMPLE = {bool: "boolean", int: "whole", float: "number", str: "text"}


def installed_table() -> dict[str, Kind]:
    apply_repairs()
    from llamafactory import hparams

    groups = (
        hparams.ModelArguments,
        hparams.DataArguments,
        hparams.TrainingArguments,
        hparams.FinetuningArguments,
        hparams.GeneratingArguments,
    )
    return {field.name: _kind(field.type) for group in groups for field in dataclasses.fields(group) if field.init}


def _kind(declared: Any) -> Kind:
    is_union = typing.get_origin(declared) in (typing.Union, types.UnionType)
    first, *others = [
        each for each in (typing.get_args(declared) if is_union else [declared]) if each is not type(None)
    ]
    if isinstance(first, enum.EnumMeta) and others in ([], [str]):
        return tuple(str(member.value) for member in typing.cast(Any, first))
    if others:
        return "number" if {first, *others} == {int, float} else "any"
    if typing.get_origin(first) is typing.Literal:
        return typing.get_args(first) if all(isinstance(word, str) for word in typing.get_args(first)) else "any"
    return _SIMPLE.get(first, "any")
