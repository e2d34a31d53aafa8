"""95% confidence intervals for a rate and for the difference between two paired rates. Standard library only."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

_Z = NormalDist().inv_cdf(0.975)
_BISECTIONS = 50


@dataclass(frozen=True)
class Estimate:
    """A value with its interval, in per cent or in percentage points."""

    value: float
    low: float
    high: float


def rate(outcomes: Sequence[bool]) -> Estimate:
    """The share of true outcomes, with Wilson's score interval."""
    total, hits = len(outcomes), sum(outcomes)
    centre = (hits + _Z**2 / 2) / (total + _Z**2)
    radius = _Z * math.sqrt(hits * (total - hits) / total + _Z**2 / 4) / (total + _Z**2)
    low = 0 if hits == 0 else centre - radius
    high = 1 if hits == total else centre + radius
    return Estimate(100 * hits / total, 100.0 * low, 100.0 * high)


def paired_difference(outcomes: Sequence[bool], baseline: Sequence[bool]) -> Estimate:
    """The rate of `outcomes` less that of `baseline` on the same rows, with Tango's score interval.

    Unlike a bootstrap or a Wald interval, it keeps a width when the two agree, or differ, on every row.
    """
    pairs = list(zip(outcomes, baseline, strict=True))
    gains, losses, total = pairs.count((True, False)), pairs.count((False, True)), len(pairs)
    return Estimate(
        100 * (gains - losses) / total,
        -100 * _upper_limit(losses, gains, total),
        100 * _upper_limit(gains, losses, total),
    )


def _upper_limit(gains: int, losses: int, total: int) -> float:
    """The largest true difference that the score test does not reject."""
    plausible, rejected = (gains - losses) / total, 1.0
    for _ in range(_BISECTIONS):
        difference = (plausible + rejected) / 2
        variance = total * (2 * _likeliest_loss_rate(gains, losses, total, difference) + difference * (1 - difference))
        if (gains - losses - total * difference) ** 2 <= _Z**2 * variance:
            plausible = difference
        else:
            rejected = difference
    return plausible


def _likeliest_loss_rate(gains: int, losses: int, total: int, difference: float) -> float:
    """The chance of a loss that best explains the counts, given the true difference: the root of a quadratic."""
    linear = (2 * total - gains + losses) * difference - gains - losses
    constant = -losses * difference * (1 - difference)
    return (math.sqrt(max(0.0, linear**2 - 8 * total * constant)) - linear) / (4 * total)
