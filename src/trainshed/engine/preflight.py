"""A fine-tune's whole check, which loads no weights. It is every fine-tune's first step.

`python -m trainshed_engine.preflight CONFIG.json` runs it alone, for `job check`, and writes `check.json` into the
configuration's output folder: the findings, or the refusal.
"""

import signal
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import entry
from .choices import Choices
from .detection import detect_hardware
from .errors import JobError, Unreachable
from .findings import Findings, check_overlap, plan_run
from .hardware import expected_hardware
from .installed_parameters import installed_table
from .model_shape import check_model_kind, read_shape
from .model_source import Source, read_model_config
from .output import sentence
from .output_folder import CHECK_FILE, write_json
from .overrides import checked_overrides
from .records import read_rows, require_form, sample
from .repairs import prepare_stage
from .split import Split, split_for
from .training_arguments import Weights, learning_arguments, training_arguments

if TYPE_CHECKING:
    from .chat_format import ChatFormat

_TESTED_RELEASE = "0.9.5"
_ROWS_MEASURED_BEFORE_QUEUEING = 5000
#: LLaMA-Factory refuses these without a GPU or several processes, which the check before queueing does not have.
_NEED_JOBS_DEVICES = ("tf32", "pure_bf16", "fp8", "deepspeed", "fsdp", "fsdp_config", "ddp_backend")


@dataclass(frozen=True)
class Checked:
    #: With the overrides as they reach the trainer.
    config: dict[str, Any]
    split: Split
    model: Source
    reward_model: Source | None
    chat: "ChatFormat"
    choices: Choices
    findings: Findings


def check(config: Mapping[str, Any], earlier: Mapping[str, Any], *, in_job: bool) -> Checked:
    """`earlier` is the record of an earlier attempt, whose revision and choices hold."""
    rows = read_rows(Path(config["dataset_file"]))
    require_form(rows, config["stage"])
    split = split_for(rows, config)
    findings = Findings(config["model"]["base"], len(split.train), len(split.validation), len(split.test))
    if config["evaluation_file"]:
        evaluated = read_rows(Path(config["evaluation_file"]))
        check_overlap(findings, split.train, evaluated, included=config["include_trained_rows"])

    # What fails quickly comes before the imports, which take seconds.
    model = Source.read(config["model"], trust_remote_code=config["trust_remote_code"])
    revision = earlier.get("revision") or model.revision or config["overrides"].get("model_revision")
    folder, model = replace(model, revision=revision).fetch(weights=False)
    findings.revision, model_config = model.revision, read_model_config(folder)
    check_model_kind(model.base, model_config)
    _check_own_code(model, model_config)

    import_libraries(config)
    from .chat_format import read_format_settings
    from .token_checks import check_fields, check_format, check_lengths, load_chat_format

    if (release := metadata.version("llamafactory")) != _TESTED_RELEASE:
        findings.warnings.append(f"this is LLaMA-Factory {release}, and Trainshed is tested with {_TESTED_RELEASE}.")
        config = {**config, "parameters": {"padding_free": False} | config["parameters"]}
    inherited = read_format_settings(model.adapter or folder)
    config = {**config, "overrides": inherited | checked_overrides(config, installed_table())}
    arguments, shape = learning_arguments(config), read_shape(model_config)
    chat = load_chat_format(model, folder, arguments)
    measured = split.train + split.validation
    if not in_job:
        measured = sample(measured, _ROWS_MEASURED_BEFORE_QUEUEING, config["seed"])
    sizes = check_lengths(findings, measured, chat, arguments, shape.context_tokens if shape else None)
    check_format(findings, split.train, chat, arguments)
    check_fields(findings, split.train)

    hardware = (detect_hardware if in_job else expected_hardware)(config["resources"])
    fixed = Choices(**earlier["choices"]) if earlier.get("choices", {}).get("device") == hardware.device else None
    choices = plan_run(findings, config, hardware, shape, sizes, fixed)
    reward_model, reward_weights = _check_reward_model(config, chat)
    start, validates = Weights(folder, None if config["method"] == "full" else model.adapter), bool(split.validation)
    arguments = training_arguments(config, start, reward_weights, choices, findings.steps, validates=validates)
    if not in_job:
        arguments = {name: value for name, value in arguments.items() if name not in _NEED_JOBS_DEVICES}
    _try_arguments(arguments if in_job else arguments | {"use_cpu": True})
    return Checked(dict(config), split, model, reward_model, chat, choices, findings)


def import_libraries(config: Mapping[str, Any]) -> None:
    with entry.loading_libraries():
        prepare_stage(config["stage"], scores_text=bool(config["overrides"].get("predict_with_generate")))
        import llamafactory.train.tuner  # noqa: F401


def _check_own_code(model: Source, model_config: Mapping[str, Any]) -> None:
    if "auto_map" not in model_config or model.trust_remote_code:
        return
    from transformers import CONFIG_MAPPING

    if model_config.get("model_type") not in CONFIG_MAPPING:
        raise JobError(
            f"'{model.base}' loads only by running code from its repository. Read that code, and if you trust it, "
            "set `trust_remote_code: true`.",
            "trust_remote_code",
        )


def _check_reward_model(config: Mapping[str, Any], chat: "ChatFormat") -> tuple[Source | None, Weights | None]:
    if not config["reward_model"]:
        return None, None
    from .token_checks import load_chat_format

    source = Source.read(config["reward_model"], trust_remote_code=config["trust_remote_code"])
    folder, source = source.fetch(weights=False)
    if source.base != config["model"]["base"]:
        theirs = load_chat_format(source, folder, learning_arguments(config)).tokenizer
        if theirs.get_vocab() != chat.tokenizer.get_vocab():
            problem = f"The reward model is built on '{source.base}', whose tokens are not this model's"
            raise JobError(f"{problem}. Train the reward model from a model with the same tokenizer.", "reward_model")
    return source, Weights(folder, source.adapter)


def _try_arguments(arguments: Mapping[str, Any]) -> None:
    from llamafactory.hparams import get_train_args

    try:
        get_train_args(dict(arguments))
    except (ValueError, TypeError, ImportError, AssertionError) as error:
        message = f"LLaMA-Factory refuses these settings: {sentence(error)}. Change the job's overrides."
        raise JobError(message, "overrides") from error


def _check_alone(config: dict[str, Any]) -> None:
    signal.alarm(config["most_seconds"])
    result: dict[str, Any]
    try:
        result = {"findings": asdict(check(config, {}, in_job=False).findings)}
    except JobError as error:
        result = {
            "message": " ".join(str(error).split()),
            "field": error.field,
            "may_pass": isinstance(error, Unreachable),
        }
    write_json(Path(config["output_dir"]) / CHECK_FILE, result)


if __name__ == "__main__":
    sys.exit(entry.run(_check_alone))
