"""A job as its author gave it, before it is sent: from a file, a mapping or a typed spec."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from trainshed.client.reach import require_reachable
from trainshed.spec.changes import apply_changes
from trainshed.spec.errors import InvalidInput
from trainshed.spec.fields import is_digest
from trainshed.spec.located import JobFile
from trainshed.spec.parse import MAX_SPEC_BYTES, JobSpec, parse_spec

_PATH_FIELDS = ("code", "in_place", "output_dir", "predictions", "baseline_predictions")
_MODEL_FIELDS = ("model", "base", "baseline")


@dataclass(frozen=True)
class Draft:
    data: Any
    #: The project's folder. Relative paths start here, and a training job that names no `code` runs in it:
    #: in place where that is allowed, and otherwise in a snapshot.
    folder: Path | None = None
    file: JobFile | None = None
    changed: frozenset[str] = field(default_factory=frozenset)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        from trainshed.spec.jobfile import read_job_file

        path = Path(path)
        require_reachable(path, "file")
        try:
            with open(path, "rb") as source:
                file = read_job_file(source.read(MAX_SPEC_BYTES + 1), str(path))
        except OSError as error:
            raise InvalidInput(f"Cannot read the job file {path}: {error.strerror}.", field="file") from None
        # A pipe, such as /dev/stdin, lies in no project.
        in_folder = path.is_file() and not path.absolute().is_relative_to("/dev")
        return cls(file.data, path.absolute().parent if in_folder else Path.cwd(), file)

    @classmethod
    def of(cls, job: "JobLike") -> "Draft":
        if isinstance(job, Draft):
            return job
        return cls(as_sent(job) if isinstance(job, JobSpec) else job)

    @property
    def names_algorithm(self) -> bool:
        return isinstance(self.data, Mapping) and self.data.get("algorithm") is not None

    def with_changes(self, changes: Mapping[str, Any]) -> Self:
        """By dotted path: {"parameters.epochs": 2}."""
        if not isinstance(self.data, Mapping):
            return self
        data = apply_changes(self.data, changes, is_whole=not {**self.data, **changes}.get("algorithm"))
        return replace(self, data=data, changed=self.changed | set(changes))

    def parse(self) -> JobSpec:
        """The checked spec, with its paths made absolute."""
        return parse_spec(self.with_absolute_paths() if isinstance(self.data, Mapping) else self.data, self.locate)

    def locate(self, path: str) -> str:
        if self.file is None or any(f"{path}.".startswith(f"{changed}.") for changed in self.changed):
            return ""
        return self.file.locate(path)

    def with_absolute_paths(self) -> dict[str, Any]:
        data, base = dict(self.data), self.folder or Path.cwd()
        for name in (*_PATH_FIELDS, *_MODEL_FIELDS):
            value = data.get(name)
            if not isinstance(value, str | os.PathLike) or not (text := os.fspath(value)) or is_digest(text):
                continue
            if name == "code" and "://" in text:
                continue
            path = os.path.join(base, os.path.expanduser(text))
            # A folder of data or code may well be called like a model of the hub.
            is_folder = os.path.isdir(path) if "/" in text else os.path.isfile(os.path.join(path, "config.json"))
            if name in _PATH_FIELDS or text.startswith((".", "~", "/")) or is_folder:
                data[name] = os.path.normpath(path)
        return _with_judges_folder(data, base)


JobLike = Draft | JobSpec | Mapping[str, Any]


def _with_judges_folder(settings: dict[str, Any], base: Path) -> dict[str, Any]:
    if isinstance(evaluate := settings.get("evaluate"), Mapping):
        return settings | {"evaluate": _with_judges_folder(dict(evaluate), base)}
    judge = {"model": given} if isinstance(given := settings.get("judge"), str) else given
    if isinstance(judge, Mapping) and isinstance(model := judge.get("model"), str) and model.startswith((".", "~")):
        return settings | {"judge": {**judge, "model": os.path.normpath(base / os.path.expanduser(model))}}
    return settings


def as_sent(spec: JobSpec) -> dict[str, Any]:
    """Without the defaults, which are the server's to fill in."""
    return {"kind": spec.kind} | spec.model_dump(mode="json", exclude_unset=True)
