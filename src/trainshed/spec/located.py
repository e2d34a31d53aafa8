"""A file's data, with the line of every field. It is apart from its reader, whose YAML parser is slow to load."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class JobFile:
    name: str
    data: Any = None
    lines: dict[str, int] = field(default_factory=dict)

    def locate(self, path: str) -> str:
        """Where a field stands, or the nearest mapping around it."""
        while path and path not in self.lines:
            path = path.rpartition(".")[0]
        return f" ({self.name}, line {self.lines[path]})" if path else f" ({self.name})"
