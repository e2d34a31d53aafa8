"""Settings that are edited as a table: variables, hyperparameters, mounts, inputs and outputs."""

from collections.abc import Callable
from typing import Any

from trainshed.console.job_fields.fields import Field, shown
from trainshed.console.job_fields.job_text import value_as_text, value_of_text
from trainshed.console.job_fields.settings import Settings, as_mapping, put
from trainshed.spec.errors import InvalidInput

#: A row carries along the keys for which its table has no column.
Row = dict[str, Any]


def texts(path: str) -> Field:
    return _by_name(path, lambda value: {"value": shown(value)}, lambda row: row.get("value", ""))


def _by_name(path: str, as_row: Callable[[Any], Row], of_row: Callable[[Row], Any]) -> Field:
    def write(job: Settings, rows: list[Row]) -> Settings:
        found: Settings = {}
        for place, row in enumerate(rows, 1):
            if not any(row.values()):
                continue
            if not (name := row.get("name", "").strip()):
                raise InvalidInput(f"{path}: row {place} has no name. Give it one, or remove it", field=path)
            if name in found:
                raise InvalidInput(f"{path}: {name[:60]!r} is there twice. Remove one", field=path)
            found[name] = of_row({key: cell for key, cell in row.items() if key != "name"})
        return put(job, path, found or None)

    return Field(path, lambda job: [as_row(v) | {"name": name} for name, v in as_mapping(job.get(path)).items()], write)


def _filled(row: Row) -> Row:
    cells = {key: cell.strip() if isinstance(cell, str) else cell for key, cell in row.items()}
    return {key: cell for key, cell in cells.items() if cell not in ("", False, None)}


def _channel_as_row(channel: Any) -> Row:
    row = {"path": channel} if isinstance(channel, str) else as_mapping(channel)
    return row | {"path": row.pop("dataset")} if row.get("dataset") and not row.get("path") else row


def _input_of_row(row: Row) -> Row:
    """One cell takes a storage path or a dataset, which has no slash."""
    cells = _filled(row)
    is_dataset = "path" in cells and "/" not in shown(cells["path"])
    return {"dataset" if key == "path" and is_dataset else key: cell for key, cell in cells.items()}


HYPERPARAMETERS = _by_name(
    "hyperparameters", lambda value: {"value": value_as_text(value)}, lambda row: value_of_text(row.get("value", ""))
)
INPUTS = _by_name("inputs", _channel_as_row, _input_of_row)
OUTPUTS = _by_name("outputs", _channel_as_row, _filled)
MOUNTS = Field(
    "mounts",
    lambda job: [*map(as_mapping, job["mounts"])] if isinstance(job.get("mounts"), list) else [],
    lambda job, rows: put(job, "mounts", [*filter(None, map(_filled, rows))] or None),
)
