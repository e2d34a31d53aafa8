"""Changes to a spec by dotted path, as `--set parameters.learning_rate=1e-4` makes them."""

import copy
import json
from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, JsonValue, model_validator

from trainshed.spec.errors import InvalidInput
from trainshed.spec.fields import Input, PriorityName, key_error, suggest

MAX_CHANGES = 1000

#: Their keys are the user's own names, so a null there is no default.
_NAMED = ("hyperparameters", "inputs", "outputs", "roles")
_LIMITS = (
    "timeout",
    "retries",
    "grace_period",
    "hang_timeout",
    "on_hang",
    "priority",
    "queue",
    "pool",
    "resources.memory",
    "shared_memory",
)


class PriorityChange(Input):
    priority: PriorityName


class Resubmission(Input):
    changes: dict[str, JsonValue] = Field(default_factory=dict, max_length=MAX_CHANGES)
    """New values by dotted path, such as {"parameters.learning_rate": 1e-4}."""


class Resumption(Input):
    changes: dict[str, JsonValue] = Field(default_factory=dict)
    """New limits by dotted path, such as {"timeout": "12h"}. What the job does cannot be changed."""

    @model_validator(mode="after")
    def _check_paths(self) -> Self:
        for path in self.changes:
            if path not in _LIMITS:
                raise key_error(path, f"needs a new job, from `job resubmit`. A resume may change {', '.join(_LIMITS)}")
        return self


def apply_changes(data: Mapping[str, Any], changes: Mapping[str, Any], *, is_whole: bool = True) -> dict[str, Any]:
    """A null removes a setting. Unless the spec `is_whole`, the null stays, to remove its algorithm's."""
    changed = copy.deepcopy(dict(data))
    for path, value in changes.items():
        if path.count(".") > 1:
            changed = spelled_out(changed)
        *parents, last = _keys(changed, path)
        target: Any = changed
        for parent in parents:
            key = _key_in(target, parent, path)
            inner = target[key] if isinstance(target, list) else target.get(key)
            # `evaluate: true` is short for an empty mapping.
            if inner is None or isinstance(inner, bool):
                inner = target[key] = {}
            if not isinstance(inner, dict | list):
                raise InvalidInput(f"{path}: `{parent}` has no settings inside it. Set it as a whole.", field=path)
            target = inner
        if value is None and is_whole and len(parents) == 1 and parents[0] in _NAMED and isinstance(target, dict):
            if last not in target:
                hint = suggest(last, target) if target else "It has none."
                raise InvalidInput(f"{path}: the job has no such setting to remove. {hint}", field=path)
            del target[last]
        else:
            target[_key_in(target, last, path)] = value
    return changed


def spelled_out(spec: Mapping[str, Any]) -> dict[str, Any]:
    """With each input and output that is given as a path alone in its long form, which can take further settings."""
    channels = {key: spec[key] for key in ("inputs", "outputs") if isinstance(spec.get(key), Mapping)}
    return dict(spec) | {
        key: {name: {"path": value} if isinstance(value, str) else value for name, value in named.items()}
        for key, named in channels.items()
    }


def by_path(spec: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Every setting under its dotted path. A list is one setting."""
    settings: dict[str, Any] = {}
    for key, value in spec.items():
        settings |= by_path(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return settings


def show_value(value: Any) -> str:
    return "-" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _keys(spec: Mapping[str, Any], path: str) -> list[str]:
    """The names of hyperparameters and annotations may hold dots, as `optimizer.lr` and `example.com/team` do."""
    first, _, rest = path.partition(".")
    named = spec.get(first)
    is_nested = isinstance(named, Mapping) and isinstance(named.get(rest.partition(".")[0]), dict | list)
    return [first, rest] if rest and first in ("hyperparameters", "annotations") and not is_nested else path.split(".")


def _key_in(target: object, part: str, path: str) -> Any:
    if not isinstance(target, list):
        return part
    if part not in map(str, range(len(target))):
        advice = f"Give a position from 0 to {len(target) - 1}, or set" if target else "Set"
        raise InvalidInput(f"{path}: the list has no item {part!r}. {advice} it as a whole.", field=path)
    return int(part)
