"""Keeps an evaluation's verdict with the hub's model that it is about, where it outlives the job."""

import json
import math
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from trainshed.db.jobs import JobRow
from trainshed.db.models import ModelNameRow, ModelRow
from trainshed.jobfolder.layout import read_end
from trainshed.services.context import Context
from trainshed.services.jobs import job_by_id
from trainshed.spec.model import ModelShare
from trainshed.spec.model_reference import is_hub_reference
from trainshed.spec.status import Status

_MAX_REPORT_BYTES = 2**22
_MAX_METRICS = 30


def run_record(ctx: Context, job_id: str) -> dict[str, Any]:
    """What a fine-tune has written about itself. Any value in it may be of any type."""
    try:
        record = json.loads(read_end(ctx.folder(job_id).run_record, _MAX_REPORT_BYTES))
    except (OSError, ValueError, RecursionError):
        return {}
    return record if isinstance(record, dict) else {}


def result_step(ctx: Context, job: JobRow) -> int | None:
    step = run_record(ctx, job.id).get("result_step") if job.spec["kind"] == "finetune" else None
    return step if type(step) is int and 0 <= step < 2**63 else job.attempts[-1].last_step


def evaluation_of_result(ctx: Context, session: Session, finetune: JobRow) -> dict[str, Any] | None:
    """The latest that has succeeded."""
    query = select(JobRow).where(JobRow.spec["finetune_job"].as_string() == finetune.id)
    query = query.where(JobRow.tenant_id == finetune.tenant_id, JobRow.status == Status.SUCCEEDED)
    job = session.scalar(query.order_by(JobRow.serial.desc()).limit(1))
    return _verdict(ctx, job) if job else None


def note_evaluation(ctx: Context, session: Session, job: JobRow) -> None:
    """For any job that succeeds. Another tenant's evaluation changes no card."""
    if job.spec["kind"] != "evaluation":
        return
    rows = _evaluated(ctx, session, job)
    if rows and (verdict := _verdict(ctx, job)):
        for row in rows:
            row.origin = row.origin | {"evaluation": verdict}


def _evaluated(ctx: Context, session: Session, job: JobRow) -> list[ModelRow]:
    own = select(ModelRow).join(ModelRow.named).where(ModelRow.tenant_id == job.tenant_id)
    if finetune := job.spec.get("finetune_job"):
        rows = session.scalars(own.where(ModelRow.job_id == finetune)).all()
        step = result_step(ctx, job_by_id(session, finetune)) if rows else None
        return [row for row in rows if row.origin.get("step") == step]
    if not is_hub_reference(model := job.spec.get("model", "")):
        return []
    name, _, version = model.partition("@")
    own = own.where(ModelNameRow.share != ModelShare.PLATFORM)
    return list(session.scalars(own.where(ModelNameRow.name == name, ModelRow.version == int(version))))


def _verdict(ctx: Context, job: JobRow) -> dict[str, Any] | None:
    """The job wrote the report, so only what has the expected form is taken from it."""
    try:
        report = json.loads(read_end(ctx.folder(job.id).report, _MAX_REPORT_BYTES))
        metrics = {
            name[:100]: {part: float(interval[part]) for part in ("value", "low", "high")}
            for name, interval in list(report["metrics"].items())[:_MAX_METRICS]
            if name.isprintable()
        }
        texts = {name: str(report[name])[:2000] for name in ("verdict", "summary") if report.get(name)}
    except (OSError, ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
        return None
    return {
        "job": job.id,
        "dataset": job.spec.get("dataset"),
        "baseline": job.spec.get("baseline"),
        "metrics": {name: each for name, each in metrics.items() if all(map(math.isfinite, each.values()))},
        **{name: "".join(c if c.isprintable() else " " for c in text) for name, text in texts.items()},
    }
