"""What the server answers about the confusion matrices of any job."""

from typing import Annotated, Self

from pydantic import Field, FiniteFloat, model_validator

from trainshed.spec.replies import Count, Reply


class LabelFigures(Reply):
    label: str
    samples: Count
    precision: FiniteFloat | None
    """Null if it was never answered."""
    recall: FiniteFloat | None
    f1: FiniteFloat | None
    """Null, like `recall`, if no sample has the label."""


class OtherAnswer(Reply):
    text: str
    samples: Count


class ConfusionSummary(Reply):
    name: str
    """`model` or `baseline` in an evaluation; `step-N` in a fine-tune."""
    step: int | None
    image: str
    """Among the job's outputs."""
    image_path: str | None
    """On the server's machine. Null for a remote caller."""


class ConfusionMatrix(ConfusionSummary):
    samples: Count
    accuracy: FiniteFloat
    macro_f1: FiniteFloat
    labels: Annotated[list[str], Field(min_length=1)]
    counts: list[list[Count]]
    """A row for each right label. A column for each answered label, and a last one for all other answers."""
    per_label: list[LabelFigures]
    other_answers: list[OtherAnswer]
    """The commonest of those that are no label."""

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        size = len(self.labels)
        if {len(self.counts), len(self.per_label)} != {size} or any(len(row) != size + 1 for row in self.counts):
            raise ValueError("the counts do not fit the labels")
        return self
