"""What a field is, and the fields that any form has."""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

from trainshed.console.job_fields.settings import Settings, get, put, without
from trainshed.spec.changes import show_value
from trainshed.spec.fields import Priority, any_case

AUTO_STOPS = ("1h", "2h", "4h", "6h")
_SOFTWARE = ("image", "registry_secret", "environment", "requirements")


@dataclass(frozen=True)
class Field:
    #: The dotted path of its setting, so that a refusal finds it. A second field for one setting adds a part.
    name: str
    read: Callable[[Settings], Any]
    #: Raises InvalidInput for a value that no job file could hold.
    write: Callable[[Settings, Any], Settings]
    #: It chooses which other fields are shown, so it must stay as it is while the user types in those.
    is_switch: bool = False

    def named(self, name: str) -> "Field":
        return replace(self, name=name)

    def then(self, follow: Callable[[Settings, Any], Settings]) -> "Field":
        """`follow` gets the job as written, and the value."""
        return replace(self, write=lambda job, value: follow(self.write(job, value), value))


def shown(value: object) -> str:
    return "" if value is None else show_value(value)


def text(path: str, default: str = "") -> Field:
    return Field(
        path, lambda job: shown(get(job, path)) or default, lambda job, value: put(job, path, value.strip() or None)
    )


def word(path: str, default: str = "") -> Field:
    """One of a few, which a job file may write in any case."""
    return replace(text(path), read=lambda job: shown(any_case(get(job, path))) or default)


def number(path: str) -> Field:
    """What is no number is kept as text, for the check to refuse."""
    return replace(text(path), write=lambda job, value: put(job, path, as_number(value)))


def as_number(typed: str) -> int | float | str | None:
    typed = typed.strip()
    if re.fullmatch(r"[-+]?[0-9]{1,18}", typed):
        return int(typed)
    if re.fullmatch(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", typed) and math.isfinite(float(typed)):
        return float(typed)
    return typed or None


def flag(path: str) -> Field:
    return Field(path, lambda job: get(job, path) is True, lambda job, value: put(job, path, value or None))


def several(path: str) -> Field:
    def read(job: Settings) -> list[str]:
        value = get(job, path)
        return [*map(shown, value)] if isinstance(value, list) else shown(value).replace(",", " ").split()

    return Field(path, read, lambda job, value: put(job, path, [*value] or None))


def lines(path: str) -> Field:
    def read(job: Settings) -> str:
        return "\n".join(map(shown, value)) if isinstance(value := get(job, path), list) else shown(value)

    return Field(path, read, lambda job, value: put(job, path, filled_lines(value) or None))


def filled_lines(typed: str) -> list[str]:
    return [line.strip() for line in typed.split("\n") if line.strip()]


def view(name: str, read: Callable[[Settings], Any] = lambda _: "") -> Field:
    """A filter, or the like, that changes nothing in the job."""
    return Field(name, read, lambda job, _: job)


def switch(name: str, read: Callable[[Settings], str], between: Collection[str]) -> Field:
    """Turning it removes the settings that it chooses between."""
    return Field(name, read, lambda job, _: without(job, *between), is_switch=True)


def image_source(base: Collection[str], own: Collection[str]) -> Field:
    """Each holds what a job may call the catalogue's images."""

    def read(job: Settings) -> str:
        if image := shown(job.get("image")):
            return "base" if image in base else "own" if image in own else "outside"
        return next((key for key in ("environment", "requirements") if job.get(key) is not None), "")

    return switch("software", read, _SOFTWARE)


def _read_priority(job: Settings) -> str:
    given = word("priority", Priority.MEDIUM.value).read(job)
    return next((each.value for each in Priority if str(each.level) == given), given)


def _read_auto_stop(job: Settings) -> str:
    timeout = shown(job.get("timeout"))
    return timeout if timeout in ("", *AUTO_STOPS) else "custom"


PRIORITY = replace(text("priority"), read=_read_priority)
AUTO_STOP = Field(
    "auto_stop",
    _read_auto_stop,
    lambda job, value: job if value == "custom" else put(job, "timeout", value or None),
    is_switch=True,
)
FLAVOR = text("flavor").then(lambda job, value: without(job, "resources") if value else job)
TOPIC = text("notify.topic").then(lambda job, value: job if value else without(job, "notify"))
