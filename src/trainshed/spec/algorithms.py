"""Algorithms: saved, versioned job templates."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from trainshed.spec.changes import spelled_out
from trainshed.spec.errors import InvalidInput
from trainshed.spec.fields import AlgorithmReference, EntryName, Input, Text, any_case
from trainshed.spec.parse import JobSpec, Locate, parse_spec
from trainshed.spec.replies import Reply

ResourceType = Annotated[Literal["cpu", "gpu"], BeforeValidator(any_case)]

_NOT_IN_TEMPLATES = {
    "algorithm": "an algorithm cannot be made from another. Give all its settings",
    "in_place": "an algorithm keeps a snapshot of its code. Name the folder as `code`",
    "predictions": "these belong to one job. Give them when you create it",
    "submitter_env": "this belongs to whoever submits a job. Remove it",
}
#: A job that gives one of a group replaces whichever of them the algorithm gave.
_ALTERNATIVES = (
    ("resources", "flavor"),
    ("replicas", "roles"),
    ("command", "boot_file"),
    ("code", "in_place"),
    ("image", "environment", "requirements"),
    ("model", "finetune_job", "continue_from"),
)
_INNER_ALTERNATIVES = {"roles": (("resources", "flavor"),), "inputs": (("path", "dataset"),)}


class AlgorithmChoice(Input):
    algorithm: AlgorithmReference


class AlgorithmCreation(Input):
    name: EntryName
    template: dict[str, Any]
    """A job's spec. A fine-tune or an evaluation may leave its model and its dataset to each job."""
    description: Annotated[Text, Field(max_length=1000)] = ""
    resource_types: list[ResourceType] = Field(default_factory=list)
    """Whether its jobs may run without a GPU (`cpu`) and with one (`gpu`). Empty allows both."""
    flavors: list[EntryName] = Field(default_factory=list, max_length=100)
    """If there are any, every replica of its jobs must have one of these."""


class Algorithm(Reply):
    """One immutable version."""

    name: str
    version: int
    template: dict[str, Any]
    description: str
    resource_types: list[str]
    flavors: list[str]
    owner: str
    created_at: datetime

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"


def parse_template(template: object, locate: Locate = lambda _: "") -> JobSpec:
    """The spec of a job that adds only what an algorithm may leave open."""
    if not isinstance(template, Mapping):
        return parse_spec(template, locate)
    for key, problem in _NOT_IN_TEMPLATES.items():
        if template.get(key):
            raise InvalidInput(f"{key}: {problem}{locate(key)}", field=key)
    subjects: dict[str, dict[str, str]] = {
        "finetune": {"model": "any/model", "dataset": "any"},
        "inference": {} if template.get("finetune_job") else {"model": "any/model"},
        "evaluation": {"dataset": "any"} | ({} if template.get("finetune_job") else {"model": "any/model"}),
    }
    return parse_spec({**subjects.get(str(any_case(template.get("kind"))), {}), **template}, locate)


def fill_template(template: Mapping[str, Any], job: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings are merged key by key. Any other value of the job's replaces the algorithm's, and a null removes it."""
    kind = any_case(template["kind"])
    if any_case(job.get("kind") or kind) != kind:
        raise InvalidInput(f"kind: the algorithm makes jobs of the kind {kind}. Remove this setting.", field="kind")
    return _merge(spelled_out(template), spelled_out(job), ()) | {"kind": kind}


def _merge(base: Mapping[str, Any], changes: Mapping[str, Any], path: tuple[str, ...]) -> dict[str, Any]:
    groups = _INNER_ALTERNATIVES.get(path[0], ()) if len(path) == 2 else () if path else _ALTERNATIVES
    given = {key for key, value in changes.items() if value is not None}
    replaced = {key for group in groups if given.intersection(group) for key in group} - given
    merged = {key: value for key, value in base.items() if key not in replaced}
    for key, value in changes.items():
        if value is None and key in merged:
            del merged[key]
        elif isinstance(value, Mapping) and isinstance(merged.get(key), Mapping):
            merged[key] = _merge(merged[key], value, (*path, key))
        elif not (value is True and isinstance(merged.get(key), Mapping)):  # `evaluate: true` keeps its settings
            merged[key] = value
    return merged
