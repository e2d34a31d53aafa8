"""What a scorer is given and what it hands back. Standard library only.

An evaluation calls each scorer's `check` before a model is loaded, and its `score` once every model has answered and
has been unloaded. Intervals, the verdict and the report are then worked out from the values alone.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from .records import Row

Role = Literal["model", "baseline"]
Ending = Literal["finished", "cut_off", "too_long"]


@dataclass(frozen=True)
class Answer:
    """What a model said. `ending` tells whether it finished, ran out of tokens, or could not be asked."""

    text: str
    ending: Ending = "finished"


@dataclass(frozen=True)
class Reading:
    """How a model takes to a given answer."""

    tokens: int
    #: The log-probability of those tokens; from a reward model, its reward.
    value: float


@dataclass
class Sample:
    """One prompt. Rows of a dataset that share their prompt make one sample, with several references."""

    #: The line of its first row in the dataset, or in the file of predictions.
    line: int
    #: In OpenAI's chat form. Empty where a file of predictions gives none.
    prompt: list[dict[str, Any]]
    #: The right answers. There may be none, if no scorer needs them.
    references: list[str]
    rows: list[Row] = field(default_factory=list)
    answers: dict[Role, Answer] = field(default_factory=dict)
    #: A tool call's text depends on the chat template, so a baseline with another one has references of its own.
    baseline_references: list[str] | None = None
    #: By role, then by the side of the rows (reference, chosen or rejected). None where a row is too long.
    readings: dict[Role, dict[str, list[Reading | None]]] = field(default_factory=dict)

    def references_for(self, role: Role) -> list[str]:
        return self.baseline_references if role == "baseline" and self.baseline_references else self.references


@dataclass(frozen=True)
class Pooled:
    """For a metric that is no mean of its samples' values, as BLEU is not."""

    #: By role, one vector for each sample.
    statistics: Mapping[Role, Any]
    #: From an array whose rows are sums of such vectors to the metric of each row.
    compute: Callable[[Any], Any]
    #: A percentage that comes out lower on few samples than on many, as a mean of F1 over small labels does.
    runs_low: bool = False


@dataclass(frozen=True)
class Metric:
    """The mean of its values, unless it is `pooled`."""

    name: str
    #: As it reads inside a sentence.
    title: str
    #: By role, one for each sample. None is a value that is missing: it is counted, and kept out of the mean.
    values: Mapping[Role, Sequence[float | None]]
    #: It is a percentage. Values that are all 0 or 100 then get the intervals that suit a rate.
    percent: bool = False
    lower_is_better: bool = False
    #: What is needed to reproduce it, such as sacreBLEU's signature or a judge's model and template.
    signature: str | None = None
    #: Completes "3 of the 50 samples have no TITLE: ...".
    missing_because: str = "they could not be scored"
    #: More than this share of missing values makes the report invalid.
    most_missing: float = 0.1
    #: It has a say in the verdict.
    decides: bool = True
    #: Its values mean something for a single sample, and are shown beside it.
    per_sample: bool = True
    pooled: Pooled | None = None


def preference(name: str, title: str, wins: Sequence[float | None], **options: Any) -> Metric:
    """A metric from comparisons of the two answers: 1 where the model's is better, 0.5 for a tie, 0 where it is worse.

    Each model's figure is its share of the wins, in per cent. `options` are further fields of `Metric`.
    """
    values: dict[Role, list[float | None]] = {
        "model": [None if win is None else 100 * win for win in wins],
        "baseline": [None if win is None else 100 * (1 - win) for win in wins],
    }
    return Metric(name, title, values, percent=True, **options)


@dataclass(frozen=True)
class Scores:
    metrics: Sequence[Metric]
    #: Empty, or one mapping of JSON values for each sample. It is kept, and shown, under the sample's `details`.
    details: Sequence[Mapping[str, Any]] = ()
    warnings: Sequence[str] = ()
    #: Further keys of report.json.
    sections: Mapping[str, Any] = field(default_factory=dict)


class Scorer(Protocol):
    @property
    def needs(self) -> frozenset[str]:
        """Any of `references` (samples without are left out), `answers`, `likelihoods` and `pairs`; and
        `exact_answers`, which may be cut off once they are longer than any reference."""

    def check(self, samples: Sequence[Sample], roles: Sequence[Role]) -> None:
        """Raises JobError if it could not score them. They have no answers yet."""

    def score(self, samples: Sequence[Sample], roles: Sequence[Role]) -> Scores: ...
