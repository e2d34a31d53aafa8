"""`kind: finetune`, and what all jobs that the engine runs share."""

from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, ValidationInfo, model_validator

from trainshed.spec.fields import STORED, DatasetReference, Input, Number, Positive, Text, any_case, key_error
from trainshed.spec.job import AbsolutePath, BaseJobSpec, KeptCheckpoints, MountSpec
from trainshed.spec.model_reference import ModelReference, is_hub_reference, tidy_path
from trainshed.spec.scoring import EvaluationSettings
from trainshed.spec.units import Duration

#: By preset.
_LORA_RANKS = {"fast": 8, "standard": 16, "quality": 32}
_OWN_SOFTWARE = "this kind of job runs in the engine's environment. Remove this key, or give an `image` of the engine"
_ONLY_FOR_TRAINING = {
    "roles": "only a training job has roles. Remove this key; a fine-tune takes `replicas`",
    "environment": _OWN_SOFTWARE,
    "requirements": _OWN_SOFTWARE,
}


class Parameters(Input):
    """Whatever is left out comes from the preset."""

    epochs: Annotated[Number, Field(gt=0, le=100_000)] | None = None
    """Passes over the rows; may be a fraction."""
    learning_rate: Annotated[Number, Field(gt=0, le=1)] | None = None
    """The peak of the schedule."""
    batch_size: Positive | None = None
    """Rows at a step, for each GPU, or for each replica without GPUs."""
    gradient_accumulation_steps: Positive | None = None
    """Multiplies the rows at a step. Where it is given, `batch_size` is never split to save memory."""
    cutoff_len: Positive | None = None
    """In tokens. Longer rows are cut, and counted."""
    val_size: Annotated[Number, Field(ge=0, le=0.5)] | None = None
    """The share of the rows held out for validation."""
    lora_rank: Positive | None = None
    """Of the adapter, on all linear layers."""
    lora_alpha: Positive | None = None
    """Twice the rank unless given."""
    padding_free: bool | None = None
    """False trains on padded batches, with the model's and LLaMA-Factory's own layers."""
    confusion_matrix: bool | None = None
    """False spares a label task the accuracy and the confusion matrix of each checkpoint."""


def _read_evaluate(value: Any) -> Any:
    return ({} if value else None) if isinstance(value, bool) else value


class Continuation(Input):
    job: Text
    """Its id or name."""
    checkpoint: Positive | None = None
    """A step. Without it, the job's result."""


def _job_alone(value: Any) -> Any:
    return {"job": value} if isinstance(value, str | int) else value


class EngineJobSpec(BaseJobSpec):
    trust_remote_code: bool = False
    """Run Python code from the model's repository, which some architectures need."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_training_keys(cls, data: Any, info: ValidationInfo) -> Any:
        for key, problem in _ONLY_FOR_TRAINING.items():
            if isinstance(data, dict) and key in data and info.context != STORED:
                raise key_error(key, problem)
        return data

    @property
    def runs_model_code(self) -> bool:
        return self.trust_remote_code

    @property
    def model_references(self) -> dict[str, str]:
        """The models that it names itself, by field. Those of the hub cannot be deleted while it waits or runs."""
        return {field: model for field in ("model", "baseline") if (model := getattr(self, field, None))}

    @property
    def names_unmounted_paths(self) -> bool:
        # A job that continues another only records its `model`, and may never load it.
        fields = (
            ("output_dir",) if getattr(self, "continue_from", None) else ("model", "base", "baseline", "output_dir")
        )
        paths = (*(getattr(self, field, None) or "" for field in fields), *self.model_references.values())
        return any(path.startswith("/") and self.mount_around(path) is None for path in paths)

    def mount_around(self, path: str) -> MountSpec | None:
        return next((mount for mount in self.mounts if PurePosixPath(path).is_relative_to(mount.path)), None)


class FinetuneSpec(EngineJobSpec):
    kind: Literal["finetune"] = "finetune"
    """Tunes a language model on a dataset."""
    model: ModelReference | None = None
    """The hub's NAME[@VERSION], OWNER/REPO on Hugging Face, modelscope://OWNER/REPO, or a folder on a mount."""
    continue_from: Annotated[
        Continuation | None, BeforeValidator(_job_alone, json_schema_input_type=Continuation | str | None)
    ] = None
    """An earlier fine-tune, whose result or checkpoint is trained on. It brings `model`."""
    reward_model: Text | None = None
    """For PPO: a fine-tune of the stage rm, or a reward model of the hub."""
    dataset: DatasetReference
    """[TENANT:]NAME[@VERSION]. Without a version, the newest at submission."""
    any_task: bool = False
    """Train a model of the hub on a dataset that does not suit its ML app."""
    stage: Annotated[Literal["sft", "dpo", "kto", "rm", "ppo"], BeforeValidator(any_case)] = "sft"
    """What is learned: answers, preference pairs, labelled answers, a reward model, or from a reward model."""
    method: Annotated[Literal["lora", "qlora", "full"], BeforeValidator(any_case)] = "lora"
    """An adapter, an adapter on a base in 4 bits, or all weights."""
    output_dir: Annotated[AbsolutePath, Field(max_length=1000), AfterValidator(tidy_path)] | None = None
    """A new folder on a writable mount, which gets a copy of the result."""
    checkpoint_interval: Duration | None = None
    """The longest time without a checkpoint to resume from. Without it, 10 minutes or so."""
    keep_checkpoints: KeptCheckpoints | None = None
    """How many of the latest checkpoints stay, besides the best. Without it, two."""
    preset: Annotated[Literal["fast", "standard", "quality"], BeforeValidator(any_case)] = "standard"
    """Fills in the `parameters` that are left out."""
    parameters: Parameters = Field(default_factory=Parameters)
    """They win over the preset."""
    overrides: dict[str, JsonValue] = Field(default_factory=dict)
    """Any LLaMA-Factory parameter. These win over everything else."""
    evaluate: Annotated[
        EvaluationSettings | None,
        BeforeValidator(_read_evaluate, json_schema_input_type=EvaluationSettings | bool | None),
    ] = None
    """Queues an evaluation on success: `true` for held-out rows, or an evaluation's keys from `dataset` to
    `include_trained_rows`."""

    @property
    def reward_job(self) -> str | None:
        """Once it is pinned, a model of the hub has a version and a job does not."""
        reward = self.reward_model
        return None if reward is None or ("@" in reward and is_hub_reference(reward)) else reward

    @property
    def model_references(self) -> dict[str, str]:
        named = {"model": None if self.continue_from else self.model}
        named["reward_model"] = None if self.reward_job else self.reward_model
        named["evaluate.judge.model"] = self.evaluate.judge_model if self.evaluate else None
        return {field: model for field, model in named.items() if model}

    @property
    def holds_out_test_rows(self) -> bool:
        return self.stage != "ppo" and (self.evaluate is None or self.evaluate.dataset is None)

    @property
    def runs_model_code(self) -> bool:
        return self.trust_remote_code or self.overrides.get("trust_remote_code") is True

    @property
    def lora_rank(self) -> int:
        return self._whole("lora_rank", self.parameters.lora_rank or _LORA_RANKS[self.preset])

    @property
    def lora_alpha(self) -> int:
        return self._whole("lora_alpha", self.parameters.lora_alpha or 2 * self.lora_rank)

    @property
    def quantization_bit(self) -> int | None:
        return self._whole("quantization_bit", 4) if self.method == "qlora" else None

    def _whole(self, override: str, default: int) -> int:
        return value if isinstance(value := self.overrides.get(override), int) else default

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.model is None and self.continue_from is None:
            raise key_error("model", "is required, unless `continue_from` names an earlier fine-tune")
        if self.method == "full" and self.stage in ("rm", "ppo"):
            raise key_error(
                "method",
                f"{self.stage} cannot tune all weights. The reward model and the policy are adapters on frozen "
                "weights, since PPO would otherwise hold three whole models at once. Use lora or qlora",
            )
        if self.keep_checkpoints is not None and self.overrides.get("save_total_limit") is not None:
            raise key_error("keep_checkpoints", "`overrides.save_total_limit` also says how many stay. Remove one")
        if self.stage == "ppo" and self.reward_model is None:
            raise key_error("reward_model", "is required for ppo. Train one with `stage: rm`, and name that job")
        if self.stage != "ppo" and self.reward_model is not None:
            raise key_error("reward_model", f"only ppo uses one, and the stage is {self.stage}. Remove it")
        if self.evaluate is not None and self.stage == "rm" and not self.evaluate.only_ranks_pairs:
            raise key_error("evaluate", "a reward model writes no text to compare. Its only metric is preference")
        if self.evaluate is not None and self.evaluate.dataset is None and self.stage == "ppo":
            raise key_error("evaluate", "ppo holds out no answers. Name some: `evaluate: {dataset: NAME}`")
        return self
