"""The report as rows for a spreadsheet, and as one JSON document."""

import json
from collections.abc import Iterable, Iterator, Sequence

from trainshed.spec.report import Report, Sample

_PARTS = ("value", "low", "high")


def metric_rows(report: Report) -> Iterator[Sequence[object]]:
    groups = {"model": report.metrics, "baseline": report.baseline, "difference": report.difference}
    present = {group: figures for group, figures in groups.items() if figures is not None}
    facts = ("finding", "p_value", "lower_is_better", "scored", "missing", "signature")
    yield ["metric", *(f"{group}_{part}" for group in present for part in _PARTS), *facts, "verdict"]
    for name in report.metrics:
        numbers = (getattr(figures[name], part) for figures in present.values() for part in _PARTS)
        yield [name, *numbers, *(getattr(report.facts(name), fact) for fact in facts), report.verdict]


def sample_rows(report: Report, metrics: Sequence[str], samples: Iterable[Sample]) -> Iterator[Sequence[object]]:
    """Several references share a cell, with an empty line between them."""
    roles = ("model",) if report.baseline is None else ("model", "baseline")
    columns = (f"{role}_{column}" for role in roles for column in ("prediction", "ending", *metrics))
    yield ["row", "prompt", "references", *columns, "details"]
    for sample in samples:
        row: list[object] = [sample.row, sample.prompt_text, "\n\n".join(sample.references)]
        for outcome in (getattr(sample, role) for role in roles):
            own = [outcome.prediction, outcome.ending, *map(outcome.scores.get, metrics)] if outcome else None
            row += own or [None] * (2 + len(metrics))
        yield [*row, json.dumps(sample.details, ensure_ascii=False) if sample.details else None]


def json_chunks(report: Report, samples: Iterable[Sample]) -> Iterator[bytes]:
    yield report.model_dump_json(exclude={"items"}).removesuffix("}").encode() + b',"items":['
    for place, sample in enumerate(samples):
        yield (b",\n" if place else b"\n") + sample.model_dump_json().encode()
    yield b"\n]}\n"
