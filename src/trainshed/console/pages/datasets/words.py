"""How datasets and their records are shown on several pages."""

from collections.abc import Mapping
from typing import Any

from trainshed.console.kit.basics import element, text
from trainshed.spec.dataset import record_parts

TASKS = {"chat": "Chat", "text_generation": "Text generation", "classification": "Classification"}
SHARES = {"tenant": "This tenant", "all": "All tenants", "platform": "Platform"}

_CELL_CHARS = 300


def cut(content: str) -> str:
    """For a table's cell, where the whole would push the other rows out of sight."""
    shown = "\n".join(content[:_CELL_CHARS].split("\n")[:6])
    return shown + "…" * (shown != content)


def draw_record(record: Mapping[str, Any]) -> None:
    with element("dl", "record"):
        for part, content in record_parts(record):
            element("dt", "", part)
            with element("dd"):
                text(content, "lines")
