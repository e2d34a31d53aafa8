"""The samples that an evaluation scores: rows grouped by their prompt, or lines of predictions."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from .errors import JobError
from .output import count
from .predictions import read_predictions
from .records import Row, TrainedPrompts, read_rows, seeded_rank
from .scoring import Sample


def read_samples(config: Mapping[str, Any]) -> list[Sample]:
    if not config["predictions_file"]:
        return group_rows(read_rows(Path(config["dataset_file"])))
    baseline = config["baseline_predictions_file"]
    return read_predictions(Path(config["predictions_file"]), Path(baseline) if baseline else None)


def group_rows(rows: Iterable[Row]) -> list[Sample]:
    samples: dict[str, Sample] = {}
    for row in rows:
        sample = samples.setdefault(row.prompt_key, Sample(row.line, row.prompt, []))
        sample.rows.append(row)
        if answered := row.with_right_answer():
            turn = answered.record["messages"][-1]
            # Once a model's template is known, a call is written as that writes it.
            sample.references.append(
                turn.get("content") or (json.dumps(turn["tool_calls"]) if turn.get("tool_calls") else "")
            )
    return list(samples.values())


def draw(samples: Sequence[Sample], limit: int | None, seed: int) -> list[Sample]:
    """At most `limit`, drawn at random and listed by line."""
    shuffled = sorted(
        samples, key=lambda each: seeded_rank(each.rows[0].prompt_key if each.rows else str(each.line), seed)
    )
    return sorted(shuffled[:limit], key=lambda each: each.line)


def usable_samples(
    config: Mapping[str, Any], given: Sequence[Sample], needs: frozenset[str], trained: TrainedPrompts
) -> tuple[list[Sample], list[str]]:
    """Those that can be scored, and a sentence for each kind that is left out."""
    answered = [sample for sample in given if sample.references or "references" not in needs]
    if config["predictions_file"] and len(answered) < len(given):
        line = next(sample.line for sample in given if not sample.references)
        message = f'predictions: line {line} has no "references" to compare with. Give a list of the right answers.'
        raise JobError(message, "predictions")
    usable = [sample for sample in answered if config["include_trained_rows"] or not was_trained(sample, trained)]
    if not answered:
        message = "No row has a right answer to compare with. Name a `dataset` of prompts and answers."
        raise JobError(message, "dataset")
    if not usable:
        message = "The model was trained on every row. Name another `dataset`, or set `include_trained_rows: true`."
        raise JobError(message, "dataset")
    notes = []
    if unanswered := len(given) - len(answered):
        notes.append(f"Left out: {count(unanswered, 'prompt')} with no right answer.")
    if seen := len(answered) - len(usable):
        notes.append(
            f"Left out: {count(seen, 'prompt')} that the model was trained on; `include_trained_rows` keeps them."
        )
    return usable, notes


def was_trained(sample: Sample, trained: TrainedPrompts) -> bool:
    return bool(sample.rows) and sample.rows[0] in trained
