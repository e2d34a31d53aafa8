"""The contents of report.json and samples.jsonl."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from .output import count
from .scoring import Metric, Sample, Scores
from .verdict import Result, missing_note, summary, verdict, weigh

_MOST_REGRESSIONS = 10


def build_report(samples: Sequence[Sample], scores: Sequence[Scores], seed: int) -> dict[str, Any]:
    results = weigh([metric for each in scores for metric in each.metrics], seed)
    compared = "baseline" in results[0].metric.values

    def figures(key: str) -> dict[str, Any]:
        return {result.metric.name: asdict(result.estimates[key]) for result in results if result.estimates}

    return {
        "samples": len(samples),
        "metrics": figures("model"),
        "baseline": figures("baseline") if compared else None,
        "difference": figures("difference") if compared else None,
        "verdict": verdict(results),
        "summary": summary(results, len(samples)),
        "warnings": [
            *(warning for each in scores for warning in each.warnings),
            *(
                f"{missing_note(result)} That figure is of the rest."
                for result in results
                if result.missing and result.is_valid
            ),
            *_length_warnings(samples),
        ],
        "about": {result.metric.name: _about(result) for result in results},
        "seed": seed,
        "regression_rows": _regressions(samples, [result.metric for result in results]) if compared else [],
        **{key: section for each in scores for key, section in each.sections.items()},
    }


def sample_record(index: int, sample: Sample, scores: Sequence[Scores]) -> dict[str, Any]:
    metrics = [metric for each in scores for metric in each.metrics]
    record: dict[str, Any] = {"row": sample.line, "prompt": sample.prompt, "references": sample.references}
    for role in metrics[0].values:
        answer = sample.answers.get(role)
        record[role] = {
            "prediction": answer and answer.text,
            "ending": answer and answer.ending,
            "scores": {metric.name: _finite(metric.values[role][index]) for metric in metrics},
        }
    record["details"] = {key: value for each in scores if each.details for key, value in each.details[index].items()}
    return record


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def _about(result: Result) -> dict[str, Any]:
    metric = result.metric
    return {
        "title": metric.title,
        "percent": metric.percent,
        "lower_is_better": metric.lower_is_better,
        "signature": metric.signature,
        "scored": result.scored,
        "missing": result.missing,
        "finding": result.finding if result.is_valid else None,
        "p_value": result.chance,
    }


def _regressions(samples: Sequence[Sample], metrics: Sequence[Metric]) -> list[int]:
    """The samples on which the model fell furthest behind by the leading metric. The others break ties."""
    changes = [(tuple(_gain(metric, index) for metric in metrics), sample.line) for index, sample in enumerate(samples)]
    return [line for gains, line in sorted(changes)[:_MOST_REGRESSIONS] if gains[0] < 0]


def _gain(metric: Metric, index: int) -> float:
    model, baseline = _finite(metric.values["model"][index]), _finite(metric.values["baseline"][index])
    if model is None or baseline is None:
        return 0
    return baseline - model if metric.lower_is_better else model - baseline


def _length_warnings(samples: Sequence[Sample]) -> list[str]:
    warnings, total = [], count(len(samples), "sample")
    for role in samples[0].answers:
        endings = [sample.answers[role].ending for sample in samples]
        if too_long := endings.count("too_long"):
            warnings.append(
                f"The {role}'s context is too short for {too_long:,} of the {total}; they count as unanswered."
            )
        # An untuned baseline is expected to ramble, so only the model's own cut-off answers are worth a warning.
        if role == "model" and (cut_off := endings.count("cut_off")):
            warnings.append(f"On {cut_off:,} of the {total} the model's answer was cut off at the limit of tokens.")
    return warnings
