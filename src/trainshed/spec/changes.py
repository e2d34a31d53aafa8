"""Changes to a spec by dotted path, as `--set parameters.learning_rate=1e-4` makes them."""

import copy
from collections.abc import Mapping
from typing import Any

from pydantic import Field, JsonValue

from trainshed.spec.errors import InvalidInput
from trainshed.spec.fields import Input, PriorityName


class PriorityChange(Input):
    priority: PriorityName


class Resubmission(Input):
    changes: dict[str, JsonValue] = Field(default_factory=dict)
    """New values by dotted path, such as {"parameters.learning_rate": 1e-4}."""


def apply_changes(data: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    changed = copy.deepcopy(dict(data))
    for path, value in changes.items():
        *parents, last = path.split(".")
        target = changed
        for parent in parents:
            # `evaluate: true` is short for an empty mapping.
            if target.get(parent) is None or isinstance(target[parent], bool):
                target[parent] = {}
            target = target[parent]
            if not isinstance(target, dict):
                raise InvalidInput(f"{path}: `{parent}` has no settings inside it. Set it as a whole.", field=path)
        target[last] = value
    return changed
