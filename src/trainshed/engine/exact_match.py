"""Accuracy: the share of answers that equal a reference. Standard library only."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from .scoring import Metric, Role, Sample, Scores


def comparable(text: str, lowercase: bool) -> str:
    """An accented letter is the same whether it is stored as one character or as two."""
    return unicodedata.normalize("NFC", text.strip().lower() if lowercase else text.strip())


@dataclass(frozen=True)
class Accuracy:
    lowercase: bool
    needs = frozenset({"references", "exact_answers"})

    def check(self, samples: Sequence[Sample], roles: Sequence[Role]) -> None:
        """Any reference will do."""

    def score(self, samples: Sequence[Sample], roles: Sequence[Role]) -> Scores:
        values = {role: [100.0 * self._is_right(sample, role) for sample in samples] for role in roles}
        return Scores([Metric("accuracy", "accuracy", values, percent=True)])

    def _is_right(self, sample: Sample, role: Role) -> bool:
        answer = sample.answers[role]
        references = {comparable(reference, self.lowercase) for reference in sample.references_for(role)}
        # An unfinished answer may so far read like the reference, and would have gone on.
        return answer.ending == "finished" and comparable(answer.text, self.lowercase) in references
