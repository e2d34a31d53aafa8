"""`kind: evaluation`."""

from typing import Literal, Self

from pydantic import model_validator

from trainshed.spec.fields import Text, key_error
from trainshed.spec.model_reference import ModelReference
from trainshed.spec.scoring import EvaluationSettings
from trainshed.spec.tuning import EngineJobSpec

UPLOADED_FIELDS = ("predictions", "baseline_predictions")


class EvaluationSpec(EngineJobSpec, EvaluationSettings):
    kind: Literal["evaluation"] = "evaluation"
    """Scores a model, and compares it with a baseline."""
    finetune_job: Text | None = None
    """A fine-tune that has succeeded. It brings the model, its base as the baseline, and its held-out rows."""
    model: ModelReference | None = None
    """In place of `finetune_job`: a model, named as for a fine-tune."""
    baseline: ModelReference | None = None
    """The model to compare it with. Without a baseline there is no verdict."""
    predictions: Text | None = None
    """In place of a model and a dataset: a file of answers with their references. The client uploads it, and the server
    takes its sha256:HASH."""
    baseline_predictions: Text | None = None
    """The baseline's answers to the same questions, in the same order."""

    @property
    def model_references(self) -> dict[str, str]:
        return super().model_references | ({"judge.model": self.judge_model} if self.judge_model else {})

    @property
    def runs_a_model(self) -> bool:
        """One that does not needs one CPU, and no GPU."""
        return self.predictions is None or bool(self.model_references)

    @property
    def uploads(self) -> dict[str, str]:
        return {field: file for field in UPLOADED_FIELDS if (file := getattr(self, field)) is not None}

    @model_validator(mode="after")
    def _check_subject(self) -> Self:
        if self.replicas != 1:
            raise key_error("replicas", "an evaluation runs on one replica. Remove this setting")
        if (self.resources.gpu or 0) > 1:
            raise key_error("resources.gpu", "an evaluation uses one GPU at most. Ask for 1 or 0")
        if self.predictions is not None:
            return self._check_predictions()
        if self.baseline_predictions is not None:
            raise key_error("baseline_predictions", "goes with `predictions`. A model's baseline is `baseline`")
        if (self.finetune_job is None) == (self.model is None):
            raise key_error("model", "say what to evaluate with either `finetune_job` or `model`, or `predictions`")
        if self.finetune_job is None and self.dataset is None:
            raise key_error("dataset", "is required where there is no `finetune_job` to bring held-out rows")
        return self

    def _check_predictions(self) -> Self:
        if self.baseline is not None:
            raise key_error("baseline", "no model is run on `predictions`. Give its answers as `baseline_predictions`")
        for key in ("finetune_job", "model", "dataset", "max_new_tokens"):
            if getattr(self, key) is not None:
                raise key_error(key, "`predictions` holds the answers and their references already. Remove one of them")
        for metric in ("perplexity", "preference"):
            if metric in (self.metrics or ()):
                raise key_error("metrics", f"{metric} needs the model itself, not its `predictions`. Remove it")
        return self
