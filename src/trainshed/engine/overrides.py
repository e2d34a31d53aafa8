"""Checks a user's `overrides` against the arguments that the installed LLaMA-Factory has."""

import dataclasses
import difflib
import typing
from collections.abc import Mapping
from typing import Any

from .errors import JobError
from .repairs import apply_repairs

_KINDS = {bool: "true or false", int: "a whole number", float: "a number"}
# These decide what kind of result the job has, which the rest of the platform relies on.
_OWN_FIELDS = {"stage": "stage", "finetuning_type": "method"}


def check_overrides(config: Mapping[str, Any]) -> None:
    declared = _declared_types()
    for name, value in config["overrides"].items():
        if name not in declared:
            nearest = difflib.get_close_matches(name, declared, n=1)
            advice = f"Did you mean '{nearest[0]}'?" if nearest else "Remove it."
            raise JobError(f"overrides: LLaMA-Factory has no parameter '{name}'. {advice}")
        if name in _OWN_FIELDS and value != config[_OWN_FIELDS[name]]:
            raise JobError(f"overrides: {name} is {value!r}. Set the job's `{_OWN_FIELDS[name]}` instead.")
        _check_type(name, value, declared[name])


def _declared_types() -> dict[str, Any]:
    apply_repairs()
    from llamafactory import hparams

    groups = (
        hparams.ModelArguments,
        hparams.DataArguments,
        hparams.TrainingArguments,
        hparams.FinetuningArguments,
        hparams.GeneratingArguments,
    )
    return {field.name: field.type for group in groups for field in dataclasses.fields(group) if field.init}


def _check_type(name: str, value: object, declared: Any) -> None:
    """LLaMA-Factory takes values unchecked: text for a number fails deep in training, and "false" counts as true."""
    allowed = set(typing.get_args(declared) or [declared])
    kinds = [kind for kind in _KINDS if kind in allowed]
    if not kinds or allowed - {*kinds, type(None)}:
        return
    if type(value) not in allowed and not (type(value) is int and float in allowed):
        raise JobError(f"overrides: {name} is {value!r}, and must be {_KINDS[kinds[-1]]}.")
