"""The contents of report.json and samples.jsonl."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from .output import count
from .scoring import Ending, Metric, Role, Sample, Scores
from .verdict import Result, missing_note, summary, verdict, weigh

_MOST_REGRESSIONS = 10
_MOST_CHARS, _MOST_ITEMS = 2000, 10
_FEWEST_SAMPLES = 30


def build_report(
    samples: Sequence[Sample], scores: Sequence[Scores], seed: int, *, free_text: bool = False
) -> dict[str, Any]:
    """With `free_text`, an answer that was cut off is scored as far as it got."""
    groups = _repetitions(samples)
    results = weigh([metric for each in scores for metric in each.metrics], seed, groups=groups)
    roles = results[0].metric.values.keys()
    compared = "baseline" in roles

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
            *_repetition_warnings(groups),
            *_length_warnings(samples, free_text),
        ],
        "about": {result.metric.name: _about(result) for result in results},
        "seed": seed,
        "too_long": _endings(samples, roles, "too_long"),
        "cut_off": _endings(samples, roles, "cut_off"),
        "regressions": _regressions(samples, scores) if compared else [],
        **{key: section for each in scores for key, section in each.sections.items()},
    }


def sample_record(index: int, sample: Sample, scores: Sequence[Scores]) -> dict[str, Any]:
    metrics = [metric for each in scores for metric in each.metrics]
    record: dict[str, Any] = {"row": sample.line, "prompt": sample.prompt, "references": sample.references}
    for role in metrics[0].values:
        answer = sample.answers.get(role)
        record[role] = {
            "prediction": answer and answer.text,
            "ending": _ending(sample, role),
            "scores": {metric.name: _finite(metric.values[role][index]) for metric in metrics if metric.per_sample},
        }
    record["details"] = {key: value for each in scores if each.details for key, value in each.details[index].items()}
    return record


def _repetitions(samples: Sequence[Sample]) -> list[int]:
    """A number for each, the same for lines of predictions that repeat one prompt. Empty if none do.

    A prompt with several answers is left alone: it may be only an instruction, without what it was applied to.
    """
    prompts = [json.dumps(each.prompt) if each.prompt and not each.rows else at for at, each in enumerate(samples)]
    answers: defaultdict[str | int, set[object]] = defaultdict(set)
    for prompt, sample in zip(prompts, samples, strict=True):
        answers[prompt].add(tuple(sample.answers.values()))
    keys = [prompt if len(answers[prompt]) == 1 else at for at, prompt in enumerate(prompts)]
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    return [numbers[key] for key in keys] if len(numbers) < len(keys) else []


def _repetition_warnings(groups: Sequence[int]) -> list[str]:
    if not groups:
        return []
    return [
        f"Of the {len(groups):,} lines, the intervals and the verdict count {max(groups) + 1:,}: the others repeat a "
        'prompt with the same answers. To score an answer against several references, list them all in "references".'
    ]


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


def _regressions(samples: Sequence[Sample], scores: Sequence[Scores]) -> list[dict[str, Any]]:
    """The samples on which the model fell furthest behind by the leading metric. The others break ties."""
    metrics = [metric for each in scores for metric in each.metrics]
    changes = sorted((tuple(_gain(metric, index) for metric in metrics), index) for index in range(len(samples)))
    worst = [index for gains, index in changes[:_MOST_REGRESSIONS] if gains[0] < 0]
    return [_shortened(sample_record(index, samples[index], scores)) for index in worst]


def _gain(metric: Metric, index: int) -> float:
    model, baseline = _finite(metric.values["model"][index]), _finite(metric.values["baseline"][index])
    if model is None or baseline is None:
        return 0
    return baseline - model if metric.lower_is_better else model - baseline


def _shortened(value: Any) -> Any:
    """samples.jsonl has the whole of it."""
    if isinstance(value, dict):
        return {key: _shortened(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_shortened(item) for item in value[-_MOST_ITEMS:]]
    return f"{value[:_MOST_CHARS]}…" if isinstance(value, str) and len(value) > _MOST_CHARS else value


def _ending(sample: Sample, role: Role) -> Ending | None:
    if answer := sample.answers.get(role):
        return answer.ending
    return "too_long" if any(None in readings for readings in sample.readings.get(role, {}).values()) else None


def _endings(samples: Sequence[Sample], roles: Iterable[Role], ending: Ending) -> dict[Role, int]:
    return {role: sum(_ending(sample, role) == ending for sample in samples) for role in roles}


def _length_warnings(samples: Sequence[Sample], free_text: bool) -> list[str]:
    warnings, total, roles = [], count(len(samples), "sample"), samples[0].answers
    for role, times in _endings(samples, roles, "too_long").items():
        if times:
            warnings.append(
                f"The {role}'s context is too short for {times:,} of the {total}; they count as unanswered."
            )
    for role, times in _endings(samples, roles, "cut_off").items():
        if times and free_text:
            warnings.append(f"On {times:,} of the {total} the {role}'s answer was cut off at `max_new_tokens`.")
        # An untuned baseline is expected to ramble where a short answer is wanted.
        elif times and role == "model":
            warnings.append(f"On {times:,} of the {total} the model's answer ran on and was cut off; it is wrong.")
    if len(samples) < _FEWEST_SAMPLES:
        warnings.append(f"With only {total}, the intervals are rough, and only a large difference can show.")
    return warnings
