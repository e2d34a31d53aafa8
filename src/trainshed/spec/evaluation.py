"""`kind: evaluation`."""

from typing import Literal, Self

from pydantic import model_validator

from trainshed.spec.fields import Text, key_error
from trainshed.spec.model_reference import ModelReference
from trainshed.spec.scoring import EvaluationSettings
from trainshed.spec.tuning import EngineJobSpec


class EvaluationSpec(EngineJobSpec, EvaluationSettings):
    unsupported_keys = EngineJobSpec.unsupported_keys | EvaluationSettings.unsupported_keys | {"predictions"}

    kind: Literal["evaluation"] = "evaluation"
    finetune_job: Text | None = None
    """Brings the tuned model, its base as the baseline, and its held-out rows."""
    model: ModelReference | None = None
    baseline: ModelReference | None = None

    @model_validator(mode="after")
    def _check_subject(self) -> Self:
        if self.replicas != 1:
            raise key_error("replicas", "an evaluation runs on one replica. Remove this setting")
        if (self.resources.gpu or 0) > 1:
            raise key_error("resources.gpu", "an evaluation uses one GPU at most. Ask for 1 or 0")
        if (self.finetune_job is None) == (self.model is None):
            raise key_error("model", "say what to evaluate with either `finetune_job` or `model`")
        if self.finetune_job is None and self.dataset is None:
            raise key_error("dataset", "is required where there is no `finetune_job` to bring held-out rows")
        return self
