"""How a model is evaluated: the settings that `kind: evaluation` shares with a fine-tune's `evaluate`."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from trainshed.spec.fields import DatasetReference, Input, Positive, Text, any_case, key_error
from trainshed.spec.judge import NamedJudge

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


class EvaluationSettings(Input):
    dataset: DatasetReference | None = None
    """The rows to answer. Without it, those that the fine-tune held out."""
    mode: Annotated[Literal["auto", "judge"], BeforeValidator(any_case)] = "auto"
    """`judge` is the default where there is a judge: only it scores, and any `metrics` that are named. With `auto`, the
    usual metrics follow the judge's."""
    judge: NamedJudge = None
    """Has a language model grade the answers. Its name alone will do."""
    metrics: Annotated[list[MetricName], Field(min_length=1), BeforeValidator(_one_or_several)] | None = None
    """Without them, those that suit the data. The first ranks the regressions."""
    lowercase: bool = False
    """Ignore case in accuracy, labels and BLEU. ROUGE always does."""
    labels: Annotated[list[Text] | str, AfterValidator(_check_labels)] | None = None
    """The classes of a label task; or a file, which the client reads, with one on each line or a JSON list."""
    bleu_tokenizer: Annotated[Literal["13a", "intl", "zh", "char", "none"], BeforeValidator(any_case)] | None = None
    """Without it, the one that suits the references' script."""
    max_new_tokens: Positive | None = None
    """The same for every answer. Without it 512, or more where a reference is longer."""
    max_samples: Positive | None = None
    """Evaluate a seeded random sample of this many prompts."""
    include_trained_rows: bool = False
    """Keep rows whose prompts the fine-tune, or one that it continued, was trained on. Otherwise they are left out and
    counted, and naming the training dataset is refused."""

    @property
    def only_ranks_pairs(self) -> bool:
        """Whether it suits a reward model."""
        return self.judge is None and set(self.metrics or ()) <= {"preference"}

    @property
    def judge_model(self) -> str | None:
        """The judge, where the job loads it itself."""
        return None if self.judge is None or self.judge.is_registered else self.judge.model

    @model_validator(mode="before")
    @classmethod
    def _follow_judge(cls, data: Any) -> Any:
        is_implied = isinstance(data, dict) and data.get("judge") is not None and data.get("mode") is None
        return data | {"mode": "judge"} if is_implied else data

    @model_validator(mode="after")
    def _check_mode(self) -> Self:
        if self.mode == "judge" and self.judge is None:
            raise key_error("judge", "is required in this mode. Add `judge: {model: NAME}`; see `trainshed judge list`")
        return self
