"""The metrics for which a model reads given answers and writes none: perplexity, and the ranking of pairs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from .errors import JobError
from .scoring import Metric, Pooled, Reading, Role, Sample, Scores

_UNREAD: dict[str, Any] = {
    "missing_because": "too long for the context, or the model's output is not a number",
    "most_missing": 0.5,
}
_LARGEST_EXPONENT = 700


class Perplexity:
    needs = frozenset({"references", "likelihoods"})

    def check(self, samples: Sequence[Sample], roles: Sequence[Role]) -> None:
        """Any reference will do."""

    def score(self, samples: Sequence[Sample], roles: Sequence[Role]) -> Scores:
        import numpy as np

        sums = {role: [_loss_and_tokens(sample.readings[role]["reference"]) for sample in samples] for role in roles}
        values = {
            role: [math.exp(min(loss / tokens, _LARGEST_EXPONENT)) if tokens else None for loss, tokens in given]
            for role, given in sums.items()
        }
        pooled = Pooled({role: np.array(given, dtype=float) for role, given in sums.items()}, _perplexity)
        metric = Metric("perplexity", "perplexity", values, lower_is_better=True, pooled=pooled, **_UNREAD)
        if all(len({tokens for _, tokens in each} - {0}) <= 1 for each in zip(*sums.values(), strict=True)):
            return Scores([metric])
        warning = (
            "The model and its baseline split the references into different tokens, so their perplexities cannot be "
            "compared, and have no say in the verdict."
        )
        return Scores([replace(metric, decides=False)], warnings=[warning])


def _loss_and_tokens(readings: Sequence[Reading | None]) -> tuple[float, int]:
    read = _all_read(readings)
    return -sum(each.value for each in read), sum(each.tokens for each in read)


def _all_read(readings: Sequence[Reading | None]) -> list[Reading]:
    """All or none, so that both models are scored on the same rows."""
    read = [each for each in readings if each is not None and math.isfinite(each.value)]
    return read if len(read) == len(readings) else []


def _perplexity(sums: Any) -> Any:
    import numpy as np

    from .resampling import ratio

    return np.exp(ratio(sums).clip(max=_LARGEST_EXPONENT))


@dataclass(frozen=True)
class PairRanking:
    #: The roles whose model is a reward model.
    rewarding: frozenset[Role]
    needs = frozenset({"references", "pairs"})

    def check(self, samples: Sequence[Sample], roles: Sequence[Role]) -> None:
        if other := next((row for sample in samples for row in sample.rows if row.form != "pairs"), None):
            raise JobError(
                f"The dataset does not suit the metric preference: row {other.line} has no chosen and rejected "
                "answer. Name a dataset of preference pairs.",
                "dataset",
            )

    def score(self, samples: Sequence[Sample], roles: Sequence[Role]) -> Scores:
        pairs = {role: [_pairs(sample, role) for sample in samples] for role in roles}
        margins = {role: [[self._margin(role, *pair) for pair in each] for each in pairs[role]] for role in roles}
        by = ", ".join(f"{role}:{'reward' if role in self.rewarding else 'mean log-probability'}" for role in roles)
        metrics = [_share("preference", "the share of pairs ranked rightly", margins, by)]
        if "baseline" in roles and not self.rewarding:
            # What DPO trains. It can move nearly every pair the right way while few change their order.
            shifts = [
                [(a.value - b.value) - (c.value - d.value) for (a, b), (c, d) in zip(own, other, strict=False)]
                for own, other in zip(pairs["model"], pairs["baseline"], strict=True)
            ]
            moved: dict[Role, list[list[float]]] = {"model": shifts, "baseline": [[0] * len(each) for each in shifts]}
            title = "the share of pairs moved towards the chosen answer"
            metrics.append(_share("preference_shift", title, moved, "log-probability less the baseline's"))
        details = [
            {
                "rejected": [row.record["rejected"].get("content") for row in sample.rows],
                "margins": {role: margins[role][index] for role in roles},
            }
            for index, sample in enumerate(samples)
        ]
        return Scores(metrics, details)

    def _margin(self, role: Role, chosen: Reading, rejected: Reading) -> float:
        if role in self.rewarding:
            return chosen.value - rejected.value
        # For each token, or the shorter answer would nearly always win.
        return chosen.value / chosen.tokens - rejected.value / rejected.tokens


def _pairs(sample: Sample, role: Role) -> list[tuple[Reading, Reading]]:
    chosen, rejected = (_all_read(sample.readings[role][side]) for side in ("chosen", "rejected"))
    return list(zip(chosen, rejected, strict=False))


def _share(name: str, title: str, margins: Mapping[Role, Sequence[Sequence[float]]], signature: str) -> Metric:
    """Of the margins that are positive. A tie counts half."""
    import numpy as np

    from .resampling import ratio

    points = {
        role: [[100 if margin > 0 else 0 if margin < 0 else 50 for margin in each] for each in given]
        for role, given in margins.items()
    }
    values = {role: [fmean(each) if each else None for each in given] for role, given in points.items()}
    metric = Metric(name, title, values, percent=True, signature=signature, **_UNREAD)
    if all(len(each) <= 1 for each in points["model"]):
        return metric
    sums = {role: np.array([[sum(each), len(each)] for each in given], dtype=float) for role, given in points.items()}
    return replace(metric, pooled=Pooled(sums, ratio))
