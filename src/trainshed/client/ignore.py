"""Which files of a folder `.gitignore` leaves out, whether or not git is installed."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pathspec import GitIgnoreSpec
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern


@dataclass(frozen=True)
class IgnoreRules:
    #: Each with the folder that its patterns are relative to; the outermost first.
    layers: tuple[tuple[Path, GitIgnoreSpec], ...] = ()

    @classmethod
    def above(cls, folder: Path) -> Self:
        """The rules that the repository around a folder imposes on it."""
        root = next((path for path in (folder, *folder.parents) if (path / ".git").exists()), None)
        if root is None:
            return cls()
        rules = cls()._with_file(root, root / ".git" / "info" / "exclude")
        for parent in reversed(folder.parents):
            if parent.is_relative_to(root):
                rules = rules.entering(parent)
        # Whoever names an ignored folder as the job's code wants it.
        return cls() if folder != root and rules.ignores(folder, is_folder=True) else rules

    def entering(self, folder: Path) -> Self:
        return self._with_file(folder, folder / ".gitignore")

    def ignores(self, path: Path, *, is_folder: bool) -> bool:
        for base, spec in reversed(self.layers):
            verdict = spec.check_file(path.relative_to(base).as_posix() + ("/" if is_folder else "")).include
            if verdict is not None:
                return verdict
        return False

    def _with_file(self, base: Path, file: Path) -> Self:
        if not file.is_file():
            return self
        patterns: list[GitIgnoreSpecPattern] = []
        for line in file.read_text(encoding="utf-8-sig", errors="surrogateescape").splitlines():
            # Git, too, passes over a pattern that it cannot read.
            with contextlib.suppress(ValueError):
                patterns += GitIgnoreSpec.from_lines([line]).patterns
        return type(self)((*self.layers, (base, GitIgnoreSpec(patterns))))
