"""How a model is evaluated: the settings that `kind: evaluation` shares with a fine-tune's `evaluate`."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from trainshed.spec.fields import DatasetReference, Input, Text, Whole, any_case

_MOST_LABELS, _MOST_LABEL_CHARS = 1000, 100
_OTHER_SPELLINGS = {"f1": "macro_f1", "macro-f1": "macro_f1", "ppl": "perplexity"}


def _metric_name(value: Any) -> Any:
    name = any_case(value)
    return _OTHER_SPELLINGS.get(name, name) if isinstance(name, str) else name


def _one_or_several(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _check_labels(labels: list[str] | str) -> list[str] | str:
    if isinstance(labels, str):
        return labels
    labels = [label.strip() for label in labels]
    if not 2 <= len(labels) <= _MOST_LABELS:
        raise ValueError(f"there must be 2 to {_MOST_LABELS:,}, not {len(labels):,}. A file has one on each line")
    for place, label in enumerate(labels):
        if not 1 <= len(label) <= _MOST_LABEL_CHARS:
            raise ValueError(f"{label[:60]!r} has {len(label)} characters. A label has 1 to {_MOST_LABEL_CHARS}")
        if label in labels[:place]:
            raise ValueError(f"{label!r} is there twice. Remove one")
    return labels


MetricName = Annotated[
    Literal["accuracy", "macro_f1", "bleu", "rouge", "perplexity", "preference", "llamafactory"],
    BeforeValidator(_metric_name),
]
_Positive = Annotated[Whole, Field(ge=1, le=10_000_000)]


class EvaluationSettings(Input):
    unsupported_keys = frozenset({"judge"})

    dataset: DatasetReference | None = None
    """Without it, the rows that the fine-tune held out."""
    mode: Annotated[Literal["auto"], BeforeValidator(any_case)] = "auto"

    metrics: Annotated[list[MetricName], Field(min_length=1), BeforeValidator(_one_or_several)] | None = None
    """Without them, those that suit the data. The first ranks the regressions."""
    lowercase: bool = False
    """Compare answers without regard to case."""
    labels: Annotated[list[Text] | str, AfterValidator(_check_labels)] | None = None
    """The classes of a label task, or a file with one on each line, which the client reads."""
    bleu_tokenizer: Annotated[Literal["13a", "intl", "zh", "char", "none"], BeforeValidator(any_case)] | None = None
    """Without it, the one that suits the references' script."""
    max_new_tokens: _Positive | None = None
    """The same for every answer. Without it 512, or more where a reference is longer."""
    max_samples: _Positive | None = None
    """Evaluate a seeded random sample of this many prompts."""
    include_trained_rows: bool = False
    """Evaluate also on rows whose prompts the model was trained on."""

    @property
    def only_ranks_pairs(self) -> bool:
        """Whether it suits a reward model."""
        return self.mode == "auto" and set(self.metrics or ()) <= {"preference"}
