"""What holds where a fine-tune or an evaluation names a model of the hub."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from trainshed.db.jobs import JobRow
from trainshed.db.models import ModelRow
from trainshed.services.context import Caller
from trainshed.services.datasets import find_dataset
from trainshed.services.model_access import ModelUser, find_model
from trainshed.services.model_references import pin_model
from trainshed.spec.errors import InvalidInput, NotFound
from trainshed.spec.model import ModelType, suited_tasks
from trainshed.spec.model_reference import is_hub_reference
from trainshed.spec.tuning import FinetuneSpec


def pin_start(session: Session, caller: Caller, spec: FinetuneSpec, model: str, dataset: str) -> dict[str, Any]:
    """The changes to a fine-tune that starts from `model`. `dataset` is pinned."""
    changes = {"model": pin_model(session, caller, model, "model", reward=spec.stage == "rm")}
    if (row := _in_hub(session, caller, model)) is None:
        return changes
    task = find_dataset(session, caller.tenant_id, dataset).task
    if task not in suited_tasks(row.named.task) and not spec.any_task:
        raise InvalidInput(
            f"dataset: {dataset} is for {task}, and the model {changes['model']} is for {row.named.task}. Choose one "
            f"of `trainshed dataset list --task {row.named.task}`, or set `any_task: true` to train all the same.",
            code="unsuitable_dataset",
            field="dataset",
        )
    if not row.is_adapter or spec.method == "full":
        return changes
    settings = row.origin.get("settings", {})
    shape = {name: settings[name] for name in ("lora_rank", "lora_alpha") if isinstance(settings.get(name), int)}
    return changes | keep_adapter_shape(spec, changes["model"], shape)


def keep_adapter_shape(spec: FinetuneSpec, origin: str, shape: Mapping[str, int]) -> dict[str, Any]:
    for name, value in shape.items():
        if spec.overrides.get(name, getattr(spec.parameters, name)) not in (None, value):
            message = f"{name}: this job trains the adapter of {origin} on, in which it is {value}. Leave it out."
            raise InvalidInput(message, field=f"parameters.{name}")
    return {"parameters": spec.parameters.model_copy(update=shape)}


def pin_reward_model(session: Session, caller: Caller, reference: str) -> str | None:
    """None where it names a job. A job's id comes first, then the hub's names, then the names of jobs."""
    jobs = select(JobRow.id).where(JobRow.tenant_id == caller.tenant_id)
    if not is_hub_reference(reference) or session.scalar(jobs.where(JobRow.id == reference)):
        return None
    row = _in_hub(session, caller, reference)
    if row is None or row.type != ModelType.REWARD:
        if session.scalar(jobs.where(JobRow.name == reference).limit(1)) or (row is None and "@" not in reference):
            return None
        if row is not None:
            message = f"reward_model: {reference} is of the type {row.type}. See `trainshed model list --type reward`."
            raise InvalidInput(message, field="reward_model")
    return pin_model(session, caller, reference, "reward_model", reward=True)


def trained_dataset(session: Session, caller: Caller, model: str) -> str | None:
    """The pinned dataset that one of the tenant's models was last trained on."""
    row = _in_hub(session, caller, model)
    return row.origin.get("dataset") if row and row.tenant_id == caller.tenant_id else None


def tuned_from(session: Session, caller: Caller, model: str) -> str | None:
    """What one of the tenant's whole models was first built on, if any job of the caller's can load that."""
    row = _in_hub(session, caller, model)
    if row is None or row.is_adapter or row.folder is None or row.tenant_id != caller.tenant_id:
        return None
    root = (row.origin.get("lineage") or [{"kind": None}])[-1]
    usable = root["kind"] == "repository" or (root["kind"] == "model" and _in_hub(session, caller, root["reference"]))
    return str(root["reference"]) if usable else None


def _in_hub(session: Session, caller: Caller, reference: str) -> ModelRow | None:
    with suppress(NotFound):
        return find_model(session, ModelUser.of(caller), reference) if is_hub_reference(reference) else None
    return None
