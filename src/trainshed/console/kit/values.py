"""How values are shown, in a table's cell, in a list of facts, or alone. The browser draws them: see values.js."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from nicegui import ui

from trainshed.console.kit.basics import Tone
from trainshed.spec.units import describe_duration, describe_size

_STATUS_TONES: dict[str, Tone] = {
    "queued": "warn",
    "starting": "info",
    "running": "info",
    "stopping": "warn",
    "succeeded": "good",
    "failed": "bad",
}


@dataclass(frozen=True)
class Text:
    text: str
    #: Makes it a link to one of `addresses`.
    to: str | None = None
    #: A second, quieter line.
    note: str | None = None
    mono: bool = False


@dataclass(frozen=True)
class Badge:
    text: str
    tone: Tone = "neutral"


@dataclass(frozen=True)
class Bar:
    #: From 0 to 1.
    share: float
    text: str = ""
    tone: Tone = "info"


#: A time is shown as "5 min ago", and in full, in the browser's zone, on hovering. None is a dash.
Single = str | int | float | datetime | Text | Badge | Bar | None
Value = Single | list[Single]


def status(word: str) -> Badge:
    """A job's."""
    return Badge(word.replace("_", " ").capitalize(), _STATUS_TONES.get(word, "neutral"))


def size(size_bytes: int | None) -> str | None:
    return None if size_bytes is None else describe_size(size_bytes)


def duration(seconds: float | None) -> str | None:
    return None if seconds is None else describe_duration(seconds)


def number(value: float) -> str:
    """Whole numbers in full, and others to four digits, as also the enormous ones of a diverging loss."""
    if not math.isfinite(value) or abs(value) >= 1e15:
        return f"{value:.4g}"
    return f"{value:,.0f}" if value == int(value) or abs(value) >= 1000 else f"{value:.4g}"


def as_sent(value: Value) -> dict[str, Any]:
    match value:
        case list():
            return {"kind": "list", "items": [as_sent(item) for item in value]}
        case Text() | Badge() | Bar():
            return {"kind": type(value).__name__.lower(), **asdict(value)}
        case datetime():
            return {"kind": "time", "time": value.isoformat()}
        case bool():
            return {"kind": "text", "text": "Yes" if value else "No"}
        case int() | float():
            return {"kind": "text", "text": number(value)}
    return {"kind": "text", "text": value or ""}


class Shown(ui.element):
    """One value. `set` changes it in place."""

    def __init__(self, value: Value) -> None:
        super().__init__("shed-value")
        self.set(value)

    def set(self, value: Value) -> None:
        put(self, value=as_sent(value))


class Facts(ui.element):
    """Labels and their values; those that are None are left out. `set` changes them in place."""

    def __init__(self, facts: Mapping[str, Value]) -> None:
        super().__init__("shed-facts")
        self.set(facts)

    def set(self, facts: Mapping[str, Value]) -> None:
        put(self, facts=[[label, as_sent(value)] for label, value in facts.items() if value is not None])


def put(target: ui.element, **props: Any) -> None:
    """Sends nothing if nothing has changed, or if the element is gone."""
    if not target.is_deleted and any(target.props.get(name) != value for name, value in props.items()):
        target.props.update(props)
