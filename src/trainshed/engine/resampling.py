"""Each metric's intervals, and the test of which differences are more than chance. The seed fixes both."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .intervals import Estimate, paired_difference, rate
from .scoring import Metric, Role

RESAMPLES = 2000
_WEIGHTS_AT_ONCE = 2**22
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Measure:
    """A metric as a function of sums over samples. A sample that either model has no value for adds nothing."""

    statistics: dict[Role, Any]
    compute: Callable[[Any], Any]
    scored: int
    #: By role, where the metric is a rate of right and wrong.
    outcomes: dict[Role, list[bool]] | None
    #: The same, where each sample is right or wrong but the metric is not their mean, as with macro-F1.
    marks: dict[Role, list[bool]] | None = None
    runs_low: bool = False

    def value(self, role: Role) -> float:
        return float(self.compute(self.statistics[role].sum(axis=0, dtype=float, keepdims=True))[0])


def measure(metric: Metric) -> Measure:
    values = {role: np.array(given, dtype=float) for role, given in metric.values.items()}
    scored: Any = np.isfinite(list(values.values())).all(axis=0)
    is_rate = metric.percent and all(np.isin(given[scored], (0, 100)).all() for given in values.values())
    outcomes = {role: (given[scored] == 100).tolist() for role, given in values.items()} if is_rate else None
    if metric.pooled:
        pooled = {role: np.where(scored[:, None], metric.pooled.statistics[role], 0) for role in values}
        return Measure(pooled, metric.pooled.compute, int(scored.sum()), None, outcomes, metric.pooled.runs_low)
    statistics = {role: np.column_stack([np.where(scored, given, 0), scored]) for role, given in values.items()}
    return Measure(statistics, ratio, int(scored.sum()), outcomes)


def in_groups(each: Measure, groups: Sequence[int]) -> Measure:
    """Samples with the same number, from 0, are drawn and swapped together. The metric's value stays as it is."""
    sums = {role: np.zeros((max(groups) + 1, given.shape[1])) for role, given in each.statistics.items()}
    for role, given in each.statistics.items():
        np.add.at(sums[role], np.asarray(groups), given)
    return replace(each, statistics=sums, outcomes=None, marks=each.outcomes or each.marks)


def ratio(sums: Any) -> Any:
    """Not a number for a resample that drew no scored sample."""
    with np.errstate(invalid="ignore"):
        return sums[:, 0] / sums[:, 1]


def estimates(measures: Sequence[Measure], seed: int, resamples: int = RESAMPLES) -> list[dict[str, Estimate]]:
    """For each measure, by role and under `difference`. Both models are resampled alike, which pairs them."""
    drawn: list[dict[Role, list[Any]]] = [{role: [] for role in each.statistics} for each in measures]
    if any(each.outcomes is None for each in measures):
        generator, samples = np.random.default_rng(seed), len(measures[0].statistics["model"])
        for rows in _portions(resamples, samples):
            picks = generator.integers(samples, size=(rows, samples)) + samples * np.arange(rows)[:, None]
            weights = np.bincount(picks.ravel(), minlength=rows * samples).reshape(rows, samples).astype(float)
            for each, values in zip(measures, drawn, strict=True):
                for role, statistics in each.statistics.items():
                    values[role].append(each.compute(weights @ statistics))
    return [
        _rate_estimates(each.outcomes) if each.outcomes else _percentile_estimates(each, values)
        for each, values in zip(measures, drawn, strict=True)
    ]


def chances(measures: Sequence[Measure], seed: int, resamples: int = RESAMPLES) -> list[float]:
    """For each measure, the chance that equal models would differ as much by any one of the measures.

    Were the models equal, swapping their answers to a prompt would change nothing, so random swaps show what chance
    can do. This is Westfall and Young's step-down test. Unlike Bonferroni's it costs no power where metrics move
    together, as accuracy and F1 do. Ties count half, or few disagreements could never be significant at the usual rate.
    """
    generator, samples = np.random.default_rng([seed, 1]), len(measures[0].statistics["model"])
    portions = [_differences(measures, np.zeros((1, samples)))]
    for rows in _portions(resamples, samples):
        portions.append(_differences(measures, generator.integers(2, size=(rows, samples), dtype=bool).astype(float)))
    differences = np.abs(np.vstack(portions))
    differences[differences < _ROUNDING] = 0
    differences /= differences.max(axis=0).clip(min=1)  # the square of a diverged model's perplexity would overflow
    spread = np.sqrt((differences**2).mean(axis=0))
    scaled = differences / np.where(spread > 0, spread, 1)
    order = np.argsort(-scaled[0], kind="stable")
    found, so_far = [1.0] * len(measures), 0.0
    for place, index in enumerate(order):
        if scaled[0, index] == 0:
            break
        excess = scaled[:, order[place:]].max(axis=1) - scaled[0, index]
        so_far = max(so_far, float((excess > _ROUNDING).mean() + (np.abs(excess) <= _ROUNDING).mean() / 2))
        found[index] = so_far
    return found


def _differences(measures: Sequence[Measure], swaps: Any) -> Any:
    columns = []
    for each in measures:
        model, baseline = each.statistics["model"], each.statistics["baseline"]
        moved = swaps @ (baseline - model)
        sums = model.sum(axis=0, dtype=float) + moved, baseline.sum(axis=0, dtype=float) - moved
        columns.append(each.compute(sums[0]) - each.compute(sums[1]))
    return np.column_stack(columns)


def _portions(resamples: int, samples: int) -> Iterator[int]:
    at_once = max(_WEIGHTS_AT_ONCE // samples, 1)
    return (min(at_once, resamples - done) for done in range(0, resamples, at_once))


def _rate_estimates(outcomes: dict[Role, list[bool]]) -> dict[str, Estimate]:
    found: dict[str, Estimate] = {role: rate(given) for role, given in outcomes.items()}
    if "baseline" in outcomes:
        found["difference"] = paired_difference(outcomes["model"], outcomes["baseline"])
    return found


def _percentile_estimates(each: Measure, portions: dict[Role, list[Any]]) -> dict[str, Estimate]:
    drawn = {role: np.concatenate(values) for role, values in portions.items()}
    found: dict[str, Estimate] = {role: _percentiles(each.value(role), values) for role, values in drawn.items()}
    for role, values in drawn.items() if each.runs_low else ():
        # The resamples fall short of the figure by about as much as that falls short of the truth.
        shortfall = max(found[role].value - float(np.nanmean(values)), 0)
        found[role] = replace(found[role], high=min(found[role].high + 2 * shortfall, 100.0))
    if "baseline" in drawn:
        difference = found["model"].value - found["baseline"].value
        found["difference"] = _percentiles(difference, drawn["model"] - drawn["baseline"])
    # Resamples of answers that are all right, or all wrong, never vary. The metric is then their rate.
    for name, as_rate in _rate_estimates(each.marks).items() if each.marks and each.scored else ():
        if found[name].high - found[name].low < _ROUNDING and abs(found[name].value - as_rate.value) < _ROUNDING:
            found[name] = as_rate
    return found


def _percentiles(value: float, drawn: Any) -> Estimate:
    low, high = np.nanpercentile(drawn, [2.5, 97.5])
    return Estimate(value, min(float(low), value), max(float(high), value))
