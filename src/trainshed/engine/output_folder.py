"""Where everything lies that a fine-tune writes in its output folder."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

#: Written in place of all else, where only the check is run.
CHECK_FILE = "check.json"
#: Begins `run.json` and `report.json`, which later releases read. It stands for the files beside them too.
FORMAT = {"format": 1}


class FinetuneFolder:
    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        self.data = self.root / "data"
        self.checkpoints = self.root / "checkpoints"
        #: Its configuration, its copy of the rows, and what it printed.
        self.llamafactory = self.root / "llamafactory"
        #: An earlier job's adapter merged into its base, where full tuning continues from one.
        self.merged_base = self.root / "base"
        #: What the first attempt chose and later ones keep to; in the end also which step became the result.
        self.record = self.root / "run.json"

    def result(self, method: str) -> Path:
        return self.root / ("model" if method == "full" else "adapter")

    def start_afresh(self, method: str, *, keeps_checkpoints: bool) -> None:
        """Remove what an earlier attempt wrote, but for its record."""
        checkpoints = self.checkpoints.glob(".removed-*") if keeps_checkpoints else [self.checkpoints]
        for part in (self.result(method), *checkpoints, self.data, self.llamafactory, self.merged_base):
            if part.exists():
                shutil.rmtree(part)
        self.data.mkdir(parents=True)
        self.llamafactory.mkdir()

    def add_to_record(self, entries: Mapping[str, Any]) -> None:
        write_json(self.record, FORMAT | read_record(self.record) | dict(entries))


def step_of(checkpoint: Path) -> int:
    return int(checkpoint.name.rpartition("-")[2])


def read_record(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


def write_json(path: Path, value: object) -> None:
    """The file appears whole or not at all."""
    draft = path.with_name(f".{path.name}.part")
    draft.write_text(json.dumps(value, indent=2, allow_nan=False) + "\n", encoding="utf-8")
    draft.replace(path)
