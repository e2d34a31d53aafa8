"""The check of a fine-tune or an evaluation before it is queued.

Every submission gets the quick part, which the server makes itself. `job check` adds what needs the tokenizer, by
running the job's own first step. Whatever cannot be checked here is named, and the job checks it before weights load.
"""

import tempfile
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from trainshed.engine.errors import JobError
from trainshed.engine.findings import Findings, check_overlap, guess_sizes, plan_run
from trainshed.engine.hardware import expected_hardware
from trainshed.engine.model_shape import check_model_kind, read_shape
from trainshed.engine.records import read_rows
from trainshed.engine.split import TEST_SHARE, split_for, validation_share
from trainshed.jobfolder.layout import JobFolder
from trainshed.launch.finetune import finetune_config
from trainshed.launch.model import Addresses, Inputs, LaunchContext, Mount
from trainshed.scheduler.refusal import preview
from trainshed.services.context import Caller, Context
from trainshed.services.datasets import find_dataset
from trainshed.services.entries import entries
from trainshed.services.evaluation_check import check_evaluation
from trainshed.services.launching import is_confined
from trainshed.services.model_access import ModelUser
from trainshed.services.model_lookup import TOKEN_VARIABLES, find_model_config
from trainshed.services.model_paths import check_model_path, check_output_dir
from trainshed.services.planning import Plan
from trainshed.services.preflight import NotChecked, run_preflight
from trainshed.services.secrets import reveal_secrets
from trainshed.services.tuning_inputs import tuning_inputs
from trainshed.services.tuning_references import engine_refusals
from trainshed.spec.catalog import StorageSpec
from trainshed.spec.evaluation import EvaluationSpec
from trainshed.spec.export import ExportSpec
from trainshed.spec.inference import InferenceSpec
from trainshed.spec.replies import FinetuneCheck
from trainshed.spec.roles import Role
from trainshed.spec.tuning import FinetuneSpec

#: A submission reads whole datasets up to this size, in about a second. Of a larger one it reads the first rows.
_QUICK_BYTES = 2 * 2**20
_FIRST_ROWS = 200


def check_tuning(ctx: Context, caller: Caller, plan: Plan, project_id: int, *, whole: bool) -> FinetuneCheck | None:
    """None for a job that is not a fine-tune."""
    spec = plan.spec
    if not isinstance(spec, FinetuneSpec | EvaluationSpec | InferenceSpec | ExportSpec):
        return None
    inputs, models = _resolve(ctx, caller, spec, project_id)
    revision = spec.overrides.get("model_revision") if isinstance(spec, FinetuneSpec) else None
    with engine_refusals():
        configs = {
            field: _model_config(
                ctx, field, model, str(revision) if revision and field == "model" else None, spec, inputs
            )
            for field, model in models.items()
        }
        if isinstance(spec, FinetuneSpec | EvaluationSpec):
            check_evaluation(spec, inputs)
        if not isinstance(spec, FinetuneSpec):
            return None
        with tempfile.TemporaryDirectory(prefix="trainshed-check-") as scratch:
            placement, nowhere = preview(plan.idle_cluster, plan.request), Addresses("", 0)
            context = LaunchContext("check", 1, JobFolder(Path(scratch), "job"), placement, nowhere, inputs, ctx.host)
            config = finetune_config(spec, context)
            node = next(node for node in plan.idle_cluster.nodes if node.name == placement[0].node)
            config["resources"]["node_memory_bytes"] = node.gpu_memory_bytes if placement[0].gpus else node.memory_bytes
            findings = _quick_findings(ctx, caller, spec, config, configs.get("model") or configs.get("continue_from"))
            left = "a submission does not wait for it"
            if whole:
                try:
                    findings, left = run_preflight(ctx, spec, context, config), ""
                except NotChecked as error:
                    left = str(error)
    return FinetuneCheck(**asdict(findings), lines=findings.lines(), left_to_job=_left_to_job(findings, left))


def _resolve(
    ctx: Context, caller: Caller, spec: FinetuneSpec | EvaluationSpec | InferenceSpec | ExportSpec, project_id: int
) -> tuple[Inputs, dict[str, str]]:
    """What the job would start with, and the base models that it would load, by the field that brings each."""
    with ctx.db.read() as session:
        inputs = tuning_inputs(ctx, session, ModelUser.of(caller), spec)
        models = {field: inputs.models[reference].base for field, reference in spec.model_references.items()}
        if isinstance(spec, ExportSpec):
            models = {"base": models["base"]} if spec.base else models
        elif not isinstance(spec, FinetuneSpec):
            if inputs.tuned:
                models["finetune_job"] = (inputs.tuned.result if spec.baseline else inputs.tuned.start).base
        else:
            if inputs.tuned:
                models["continue_from"] = inputs.tuned.result.base
            if inputs.reward_model and inputs.reward_model.result.base not in models.values():
                models["reward_model"] = inputs.reward_model.result.base
            if spec.output_dir is not None:
                check_output_dir(session, caller, spec, spec.output_dir)
        named = {field: model for field, model in models.items() if isinstance(model, str)}
        for field, model in named.items():
            check_model_path(session, caller, spec, field, model)
        tokens = {variable: name for variable, name in spec.secrets.items() if variable in TOKEN_VARIABLES}
        values = reveal_secrets(ctx, session, owner_id=caller.user_id, project_id=project_id, names=tokens.values())
        roots = {name: storage.path for name, storage in entries(session, StorageSpec, caller.tenant).items()}
        inputs = replace(
            inputs,
            mounts=tuple(
                Mount(Path(root), mount.path, True) for mount in spec.mounts if (root := roots[mount.storage])
            ),
            secrets={variable: values[name] for variable, name in tokens.items()},
            user_home=None if caller.role is Role.ADMIN else ctx.home.user_home(caller.user_id),
        )
    return replace(inputs, confined=is_confined(ctx, caller.role, spec)), named


def _model_config(
    ctx: Context,
    field: str,
    model: str,
    revision: str | None,
    spec: FinetuneSpec | EvaluationSpec | InferenceSpec | ExportSpec,
    inputs: Inputs,
) -> dict[str, Any] | None:
    try:
        if (config := find_model_config(model, revision, spec, inputs, ctx.host.env)) is not None:
            check_model_kind(model, config)
    except JobError as error:
        raise JobError(f"{field}: {error}", field) from None
    return config


def _quick_findings(
    ctx: Context, caller: Caller, spec: FinetuneSpec, config: Mapping[str, Any], model_config: dict[str, Any] | None
) -> Findings:
    dataset, evaluated = Path(config["dataset_file"]), config["evaluation_file"] and Path(config["evaluation_file"])
    if dataset.stat().st_size <= _QUICK_BYTES:
        split = split_for(read_rows(dataset), config)
        rows, findings = (
            split.train,
            Findings(spec.model or "", len(split.train), len(split.validation), len(split.test)),
        )
        if evaluated and evaluated.stat().st_size <= _QUICK_BYTES:
            check_overlap(findings, rows, read_rows(evaluated), included=config["include_trained_rows"])
    else:
        with ctx.db.read() as session:
            total = find_dataset(session, caller.tenant_id, spec.dataset).records
        held = [int(total * share) for share in (validation_share(config), TEST_SHARE * config["hold_out_test"])]
        rows, findings = (
            read_rows(dataset, _FIRST_ROWS),
            Findings(spec.model or "", total - sum(held), held[0], held[1]),
        )
    shape = read_shape(model_config) if model_config else None
    plan_run(findings, config, expected_hardware(config["resources"]), shape, guess_sizes(rows, config))
    return findings


def _left_to_job(findings: Findings, reason: str) -> str | None:
    if not reason:
        return None
    unchecked = "The template and the lengths" if findings.parameters else "The model, its template, lengths and memory"
    return f"{unchecked} are checked as the job's first step, before weights load: {reason}."
