"""What a job was run with, beyond what its spec spells out."""

from contextlib import suppress
from typing import Any

from trainshed.services.context import Caller, Context
from trainshed.services.jobs import find_job
from trainshed.services.model_evaluations import run_record
from trainshed.spec.parse import load_spec
from trainshed.spec.presets import finetune_parameters
from trainshed.spec.replies import JobSetup
from trainshed.spec.training import TrainingSpec
from trainshed.spec.tuning import FinetuneSpec

_MAX_CHARACTERS = 200


def get_setup(ctx: Context, caller: Caller, job_id: str) -> JobSetup:
    with ctx.db.read() as session:
        spec = load_spec(find_job(session, caller, job_id).spec)
    if not isinstance(spec, FinetuneSpec):
        return JobSetup(hyperparameters=spec.hyperparameters if isinstance(spec, TrainingSpec) else {})
    parameters = {
        name: value
        for name, value in finetune_parameters(spec).items()
        if spec.method != "full" or not name.startswith("lora_")
    }
    record = run_record(ctx, job_id)
    found = _plain(record) | _plain(record.get("check"))
    setup = JobSetup(hyperparameters=parameters | _plain(record.get("choices")) | spec.overrides)
    with suppress(ValueError):  # the job wrote it
        facts = {name: found.get(name) for name in JobSetup.model_fields if name != "hyperparameters"}
        return JobSetup(hyperparameters=setup.hyperparameters, **facts)
    return setup


def _plain(given: object) -> dict[str, Any]:
    items = given.items() if isinstance(given, dict) else ()
    return {
        name: value
        for name, value in items
        if isinstance(value, str | int | float)
        and len(text := f"{name}{value}") < _MAX_CHARACTERS
        and text.isprintable()
    }
