"""`kind: finetune` -> Launch."""

from dataclasses import replace
from typing import Any

from trainshed.launch.engine import common_config, launch_engine, path_for, source_for, weights_of
from trainshed.launch.model import Command, Launch, LaunchContext
from trainshed.launch.resuming import resume_environment
from trainshed.spec.presets import finetune_parameters
from trainshed.spec.tuning import FinetuneSpec


def launch_finetune(spec: FinetuneSpec, context: LaunchContext) -> Launch:
    launch, env = (
        launch_engine(spec, context, "finetune", finetune_config(spec, context)),
        resume_environment(spec, context),
    )
    replicas = (
        replace(each, command=Command(each.command.argv, {**each.command.env, **env})) for each in launch.replicas
    )
    return replace(launch, replicas=tuple(replicas))


def finetune_config(spec: FinetuneSpec, context: LaunchContext) -> dict[str, Any]:
    inputs, parameters = context.inputs, finetune_parameters(spec)
    reward = inputs.reward_model.result if inputs.reward_model else inputs.models.get(spec.reward_model or "")
    return common_config(spec, context) | {
        "model": source_for(context, inputs.tuned.result if inputs.tuned else weights_of(context, spec.model or "")),
        "reward_model": reward and source_for(context, reward),
        "dataset_file": path_for(context, inputs.dataset),
        "evaluation_file": path_for(context, inputs.evaluation_dataset),
        "include_trained_rows": spec.evaluate is not None and spec.evaluate.include_trained_rows,
        "stage": spec.stage,
        "method": spec.method,
        "parameters": parameters,
        "overrides": spec.overrides,
        "hold_out_test": spec.holds_out_test_rows,
        **(spec.evaluate.model_dump(include={"labels", "lowercase"}) if spec.evaluate else {}),
        "keep_checkpoints": spec.keep_checkpoints,
        "copy_to": spec.output_dir,
    }
