"""Hands on to the next attempt how the counts that a replica prints run from epoch to epoch."""

import json
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from trainshed.agent.metrics.steps import Landmark

_PAUSE_SECONDS = 10


class CountsFile:
    def __init__(self, path: str | None) -> None:
        self._path = path
        self._written: Mapping[str, Landmark] = {}
        self._next_at = 0.0

    def read(self) -> dict[str, Landmark]:
        with suppress(OSError, ValueError, TypeError):
            if self._path is not None:
                return {name: Landmark(*fields) for name, fields in json.loads(Path(self._path).read_bytes()).items()}
        return {}

    def keep(self, landmarks: Mapping[str, Landmark], *, is_last: bool = False) -> None:
        """Now and then as well as at the end, since the machine may go down."""
        if self._path is not None and landmarks != self._written and (is_last or time.monotonic() >= self._next_at):
            self._written, self._next_at = landmarks, time.monotonic() + _PAUSE_SECONDS
            with suppress(OSError):
                Path(f"{self._path}.draft").write_text(json.dumps(landmarks))
                os.replace(f"{self._path}.draft", self._path)
