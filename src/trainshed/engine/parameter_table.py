"""LLaMA-Factory's parameters and the kinds of their values.

`parameters.txt` lets the server check overrides without the engine's environment. A test keeps it true, and shows how
to write it again when the pins change.
"""

from collections.abc import Mapping

PINNED_FILE = "parameters.txt"

Kind = str | tuple[str, ...]
"""boolean, whole, number, text or any; or the words that are allowed."""


def read_table(text: str) -> dict[str, Kind]:
    lines = (line.split() for line in text.splitlines())
    return {name: tuple(words) if kind == "choice" else kind for name, kind, *words in lines}


def table_text(table: Mapping[str, Kind]) -> str:
    kinds = {name: kind if isinstance(kind, str) else f"choice {' '.join(kind)}" for name, kind in table.items()}
    return "".join(f"{name} {kind}\n" for name, kind in sorted(kinds.items()))
