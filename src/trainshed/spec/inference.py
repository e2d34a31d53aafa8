"""`kind: inference`: a temporary service for a model after tuning and before."""

from datetime import timedelta
from typing import Literal, Self

from pydantic import model_validator

from trainshed.spec.chat import ServedModel, TokenUsage
from trainshed.spec.fields import Positive, Text, key_error
from trainshed.spec.model_reference import ModelReference
from trainshed.spec.replies import Job, Reply
from trainshed.spec.tuning import EngineJobSpec
from trainshed.spec.units import Duration

BEFORE, AFTER = "before", "after"
#: The codes of refusals that mean that the job does not answer, now or any more.
SERVICE_GONE = ("service_ended", "service_not_ready", "service_lost")


class InferenceSpec(EngineJobSpec):
    kind: Literal["inference"] = "inference"
    """Serves a model before and after tuning, until it is idle."""
    finetune_job: Text | None = None
    """Brings the tuned model, and what it began with as the baseline."""
    checkpoint: Positive | None = None
    """A step of that fine-tune, in place of its result."""
    model: ModelReference | None = None
    """In place of `finetune_job`. It is served as `after`, and a tuned model of the hub brings its base as the
    baseline."""
    baseline: ModelReference | None = None
    """Served as `before`."""
    same_template: bool = False
    """Prompt a named baseline with the model's tokenizer and chat template, as for a base that has none."""
    idle_timeout: Duration = timedelta(minutes=5)
    """The job ends, as a success, when it has had nothing to answer for this long."""

    @model_validator(mode="after")
    def _check_subject(self) -> Self:
        if self.replicas != 1:
            raise key_error("replicas", "an inference job runs on one replica. Remove this setting")
        if (self.resources.gpu or 0) > 1:
            raise key_error("resources.gpu", "an inference job uses one GPU at most. Ask for 1 or 0")
        if (self.finetune_job is None) == (self.model is None):
            raise key_error("model", "say what to serve with either `finetune_job` or `model`")
        if self.checkpoint is not None and self.finetune_job is None:
            raise key_error("checkpoint", "is a step of a fine-tune. Name one as `finetune_job`, or remove this")
        if self.idle_timeout == timedelta(0):
            raise key_error("idle_timeout", "0 would end the job before it could be asked anything. Give 5m, say")
        return self


class InferenceService(Reply):
    job: Job
    state: str
    """`waiting` for its turn, `loading`, `ready` or `ended`."""
    models: list[ServedModel]
    """Those that it serves, `before` first. Empty until it is ready."""
    openai_path: str
    """After the server's address, this is the `base_url` for an OpenAI client."""


class Answer(Reply):
    """One model's answer, as far as it has come."""

    model: str
    text: str = ""
    finish_reason: str | None = None
    """`stop`, or `length` if it was cut off. Null until the answer is whole."""
    usage: TokenUsage | None = None


class Answers(Reply):
    job: str
    answers: list[Answer]
    """`before` first."""
