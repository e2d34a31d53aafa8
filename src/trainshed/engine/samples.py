"""The samples that an evaluation scores: rows grouped by their prompt. Standard library only."""

from collections.abc import Iterable, Sequence

from .records import Row, seeded_rank
from .scoring import Sample


def group_rows(rows: Iterable[Row]) -> list[Sample]:
    samples: dict[str, Sample] = {}
    for row in rows:
        sample = samples.setdefault(row.prompt_key, Sample(row.line, row.prompt, []))
        sample.rows.append(row)
        if answered := row.with_right_answer():
            sample.references.append(answered.record["messages"][-1].get("content") or "")
    return list(samples.values())


def draw(samples: Sequence[Sample], limit: int | None, seed: int) -> list[Sample]:
    """At most `limit`, drawn at random and listed by line."""
    shuffled = sorted(
        samples, key=lambda each: seeded_rank(each.rows[0].prompt_key if each.rows else str(each.line), seed)
    )
    return sorted(shuffled[:limit], key=lambda each: each.line)
