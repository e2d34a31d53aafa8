"""Sets jobs side by side."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from trainshed.services.context import Caller, Context
from trainshed.services.jobs import look_up_job
from trainshed.services.reports import get_report
from trainshed.services.results import get_metrics
from trainshed.spec.changes import by_path
from trainshed.spec.comparison import MAX_COMPARED, ComparedJob, Comparison, Measure
from trainshed.spec.errors import Conflict, InvalidInput, NotFound
from trainshed.spec.metrics import common_name, find_series
from trainshed.spec.replies import Job

#: Where these differ, the losses were measured on other rows or mean something else.
_DECIDE_THE_LOSS = (
    *("kind", "dataset", "stage", "model", "parameters.val_size"),
    *(f"overrides.{name}" for name in ("template", "train_on_prompt", "mask_history", "pref_loss", "pref_beta")),
)


def compare_jobs(ctx: Context, caller: Caller, references: Sequence[str], project: str | None) -> Comparison:
    if len(references) > MAX_COMPARED:
        raise InvalidInput(f"At most {MAX_COMPARED} jobs can be compared, not {len(references)}.", field="job")
    found = (look_up_job(ctx, caller, reference, project) for reference in references)
    jobs = list({job.id: job for job in found}.values())
    if len(jobs) < 2:
        raise InvalidInput("Name at least two different jobs to compare.", field="job")
    measures = [_measures(ctx, caller, job) for job in jobs]
    bests = [each["val_loss"].best if "val_loss" in each else None for each in measures]
    compared = [
        ComparedJob(
            id=job.id,
            name=job.name,
            status=job.status,
            run_seconds=job.run_seconds,
            rank=best and 1 + sum(other.value < best.value for other in bests if other),
            best_val_loss=best,
            settings=settings,
            metrics=metrics,
        )
        for job, settings, metrics, best in zip(jobs, _differences(jobs), measures, bests, strict=True)
    ]
    compared.sort(key=lambda job: job.rank or len(jobs) + 1)
    return Comparison(jobs=compared, warnings=_warnings([job for job in compared if job.rank]))


def _measures(ctx: Context, caller: Caller, job: Job) -> dict[str, Measure]:
    series, measures = get_metrics(ctx, caller, job.id, max_points=2).series, {}
    for name in dict.fromkeys(common_name(each.name) for each in series):
        if found := find_series(series, name):
            measures[name] = Measure(last=found.values[-1], best=found.best, diverged_at=found.diverged_at)
    with suppress(NotFound, Conflict):  # it has no report, or none yet
        for name, score in get_report(ctx, caller, job.id).metrics.items():
            measures[f"report.{name}"] = Measure(last=score.value)
    return measures


def _differences(jobs: Sequence[Job]) -> list[dict[str, Any]]:
    settings = [by_path({key: value for key, value in job.spec.items() if key != "name"}) for job in jobs]
    paths = dict.fromkeys(path for each in settings for path in each)
    differing = [path for path in paths if _differ(settings, path)]
    return [{path: each.get(path) for path in differing} for each in settings]


def _differ(settings: Sequence[Mapping[str, Any]], path: str) -> bool:
    # As text, since Python holds true and 1 equal, and a script does not.
    return len({json.dumps(each.get(path), sort_keys=True) for each in settings}) > 1


def _warnings(ranked: Sequence[ComparedJob]) -> list[str]:
    if not ranked:
        return ["None of the jobs has a validation loss, so they are not ranked. Log one as val_loss or eval_loss."]
    settings = [job.settings for job in ranked]
    paths = [path for path in settings[0] if path in _DECIDE_THE_LOSS or path.startswith("inputs.")]
    differing = [path for path in paths if _differ(settings, path)]
    # Without a dataset to evaluate on, test rows are drawn first, and validation gets other rows.
    if len({each.get("evaluate.dataset") is None for each in settings}) > 1:
        differing.append("evaluate.dataset")
    if differing:
        return [f"The ranked jobs differ in {', '.join(differing)}, so their losses may not be comparable."]
    return []
