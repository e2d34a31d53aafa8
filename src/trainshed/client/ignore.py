"""Which files of a folder `.gitignore` leaves out, whether or not git is installed."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class _Rule:
    #: The folder that the pattern is relative to, ending in a slash.
    base: str
    pattern: re.Pattern[str]
    folders_only: bool
    ignores: bool


@dataclass(frozen=True)
class IgnoreRules:
    """As in git, a rule speaks of a path itself, the last one that matches wins, and no ignored folder is entered."""

    rules: tuple[_Rule, ...] = ()

    @classmethod
    def above(cls, folder: Path) -> Self:
        """The rules that the repository around a folder imposes on it."""
        root = next((path for path in (folder, *folder.parents) if (path / ".git").exists()), None)
        if root is None:
            return cls()
        rules = cls()._with_file(root, root / ".git" / "info" / "exclude")
        for step in (*reversed(folder.parents), folder):
            if step != root and step.is_relative_to(root):
                rules = rules.entering(step.parent)
                if rules.ignores(step, is_folder=True):
                    return cls()  # whoever names an ignored folder as the job's code wants it
        return rules

    def entering(self, folder: Path) -> Self:
        return self._with_file(folder, folder / ".gitignore")

    def ignores(self, path: Path, *, is_folder: bool) -> bool:
        text = path.as_posix()
        for rule in reversed(self.rules):
            if (is_folder or not rule.folders_only) and rule.pattern.match(text.removeprefix(rule.base)):
                return rule.ignores
        return False

    def _with_file(self, folder: Path, file: Path) -> Self:
        if not file.is_file():
            return self
        lines = file.read_text(encoding="utf-8-sig", errors="surrogateescape").split("\n")
        base = folder.as_posix().rstrip("/") + "/"
        return type(self)((*self.rules, *filter(None, (_read_rule(base, line) for line in lines))))


def _read_rule(base: str, line: str) -> _Rule | None:
    from wcmatch import glob  # late, since every command that names a job loads this module

    line = re.sub(r"(?<!\\) +$", "", line)
    pattern = line.removeprefix("!").removesuffix("/")
    if not pattern.strip("/") or line.startswith("#"):
        return None
    # A slash ties a pattern to its file's folder; without one it matches at any depth.
    pattern = pattern.removeprefix("/") if "/" in pattern else f"**/{pattern}"
    if pattern.endswith("/**"):
        pattern += "/*"
    (expression,), _ = glob.translate(pattern, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.CASE | glob.FORCEUNIX)
    return _Rule(base, re.compile(expression), folders_only=line.endswith("/"), ignores=not line.startswith("!"))
