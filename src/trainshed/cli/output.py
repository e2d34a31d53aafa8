"""Printing. Results go to standard output and remarks to standard error. Users' text is never read as markup."""

import json
import re
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from pydantic import BaseModel

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x1f\x7f-\x9f]")


def say(remark: str) -> None:
    print(remark, file=sys.stderr, flush=True)


def print_json(value: "BaseModel | Mapping[str, Any]") -> None:
    # Through `json` for its ASCII escapes, which survive any terminal's encoding.
    data = value if isinstance(value, Mapping) else json.loads(value.model_dump_json())
    print(json.dumps(data, indent=2, allow_nan=False), flush=True)


def print_table(rows: Iterable[Sequence[object]], file: TextIO | None = None) -> None:
    """Columns are padded and never cut, so that ids and paths can be copied whole."""
    from rich.cells import cell_len

    cells = [["-" if cell is None else plain(str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        print("  ".join(padded).rstrip(), file=file)


def print_fields(fields: Mapping[str, object]) -> None:
    print_table((f"{label}:", value) for label, value in fields.items() if value is not None)


def plain(text: str) -> str:
    """One line, with nothing in it that moves a terminal's cursor."""
    return _ESCAPES.sub(lambda match: " " if match[0].isspace() else "", text)


def local_time(moment: datetime | None) -> str | None:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S") if moment else None


class StatusLine:
    """A last line that is redrawn in place. Where there is no terminal, it is not shown."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.visible = stream.isatty()
        self._text = ""

    def show(self, text: str) -> None:
        from rich.cells import set_cell_size

        if self.visible and text != self._text:
            self._text = text
            fitted = set_cell_size(plain(text), shutil.get_terminal_size().columns - 1).rstrip()
            self._stream.write(f"\r\x1b[K{fitted}")
            self._stream.flush()

    def clear(self) -> None:
        self.show("")


def print_yaml(documents: Iterable[object]) -> None:
    """As YAML 1.1, which Kubernetes reads: there a bare `no` is false."""
    from ruamel.yaml import YAML
    from ruamel.yaml.resolver import VersionedResolver

    class Resolver(VersionedResolver):  # `yaml.version` would put a directive before each document
        processing_version = (1, 1)

    yaml = YAML(typ="safe", pure=True)
    yaml.Resolver, yaml.default_flow_style, yaml.width = Resolver, False, 2**16
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.dump_all(documents, sys.stdout)
