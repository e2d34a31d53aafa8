"""The fields of fine-tunes and evaluations that are more than one plain setting."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from trainshed.console.job_fields.fields import Field, shown, switch, text, word
from trainshed.console.job_fields.job_text import value_as_text
from trainshed.console.job_fields.settings import Settings, as_mapping, get, put, without
from trainshed.spec.errors import InvalidInput
from trainshed.spec.jobfile import read_job_file
from trainshed.spec.model_reference import is_hub_reference
from trainshed.spec.parse import parse_input
from trainshed.spec.presets import finetune_parameters
from trainshed.spec.tuning import FinetuneSpec

STAGE = word("stage", "sft").then(lambda job, value: job if value == "ppo" else without(job, "reward_model"))
METHOD = word("method", "lora")
PRESET = word("preset", "standard")
# A stored job also records the model of the one that it continues.
CONTINUED_JOB = text("continue_from.job").then(lambda job, _: without(job, "model", "continue_from.checkpoint"))


@cache
def pair_problem(stage: str, method: str) -> str:
    """Why the two do not go together, in the spec's own words. Empty if they do."""
    try:
        _trial(stage, method)
    except InvalidInput as error:
        return (
            error.message.removeprefix("method: ") if error.field == "method" and "supported" not in str(error) else ""
        )
    return ""


def preset_parameters(job: Settings) -> dict[str, Any]:
    """What each parameter is if it is left out."""
    try:
        rank = {"lora_rank": get(job, "parameters.lora_rank")}
        return finetune_parameters(_trial(STAGE.read(job), METHOD.read(job), preset=PRESET.read(job), parameters=rank))
    except InvalidInput:
        return {}


def _trial(stage: str, method: str, **more: Any) -> FinetuneSpec:
    subjects = {"model": "any/model", "dataset": "any", "reward_model": "any" if stage == "ppo" else None}
    return parse_input(FinetuneSpec, subjects | {"stage": stage, "method": method} | more)


def model_source(job_key: str, default: str) -> Field:
    """`hub`, `path`, or `job` for the earlier fine-tune that `job_key` names."""

    def read(job: Settings) -> str:
        if job.get(job_key) is not None:
            return "job"
        return ("hub" if is_hub_reference(model) else "path") if (model := shown(job.get("model"))) else default

    return switch("model_source", read, ("model", job_key))


def dataset_name(path: str) -> Field:
    return replace(text(path), read=lambda job: shown(get(job, path)).partition("@")[0])


def dataset_version(path: str) -> Field:
    def write(job: Settings, version: str) -> Settings:
        name = dataset_name(path).read(job)
        return put(job, path, f"{name}@{version}" if name and version else name or None)

    return Field(f"{path}.version", lambda job: shown(get(job, path)).partition("@")[2], write)


def training_dataset(stages: Mapping[str, Sequence[str]]) -> Field:
    """`stages` are those that each dataset suits. A stage that nobody has chosen follows the dataset."""

    def follow(job: Settings, name: str) -> Settings:
        suited = stages.get(name)
        return put(job, "stage", suited[0]) if suited and "stage" not in job and "sft" not in suited else job

    return dataset_name("dataset").then(follow)


def linked_finetune(specs: Mapping[str, Settings]) -> Field:
    """It brings the dataset that it was to be evaluated on, unless the user or an algorithm has chosen another.

    Without one, the evaluation takes its held-out rows.
    """
    link = text("finetune_job")

    def brought(job: Settings) -> Any:
        return get(specs.get(link.read(job), {}), "evaluate.dataset")

    def write(job: Settings, chosen: str) -> Settings:
        linked = link.write(job, chosen)
        return put(linked, "dataset", brought(linked)) if job.get("dataset") in (None, brought(job)) else linked

    return replace(link, write=write)


def mode(prefix: str) -> Field:
    def read(job: Settings) -> str:
        return str(word(f"{prefix}mode", "auto" if get(job, f"{prefix}judge") is None else "judge").read(job))

    field = replace(text(f"{prefix}mode"), read=read)
    return field.then(lambda job, value: job if value == "judge" else without(job, f"{prefix}judge"))


def _read_overrides(job: Settings) -> str:
    def written(value: Any) -> str:
        line = value_as_text(value)
        return line if not isinstance(value, str) or line.replace("_", "").isalnum() else _quoted(value)

    return "\n".join(f"{name}: {written(value)}" for name, value in as_mapping(job.get("overrides")).items())


def _quoted(value: str) -> str:
    return value_as_text([value])[1:-1]


def _write_overrides(job: Settings, typed: str) -> Settings:
    try:
        overrides = read_job_file(typed.encode(errors="replace"), "overrides").data
    except InvalidInput as error:
        raise InvalidInput(f"overrides: {error.message}", field="overrides") from None
    if not isinstance(overrides, dict):
        raise InvalidInput("overrides: write one `name: value` on each line", field="overrides")
    return put(job, "overrides", overrides or None)


OVERRIDES = Field("overrides", _read_overrides, _write_overrides)
EVALUATE = Field(
    "evaluate",
    lambda job: job.get("evaluate") not in (None, False),
    lambda job, value: put(job, "evaluate", value or None),
)


def judge_template(prefix: str, built_in: Collection[str]) -> Field:
    """One of those that are built in, or `own` for a text."""
    template = text(f"{prefix}judge.template", "helpfulness")
    return Field(
        f"{prefix}judge_template",
        lambda job: template.read(job) if template.read(job) in built_in else "own",
        lambda job, value: template.write(job, "" if value == "own" else value),
        is_switch=True,
    )
