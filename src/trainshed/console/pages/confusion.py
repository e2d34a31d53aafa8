"""A confusion matrix with its commonest mistakes and each label's figures. The browser draws it: see confusion.js."""

import json

from trainshed.console.kit.basics import element
from trainshed.spec.confusion import ConfusionMatrix

_MOST_LABELS_DRAWN = 100
_MISTAKES_LISTED = 10


def confusion_matrix(matrix: ConfusionMatrix) -> None:
    """It fills the width of a card or a wide dialog."""
    size = len(matrix.labels)
    cells = [(row, at, times) for row, counts in enumerate(matrix.counts) for at, times in enumerate(counts) if times]
    mistakes = sorted((cell for cell in cells if cell[0] != cell[1]), key=lambda cell: -cell[2])
    involved = dict.fromkeys([*(label for cell in mistakes for label in cell[:2] if label < size), *range(size)])
    drawn = {*[*involved][:_MOST_LABELS_DRAWN]}
    data = matrix.model_dump(include={"samples", "accuracy", "macro_f1", "per_label", "other_answers"})
    data["drawn"] = sorted(drawn)
    data["cells"] = [cell for cell in cells if cell[0] in drawn and (cell[1] in drawn or cell[1] == size)]
    data["mistakes"] = mistakes[:_MISTAKES_LISTED]
    element("shed-confusion", json=json.dumps(data))
