"""What a model has worked out so far, kept on disk so that the job's next attempt need not do it again."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any


def key_of(*inputs: object) -> str:
    """`inputs` are all that decides a result, as JSON values."""
    return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()[:32]


class KeptResults:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.found: dict[str, Any] = {}
        with suppress(FileNotFoundError), path.open("rb") as file:
            for line in file:
                with suppress(ValueError, TypeError):  # the line that a kill cut short
                    self.found.update(json.loads(line))

    def add(self, results: Mapping[str, Any]) -> None:
        self.found.update(results)
        with self._path.open("a", encoding="ascii") as file:
            # The line break comes first, to end whatever an earlier attempt left unfinished.
            file.write("\n" + json.dumps(results))
