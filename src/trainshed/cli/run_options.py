"""The repeatable options of `trainshed run` -> changes to a job."""

import os
import re
from pathlib import Path
from typing import Any

from trainshed.spec.errors import InvalidInput


def read_secret(option: str) -> tuple[str, str]:
    """A secret called hf-token is given as HF_TOKEN, unless the option names another variable."""
    variable, equals, name = option.partition("=")
    if not equals:
        variable, name = option if option.isidentifier() else re.sub(r"\W", "_", option).upper(), option
    return f"secrets.{variable}", name


def read_variables(assignments: list[str]) -> dict[str, Any]:
    changes = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not name.isidentifier():
            raise InvalidInput(f"--env {name!r} is not a variable name. Write NAME or NAME=VALUE.", field="env")
        if not equals and name not in os.environ:
            raise InvalidInput(f"--env {name}: it is not set here. Export it, or write {name}=VALUE.", field="env")
        changes[f"env.{name}"] = value if equals else os.environ[name]
    return changes


def read_channels(option: str, assignments: list[str] | None) -> dict[str, Any]:
    """An input that is not a storage path is a dataset."""
    changes: dict[str, Any] = {}
    for assignment in assignments or ():
        name, _, place = assignment.partition("=")
        if not name or not place or "." in name:
            message = f"--{option} {assignment!r} is not NAME=PATH, such as data_url=s3://bucket/data."
            raise InvalidInput(message, field=f"{option}s")
        if f"{option}s.{name}" in changes:
            raise InvalidInput(f"--{option} {name} is given twice. Rename one of them.", field=f"{option}s")
        changes[f"{option}s.{name}"] = {"dataset" if option == "input" and "/" not in place else "path": place}
    return changes


def read_requirement_options(options: list[str] | None) -> list[str] | None:
    if not options:
        return None
    from trainshed.client.requirements import read_requirements

    def is_file(option: str) -> bool:
        return "://" not in option and (option.endswith((".txt", ".in")) or os.path.isfile(option))

    return [line for each in options for line in (read_requirements(Path(each)) if is_file(each) else [each])]
