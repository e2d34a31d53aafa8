"""How a model is evaluated: the settings that `kind: evaluation` shares with a fine-tune's `evaluate`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from trainshed.spec.fields import DatasetReference, Input, Whole, any_case

MetricName = Annotated[Literal["accuracy"], BeforeValidator(any_case)]
_Positive = Annotated[Whole, Field(ge=1, le=10_000_000)]


class EvaluationSettings(Input):
    unsupported_keys = frozenset({"judge"})

    dataset: DatasetReference | None = None
    """Without it, the rows that the fine-tune held out."""
    mode: Annotated[Literal["auto"], BeforeValidator(any_case)] = "auto"

    metrics: Annotated[list[MetricName], Field(min_length=1)] | None = None
    """Without them, those that suit the data."""
    lowercase: bool = False
    """Compare answers without regard to case."""
    max_samples: _Positive | None = None
    """Evaluate a seeded random sample of this many prompts."""
    include_trained_rows: bool = False
    """Evaluate also on rows whose prompts the model was trained on."""
