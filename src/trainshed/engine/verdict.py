"""From the samples' values to each metric's figures and the verdict, in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from .intervals import Estimate
from .output import count
from .resampling import RESAMPLES, chances, estimates, in_groups, measure
from .scoring import Metric

Finding = Literal["better", "worse", "no_difference"]
Verdict = Finding | Literal["mixed", "invalid"]

_LEVEL = 0.05
_OPENINGS = {
    "better": "The model is better than its baseline",
    "worse": "The model is worse than its baseline",
    "mixed": "The model is better than its baseline in some ways and worse in others",
    "no_difference": "These samples show no clear difference between the model and its baseline",
}


@dataclass(frozen=True)
class Result:
    metric: Metric
    scored: int
    #: By role, and under `difference`. Empty if no sample was scored.
    estimates: dict[str, Estimate]
    #: That equal models would differ as much by any deciding metric. None for one that does not decide.
    chance: float | None

    @property
    def missing(self) -> int:
        return len(self.metric.values["model"]) - self.scored

    @property
    def is_valid(self) -> bool:
        return self.scored > 0 and self.missing <= self.metric.most_missing * (self.scored + self.missing)

    @property
    def leaning(self) -> Finding:
        """What its interval says, taken alone."""
        difference = self.estimates.get("difference")
        if difference is None or difference.low <= 0 <= difference.high:
            return "no_difference"
        return "better" if (difference.value < 0) == self.metric.lower_is_better else "worse"

    @property
    def finding(self) -> Finding | None:
        if self.chance is None:
            return None
        return self.leaning if self.chance < _LEVEL else "no_difference"


def weigh(metrics: Sequence[Metric], seed: int, resamples: int = RESAMPLES, groups: Sequence[int] = ()) -> list[Result]:
    """`groups` has a number for each sample, if some are not independent of each other."""
    measures = [in_groups(measure(metric), groups) if groups else measure(metric) for metric in metrics]
    scored = [index for index, each in enumerate(measures) if each.scored]
    deciding = [index for index in scored if metrics[index].decides and "baseline" in metrics[index].values]
    found = dict(zip(scored, estimates([measures[index] for index in scored], seed, resamples), strict=True))
    tested = chances([measures[index] for index in deciding], seed, resamples) if deciding else []
    chance = dict(zip(deciding, tested, strict=True))
    return [
        Result(metric, measures[index].scored, found.get(index, {}), chance.get(index))
        for index, metric in enumerate(metrics)
    ]


def verdict(results: Sequence[Result]) -> Verdict | None:
    """None without a baseline, unless too many values are missing."""
    if not all(result.is_valid for result in results):
        return "invalid"
    findings = {result.finding for result in results if result.finding}
    if not findings and "baseline" in results[0].estimates:
        return "invalid"
    if {"better", "worse"} <= findings:
        return "mixed"
    return next(iter(findings - {"no_difference"} or findings), None)


def summary(results: Sequence[Result], samples: int) -> str:
    found, measured = verdict(results), f"on {count(samples, 'sample')}"
    if found == "invalid":
        notes = " ".join(missing_note(each) for each in results if not each.is_valid)
        return f"This evaluation is not valid: {notes or 'none of its metrics can compare these two models.'}"
    if found is None:
        text = f"{_listed([_alone(result) for result in results])} {measured}."
        return text[0].upper() + text[1:]
    deciding = [result for result in results if result.finding]
    clear = [result for result in deciding if result.finding != "no_difference"]
    text = f"{_OPENINGS[found]} {measured}: {_listed([_compared(result) for result in clear or deciding])}."
    if clear and (
        level := [result.metric.title for result in deciding if result.finding == result.leaning == "no_difference"]
    ):
        text += f" There is no clear difference in {_listed(level)}."
    if narrow := [result.metric.title for result in deciding if result.finding != result.leaning]:
        among = f", with {len(deciding)} metrics to choose from," if len(deciding) > 1 else ""
        text += (
            f" The interval for {_listed(narrow)} excludes zero, but{among} chance alone does that too often to rely "
            "on it. More samples would settle it."
        )
    return text


def missing_note(result: Result) -> str:
    metric, samples = result.metric, count(result.scored + result.missing, "sample")
    have = "has" if result.missing == 1 else "have"
    return f"{result.missing:,} of the {samples} {have} no {metric.title}: {metric.missing_because}."


def _alone(result: Result) -> str:
    estimate, metric = result.estimates["model"], result.metric
    low, high = _figure(estimate.low, metric), _figure(estimate.high, metric)
    return f"{metric.title} is {_figure(estimate.value, metric)} (95% interval {low} to {high})"


def _compared(result: Result) -> str:
    metric = result.metric
    model, baseline, difference = (result.estimates[key] for key in ("model", "baseline", "difference"))
    change, low, high = (_number(value, metric, "+") for value in (difference.value, difference.low, difference.high))
    direction = "; lower is better" if metric.lower_is_better else ""
    return (
        f"{metric.title} is {_figure(model.value, metric)} against {_figure(baseline.value, metric)} "
        f"({change}{' points' * metric.percent}, 95% interval {low} to {high}{direction})"
    )


def _figure(value: float, metric: Metric) -> str:
    return _number(value, metric) + "%" * metric.percent


def _number(value: float, metric: Metric, sign: str = "") -> str:
    return f"{value:{sign}.2e}" if abs(value) >= 1e7 else f"{value:{sign},.{1 if metric.percent else 2}f}"


def _listed(parts: Sequence[str]) -> str:
    return parts[0] if len(parts) == 1 else f"{', '.join(parts[:-1])} and {parts[-1]}"
