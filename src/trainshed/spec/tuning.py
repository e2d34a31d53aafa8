"""`kind: finetune` and `kind: evaluation`: the jobs that the engine runs."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from trainshed.spec.fields import DatasetReference, Input, Number, Text, Whole, any_case, key_error, matching
from trainshed.spec.job import BaseJobSpec

ModelReference = Annotated[
    Text,
    AfterValidator(
        matching(
            r"/.*|[A-Za-z0-9][\w.-]{0,95}/[A-Za-z0-9_][\w.-]{0,95}",
            "a model. Give OWNER/REPO on Hugging Face, or a folder's path starting with / or ./",
        )
    ),
]
MetricName = Annotated[Literal["accuracy"], BeforeValidator(any_case)]
Positive = Annotated[Whole, Field(ge=1, le=10_000_000)]


class Parameters(Input):
    """Whatever is left out comes from the preset."""

    epochs: Annotated[Number, Field(gt=0, le=100_000)] | None = None
    learning_rate: Annotated[Number, Field(gt=0, le=1)] | None = None
    batch_size: Positive | None = None
    gradient_accumulation_steps: Positive | None = None
    cutoff_len: Positive | None = None
    """Tokens; longer rows are cut, and counted."""
    val_size: Annotated[Number, Field(ge=0, le=0.5)] | None = None
    """The share of the rows held out for validation."""
    lora_rank: Positive | None = None
    lora_alpha: Positive | None = None
    """Twice the rank unless given."""


class EvaluationSettings(Input):
    unsupported_keys = frozenset({"judge", "predictions"})

    dataset: DatasetReference | None = None
    """Without it, the rows that the fine-tune held out."""
    mode: Annotated[Literal["auto"], BeforeValidator(any_case)] = "auto"
    metrics: list[MetricName] = Field(default=["accuracy"], min_length=1)
    lowercase: bool = False
    """Compare answers without regard to case."""
    max_samples: Positive | None = None
    """Evaluate a seeded random sample of this many rows."""


def _read_evaluate(value: Any) -> Any:
    return ({} if value else None) if isinstance(value, bool) else value


class EngineJobSpec(BaseJobSpec):
    @model_validator(mode="after")
    def _check_single_process(self) -> Self:
        if self.replicas != 1:
            raise key_error("replicas", "fine-tunes and evaluations run on one replica. Remove this setting")
        if (self.resources.gpu or 0) > 1:
            raise key_error("resources.gpu", "fine-tunes and evaluations use one GPU at most. Ask for 1 or 0")
        return self


class FinetuneSpec(EngineJobSpec):
    kind: Literal["finetune"] = "finetune"
    model: ModelReference
    """OWNER/REPO on Hugging Face, or a folder on the server's machine."""
    dataset: DatasetReference
    """NAME@VERSION. Without a version, the newest at submission."""
    stage: Annotated[Literal["sft"], BeforeValidator(any_case)] = "sft"
    method: Annotated[Literal["lora"], BeforeValidator(any_case)] = "lora"
    preset: Annotated[Literal["fast", "standard", "quality"], BeforeValidator(any_case)] = "standard"
    parameters: Parameters = Field(default_factory=Parameters)
    overrides: dict[str, JsonValue] = Field(default_factory=dict)
    """Any LLaMA-Factory parameter. These win over everything else."""
    evaluate: Annotated[
        EvaluationSettings | None,
        BeforeValidator(_read_evaluate, json_schema_input_type=EvaluationSettings | bool | None),
    ] = None
    """Queues an evaluation when the fine-tune succeeds. `true` evaluates on held-out rows."""

    @property
    def holds_out_test_rows(self) -> bool:
        return self.evaluate is None or self.evaluate.dataset is None


class EvaluationSpec(EngineJobSpec, EvaluationSettings):
    unsupported_keys = EngineJobSpec.unsupported_keys | EvaluationSettings.unsupported_keys

    kind: Literal["evaluation"] = "evaluation"
    finetune_job: Text | None = None
    """Brings the tuned model, its base as the baseline, and its held-out rows."""
    model: ModelReference | None = None
    baseline: ModelReference | None = None

    @model_validator(mode="after")
    def _check_subject(self) -> Self:
        if (self.finetune_job is None) == (self.model is None):
            raise key_error("model", "say what to evaluate with either `finetune_job` or `model`")
        if self.finetune_job is None and self.dataset is None:
            raise key_error("dataset", "is required where there is no `finetune_job` to bring held-out rows")
        return self
