"""The user's `--map` as a layout."""

import difflib
import re
import shlex
from collections.abc import Iterable, Mapping
from itertools import islice

from trainshed.datasets.layout import Column, Kind, Layout, Source, Template
from trainshed.datasets.notes import Notes
from trainshed.datasets.rows import column_key, shown
from trainshed.spec.errors import InvalidInput

_PARTS = ("prompt", "response", "system", "chosen", "rejected", "label")
_KINDS: Mapping[frozenset[str], Kind] = {
    frozenset({"prompt"}): "prompts",
    frozenset({"prompt", "response"}): "examples",
    frozenset({"prompt", "response", "label"}): "labelled",
    frozenset({"prompt", "chosen", "rejected"}): "pairs",
    frozenset({"chosen", "rejected"}): "pairs",
}
_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_COLUMNS_TO_LIST = 30


def check_parts(mapping: Mapping[str, str]) -> None:
    """Refuses a mapping that no file could satisfy."""
    for part in mapping:
        if part == "instruction":
            raise _refusal("--map has no part 'instruction'. For a column use prompt; for fixed text, --instruction.")
        if part not in _PARTS:
            raise _refusal(f"--map has no part {shown(part)}.{_nearest(part, _PARTS)} Use {', '.join(_PARTS)}.")
    if mapping and frozenset(mapping) - {"system"} not in _KINDS:
        raise _refusal(
            f"--map names {', '.join(mapping)}, which is not a record. Map prompt and response; prompt, response and "
            "label; prompt, chosen and rejected; or prompt alone. Any of these may add system."
        )


def mentioned_keys(mapping: Mapping[str, str]) -> set[str]:
    """The column keys that the mapping may mean, before the columns are known."""
    return {column_key(name) for value in mapping.values() for name in (value, *_PLACEHOLDER.findall(value))} - {""}


def mapped_layout(mapping: Mapping[str, str], columns: Mapping[str, str], notes: Notes) -> Layout:
    """`columns` gives each column's name by its key."""
    sources = {part: _source(part, value, columns, notes) for part, value in mapping.items()}
    return Layout(
        "mapped",
        _KINDS[frozenset(mapping) - {"system"}],
        system=sources.get("system"),
        prompt=sources.get("prompt"),
        response=sources.get("response"),
        pair=(sources["chosen"], sources["rejected"]) if "chosen" in sources else None,
        label=sources.get("label"),
    )


def list_columns(columns: Mapping[str, str]) -> str:
    listed = ", ".join(shown(name) for name in islice(columns.values(), _COLUMNS_TO_LIST))
    return listed + (" and more" if len(columns) > _COLUMNS_TO_LIST else "")


def map_flag(part: str, column: str) -> str:
    """The flag as it is typed in a shell."""
    return f"--map {part}={shlex.quote(column) if shown(column)[1:-1] == column else 'COLUMN'}"


def _source(part: str, value: str, columns: Mapping[str, str], notes: Notes) -> Source:
    if (key := column_key(value)) in columns:
        return Column(key, value.strip())
    pieces: list[str | Column] = []
    for index, piece in enumerate(_PLACEHOLDER.split(value)):
        if index % 2 == 0:
            pieces.append(piece)
        elif (key := column_key(piece)) in columns:
            pieces.append(Column(key, piece))
        elif re.fullmatch(r"[\w -]+", piece):
            raise _no_such_column(part, piece, columns)
        else:
            # Braces around anything but a name, as in a JSON example, are text.
            pieces.append(f"{{{piece}}}")
    if not any(isinstance(piece, Column) for piece in pieces):
        # The same sentence in every record makes sense only as a system prompt; one word is a mistyped column.
        if part != "system" or len(value.split()) < 2:
            raise _no_such_column(part, value, columns)
        notes.add("Not a column, so used as the system prompt of every record", shown(value))
    return Template(tuple(pieces), f"{part} template")


def _no_such_column(part: str, name: str, columns: Mapping[str, str]) -> InvalidInput:
    return _refusal(
        f"--map {part}: the file has no column {shown(name)}.{_nearest(name, columns.values())} "
        f"Its columns are {list_columns(columns)}."
    )


def _nearest(name: str, candidates: Iterable[str]) -> str:
    matches = difflib.get_close_matches(name, list(candidates), n=1)
    return f" Did you mean {shown(matches[0])}?" if matches else ""


def _refusal(message: str) -> InvalidInput:
    return InvalidInput(message, code="invalid_mapping", field="mapping")
