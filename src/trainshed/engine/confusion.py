"""Label tasks: telling one from its rows, and counting which label was answered for which. Standard library only."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from .confusion_image import draw_matrix
from .exact_match import comparable
from .output_folder import write_json
from .scoring import Answer, Sample

#: In a job's output folder.
FOLDER = "confusion"
MOST_LABELS, MOST_LABEL_CHARS = 1000, 100
_FEWEST_SAMPLES_PER_LABEL = 3  # on average
_MOST_EXAMPLES = 5


def find_labels(samples: Sequence[Sample]) -> list[str]:
    """Their references, if those are short and few enough to be the classes of a classifier."""
    labels = distinct_references(samples)
    most = min(MOST_LABELS, len(samples) // _FEWEST_SAMPLES_PER_LABEL)
    is_dialogue = any(turn["role"] not in ("system", "user") for sample in samples for turn in sample.prompt)
    has_tools = any(row.record.get("tools") for sample in samples for row in sample.rows)
    is_short = all(len(label) <= MOST_LABEL_CHARS for label in labels)
    return labels if 2 <= len(labels) <= most and is_short and not is_dialogue and not has_tools else []


def distinct_references(samples: Iterable[Sample]) -> list[str]:
    """Numbers come in their own order."""
    labels = {reference.strip() for sample in samples for reference in sample.references}
    return sorted(labels, key=lambda label: (len(label) if label.isdecimal() else MOST_LABEL_CHARS, label))


class Labels:
    def __init__(self, names: Iterable[str], lowercase: bool) -> None:
        self._lowercase = lowercase
        first: dict[str, str] = {}
        for name in names:
            first.setdefault(comparable(name, lowercase), name.strip())
        self.names = list(first.values())
        self._places = {key: place for place, key in enumerate(first)}

    def place(self, text: str) -> int:
        """What is no label comes after the last."""
        return self._places.get(comparable(text, self._lowercase), len(self.names))

    def cell(self, references: Sequence[str], answer: Answer) -> tuple[int, int]:
        """The right label's place and the answer's. Of several right ones, the one that was answered counts."""
        answered = self.place(answer.text) if answer.ending == "finished" else len(self.names)
        right = [self.place(reference) for reference in references]
        return answered if answered in right else right[0], answered

    def matrix(self, answered: Sequence[tuple[Sequence[str], Answer]]) -> dict[str, Any]:
        """From each sample's references and answer, as `spec.report.ConfusionMatrix` describes it."""
        size, others = len(self.names), Counter[str]()
        counts = [[0] * (size + 1) for _ in self.names]
        for references, answer in answered:
            right, given = self.cell(references, answer)
            counts[right][given] += 1
            if given == size:
                others[answer.text.strip()[:MOST_LABEL_CHARS]] += 1
        columns = [sum(column) for column in zip(*counts, strict=True)]
        figures = [_figures(name, counts[at][at], sum(counts[at]), columns[at]) for at, name in enumerate(self.names)]
        present = [each["f1"] for each in figures if each["samples"]]
        return {
            "samples": len(answered),
            "accuracy": 100 * sum(counts[at][at] for at in range(size)) / len(answered),
            "macro_f1": sum(present) / len(present),
            "labels": self.names,
            "counts": counts,
            "per_label": figures,
            "other_answers": [{"text": text, "samples": times} for text, times in others.most_common(_MOST_EXAMPLES)],
        }


def _figures(label: str, hits: int, samples: int, answers: int) -> dict[str, Any]:
    return {
        "label": label,
        "samples": samples,
        "precision": 100 * hits / answers if answers else None,
        "recall": 100 * hits / samples if samples else None,
        "f1": 200 * hits / (samples + answers) if samples else None,
    }


def save_matrix(output: Path, name: str, matrix: Mapping[str, Any]) -> None:
    """The image comes first, since the data's file tells that both are there."""
    (output / FOLDER).mkdir(exist_ok=True)
    (output / FOLDER / f"{name}.svg").write_text(
        draw_matrix(name, matrix["labels"], matrix["counts"]), encoding="utf-8"
    )
    write_json(output / FOLDER / f"{name}.json", matrix)
