"""What the server answers about metrics."""

import re
from collections.abc import Iterable
from typing import Annotated

from pydantic import Field, WithJsonSchema

from trainshed.spec.confusion import ConfusionSummary
from trainshed.spec.replies import Reply

_SYNONYMS = {
    **dict.fromkeys(("eval", "evaluation", "valid", "validation", "dev"), "val"),
    "training": "train",
    "acc": "accuracy",
    "ppl": "perplexity",
}
#: These say how a metric was taken, not which it is.
_MANNERS = {"epoch", "batch", "step", "avg", "average", "mean"}
_LOWER_IS_BETTER = {"loss", "perplexity", "ppl", "error"}
_HIGHER_IS_BETTER = {"accuracy", "acc", "f1", "bleu", "rouge", "reward"}

MetricValue = Annotated[
    float, WithJsonSchema({"anyOf": [{"type": "number"}, {"enum": ["NaN", "Infinity", "-Infinity"]}]})
]


class Point(Reply):
    step: int
    value: float


class Series(Reply):
    name: str
    replica: str
    source: str
    """`metrics_file`, `pattern`, `tensorboard`, `printed`, `trainer_state`, or `counted` if printed with no step."""
    steps: list[int]
    values: list[MetricValue]
    times: list[float]
    """Seconds since 1970, UTC."""
    count: int
    """Points in the whole series, which is more than `steps` holds if it was thinned."""
    best: Point | None
    """The lowest loss or the highest accuracy; never a non-finite value. Null where the name gives no direction."""
    diverged_at: int | None
    """The first step whose value is not finite."""


class Metrics(Reply):
    series: list[Series]
    warnings: list[str]
    """About whatever could not be used."""
    confusion_matrices: list[ConfusionSummary] = Field(default_factory=list)
    """Of a label task: one for each checkpoint of a fine-tune, or for each model of an evaluation."""


def find_series(series: Iterable[Series], metric: str) -> Series | None:
    """The longest series of `metric`, such as `loss` or `val_loss`, under any of its usual names."""
    wanted = common_name(metric)
    return max((each for each in series if common_name(each.name) == wanted), key=lambda s: s.count, default=None)


def common_name(name: str) -> str:
    """One name for the many that tools give a metric: `eval/loss`, `Loss/valid` and `val_loss` are all `val_loss`."""
    words = [_SYNONYMS.get(word, word) for word in re.findall(r"[^\W_]+", name.lower().replace("learning_rate", "lr"))]
    splits = [split for split in ("val", "test") if split in words]
    rest = [word for word in dict.fromkeys(words) if word not in ("train", *splits)]
    return "_".join(splits + ([word for word in rest if word not in _MANNERS] or rest))


def direction_of(name: str) -> int | None:
    """1 if higher is better, -1 if lower is, and None if the name does not tell."""
    words = set(re.split(r"[^a-z0-9]+", name.lower()))
    return -1 if words & _LOWER_IS_BETTER else 1 if words & _HIGHER_IS_BETTER else None


def read_goal(goal: str) -> tuple[str, int]:
    """A metric's name and direction, from NAME, min:NAME or max:NAME."""
    prefix, _, name = goal.partition(":")
    if prefix in ("min", "max") and name:
        return name, 1 if prefix == "max" else -1
    if (direction := direction_of(goal)) is None:
        raise ValueError(f"the name {goal!r} does not say which way is better. Write min:{goal} or max:{goal}")
    return goal, direction
