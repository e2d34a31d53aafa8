"""What the server answers about an evaluation."""

from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import Field, FiniteFloat, model_validator

from trainshed.spec.confusion import ConfusionMatrix
from trainshed.spec.replies import Count, Reply
from trainshed.spec.units import count

ReportFile = Literal["report.html", "report.json", "metrics.csv", "samples.csv"]

#: As they are shown to people. A metric's finding has the same words.
VERDICTS = {
    "better": "Better",
    "worse": "Worse",
    "mixed": "Mixed",
    "no_difference": "No clear difference",
    "invalid": "Not valid",
}
ENDINGS = {"cut_off": "cut off", "too_long": "too long for the context"}


class Interval(Reply):
    """A value with its 95% interval."""

    value: FiniteFloat
    low: FiniteFloat
    high: FiniteFloat


class MetricFacts(Reply):
    title: str
    percent: bool = False
    lower_is_better: bool = False
    signature: str | None = None
    """What is needed to reproduce it, such as sacreBLEU's signature."""
    scored: Count = 0
    missing: Count = 0
    """Samples without a value, which the figure leaves out."""
    finding: str | None = None
    """`better`, `worse` or `no_difference`. Null if it has no say in the verdict."""
    p_value: FiniteFloat | None = None
    """The chance that equal models would differ as much by any of the metrics."""

    @property
    def heading(self) -> str:
        title = self.title.removeprefix("the ")
        return title[:1].upper() + title[1:]

    def trend(self, value: float | None, before: float | None) -> str | None:
        """`better` or `worse`, if both are known and they differ."""
        if value is None or before is None or value == before:
            return None
        return "better" if (value < before) == self.lower_is_better else "worse"


class Outcome(Reply):
    """What one model made of a sample."""

    prediction: str | None = None
    """Null where no metric needs an answer."""
    ending: str | None = None
    """`finished`, `cut_off` or `too_long`."""
    scores: dict[str, FiniteFloat | None] = Field(default_factory=dict)


class Turn(Reply):
    role: str
    content: str | None = None


class Sample(Reply):
    row: Count
    """Its first line in the dataset, or in the file of predictions."""
    prompt: list[Turn]
    references: list[str]
    model: Outcome
    baseline: Outcome | None = None
    details: dict[str, Any] = Field(default_factory=dict)
    """Such as a judge's replies, or the rejected answers of pairs."""

    @property
    def prompt_text(self) -> str:
        if [turn.role for turn in self.prompt] == ["user"]:
            return self.prompt[0].content or ""
        return "\n".join(f"{turn.role}: {turn.content or ''}" for turn in self.prompt)

    @property
    def detail_texts(self) -> list[tuple[str, str]]:
        return list(_leaves(self.details))


def _leaves(value: object, path: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    """Each plain value, with the keys that lead to it, so that a judge's reasons read as the prose that they are."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, (*path, key.replace("_", " ")))
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, path)
    elif value is not None:
        yield " / ".join(path), f"{value:.4g}" if isinstance(value, float) else str(value)


class Decoding(Reply):
    device: str
    max_new_tokens: int | None


class Judging(Reply):
    """How the judge fared."""

    name: str
    template: str
    """A built-in one's name, or `own`."""
    scale: list[int] | None
    """Null where pairs are compared."""
    cases: Count
    """The different things that it was asked to grade. A pair is two, one for each order."""
    ungraded: Count
    failures: dict[str, Count]
    """Calls by why they failed, whether or not a later one succeeded."""
    pairs: Count | None = None
    """Of different answers, judged in both orders."""
    order_disagreements: Count | None = None
    """Those of them whose verdict changed with the order."""


class Report(Reply):
    """An evaluation's result. BLEU, ROUGE, accuracy and F1 run from 0 to 100."""

    job: str
    subject: dict[str, str] = Field(default_factory=dict)
    """The job's name, and what it evaluated on what, in words."""
    samples: Count
    metrics: dict[str, Interval]
    baseline: dict[str, Interval] | None = None
    difference: dict[str, Interval] | None = None
    verdict: str | None = None
    """`better`, `worse`, `mixed`, `no_difference` or `invalid`. Without a baseline, null unless it is invalid."""
    summary: str
    warnings: list[str]
    about: dict[str, MetricFacts] = Field(default_factory=dict)
    """By metric."""
    judge: Judging | None = None
    regressions: list[Sample] = Field(default_factory=list)
    """Where the model fell furthest behind its baseline, by the first metric. Long texts are shortened."""
    confusion: dict[str, ConfusionMatrix] = Field(default_factory=dict)
    """For a label task: under `model`, and under `baseline`."""
    too_long: dict[str, Count] = Field(default_factory=dict)
    """Samples that do not fit the context, under `model` and `baseline`."""
    cut_off: dict[str, Count] = Field(default_factory=dict)
    """Answers that reached the limit of tokens, likewise."""
    decoding: Decoding | None = None
    """Null for a file of predictions."""
    seed: int | None = None

    @model_validator(mode="after")
    def _check_metrics(self) -> Self:
        if any(other is not None and other.keys() != self.metrics.keys() for other in (self.baseline, self.difference)):
            raise ValueError("the model and its baseline have different metrics")
        return self

    def facts(self, metric: str) -> MetricFacts:
        return self.about.get(metric) or MetricFacts(title=metric)

    def method(self) -> Iterator[str]:
        """How the figures were got, in sentences."""
        if self.decoding and self.decoding.max_new_tokens:
            limit = count(self.decoding.max_new_tokens, "token")
            yield f"Answers were decoded greedily, up to {limit}, on {self.decoding.device}."
        if judge := self.judge:
            pairs = f" Its verdict changed with the order on {judge.order_disagreements or 0:,} of the pairs."
            graded = f"{judge.cases - judge.ungraded:,} of {count(judge.cases, 'case')}"
            yield f"The judge, {judge.name}, graded {graded}.{pairs if judge.pairs else ''}"
        if self.difference:
            yield (
                "Changes are paired by sample. A finding needs an interval that excludes zero, and less than a 5% "
                "chance that equal models would differ as much by any of the counted metrics."
            )

    def figure(self, metric: str, value: float, *, is_change: bool = False) -> str:
        """As it is shown to people."""
        sign, is_percent = "+" if is_change else "", self.facts(metric).percent
        if abs(value) >= 1e7:
            return f"{value:{sign}.2e}"
        return f"{value:{sign},.{1 if is_percent else 2}f}{'%' if is_percent and not is_change else ''}"

    def figures(self, metric: str, interval: Interval, *, is_change: bool = False) -> list[str]:
        return [
            self.figure(metric, each, is_change=is_change) for each in (interval.value, interval.low, interval.high)
        ]
