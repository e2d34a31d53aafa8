"""Writes a Trainer's checkpoints so that a kill at any instant leaves the newest whole one, and no torn one unmarked.

An *extra* checkpoint is one that the training did not ask for: it is made for a signal or by the clock, and lasts only
until the next.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from .trainer_hook import INTERVAL_VARIABLE
from .trainer_signal import any_process
from .whole_checkpoints import INCOMPLETE_MARK, LIFTED_MARK

#: Holds what the checkpoint that is being written replaces. It can be resumed from there.
REPLACED = "being-replaced"
_DEFAULT_INTERVAL_SECONDS = 600
#: So that saving by the clock takes at most a twentieth of the time.
_INTERVAL_PER_SAVING_SECOND = 20


def checkpoints_in(folder: Path) -> dict[int, Path]:
    named = ((re.fullmatch(r"checkpoint-([0-9]+)", path.name), path) for path in folder.glob("checkpoint-*"))
    return {int(found[1]): path for found, path in named if found and path.is_dir() and not path.is_symlink()}


def read_record(checkpoint: Path, rank: int = 0) -> dict[str, Any]:
    """What a Trainer's own files leave out. Empty for a checkpoint that was written without us."""
    for each in (rank, 0):
        with suppress(OSError, ValueError):
            return dict(json.loads(_record_file(checkpoint, each).read_bytes()))
    return {}


class Saves:
    """Every process calls `begin` and `seal`."""

    def __init__(self, folder: Path, args: Any, training: int = 1) -> None:
        """`training` tells apart those that one job runs in one folder."""
        self.folder, self._args, self._training = folder, args, training
        self._began = time.monotonic()
        self.wind_clock()

    def path(self, step: int) -> Path:
        return self.folder / f"checkpoint-{step}"

    def wind_clock(self) -> None:
        now = time.monotonic()
        usual_seconds = max(_DEFAULT_INTERVAL_SECONDS, (now - self._began) * _INTERVAL_PER_SAVING_SECOND)
        self._due_at = now + float(os.environ.get(INTERVAL_VARIABLE) or usual_seconds)

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due_at

    def begin(self, step: int) -> None:
        self._began = time.monotonic()
        if self._args.should_save:
            for number, path in checkpoints_in(self.folder).items():
                if _is_marked(path):
                    shutil.rmtree(path)
                # Out of the Trainer's sight, which would count an extra one in its rotation, or call it the best.
                elif number == step or self._is_extra(path):
                    shutil.rmtree(self.folder / REPLACED / path.name, ignore_errors=True)
                    (self.folder / REPLACED).mkdir(exist_ok=True)
                    path.rename(self.folder / REPLACED / path.name)
            self.path(step).mkdir(parents=True, exist_ok=True)
            (self.path(step) / INCOMPLETE_MARK).write_text("This checkpoint is being written, or was cut short.\n")
        any_process(self._args)

    def seal(self, step: int, record: Mapping[str, Any], *, in_haste: bool) -> None:
        path = self.path(step)
        path.mkdir(parents=True, exist_ok=True)
        whose = {"job": os.environ.get("TRAINSHED_JOB_ID"), "training": self._training}
        _record_file(path, self._args.process_index).write_text(json.dumps({**record, **whose}))
        any_process(self._args)
        if self._args.should_save:
            # The one before it is removed next, so this one must outlast a loss of power.
            for file in () if in_haste else filter(Path.is_file, path.rglob("*")):
                with suppress(OSError), open(file, "rb") as opened:
                    os.fsync(opened.fileno())
            (path / INCOMPLETE_MARK).unlink(missing_ok=True)

    def drop_replaced(self) -> None:
        if self._args.should_save:
            shutil.rmtree(self.folder / REPLACED, ignore_errors=True)
        self.wind_clock()

    def _is_extra(self, path: Path) -> bool:
        record = read_record(path)
        return bool(record.get("extra")) and record.get("training") == self._training


def _record_file(checkpoint: Path, rank: int) -> Path:
    return checkpoint / f"trainer_resume_{rank}.json"


def _is_marked(checkpoint: Path) -> bool:
    mark = checkpoint / INCOMPLETE_MARK
    return mark.is_file() and mark.read_bytes() != LIFTED_MARK
