"""Macro-F1 and the confusion matrices of a label task."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .confusion import Labels
from .errors import JobError
from .output import count
from .scoring import Metric, Pooled, Role, Sample, Scores

_MOST_NAMED = 5


@dataclass(frozen=True)
class Classification:
    labels: Labels
    decides: bool
    needs = frozenset({"references", "exact_answers"})

    def check(self, samples: Sequence[Sample], roles: Sequence[Role]) -> None:
        for sample in samples:
            for reference in sample.references:
                if self.labels.place(reference) == len(self.labels.names):
                    raise JobError(
                        f"labels: the right answer of row {sample.line}, {reference.strip()[:100]!r}, is not among "
                        "them. Add it, or correct the row.",
                        "labels",
                    )

    def score(self, samples: Sequence[Sample], roles: Sequence[Role]) -> Scores:
        import numpy as np

        size, matrices = len(self.labels.names), {}
        # For each label: whether it is right, whether it was answered, and both.
        statistics = {role: np.zeros((len(samples), 3, size + 1), dtype=np.int8) for role in roles}
        for role in roles:
            answered = [(sample.references, sample.answers[role]) for sample in samples]
            matrices[role] = self.labels.matrix(answered)
            for marks, (right, given) in zip(
                statistics[role], (self.labels.cell(*each) for each in answered), strict=True
            ):
                marks[0, right], marks[1, given], marks[2, right] = 1, 1, right == given
        values = {role: (100.0 * marks[:, 2].sum(axis=1)).tolist() for role, marks in statistics.items()}
        vectors = {role: marks.reshape(len(samples), -1) for role, marks in statistics.items()}
        pooled = Pooled(vectors, _macro_f1, runs_low=True)
        metric = Metric(
            "macro_f1", "macro-F1", values, percent=True, decides=self.decides, per_sample=False, pooled=pooled
        )
        return Scores([metric], warnings=self._warnings(matrices["model"]), sections={"confusion": matrices})

    def _warnings(self, matrix: dict[str, Any]) -> list[str]:
        warnings = []
        if absent := [each["label"] for each in matrix["per_label"] if not each["samples"]]:
            named = ", ".join(map(repr, absent[:_MOST_NAMED])) + (", ..." if len(absent) > _MOST_NAMED else "")
            which = f"the label {named}" if len(absent) == 1 else f"any of {len(absent):,} labels ({named})"
            warnings.append(f"No sample has {which}, which macro-F1 therefore leaves out.")
        if others := sum(row[-1] for row in matrix["counts"]):
            example = matrix["other_answers"][0]["text"]
            warnings.append(
                f"On {others:,} of the {count(matrix['samples'], 'sample')} the model's answer is no label, "
                f"such as {example!r}."
            )
        return warnings


def _macro_f1(sums: Any) -> Any:
    """Over the labels that some sample has."""
    right, answered, hits = sums.reshape(len(sums), 3, -1).transpose(1, 0, 2)
    return (200 * hits / (right + answered).clip(min=1)).sum(axis=1) / (right > 0).sum(axis=1)
