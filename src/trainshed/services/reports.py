"""An evaluation's report, its samples and its files; and the confusion matrices of any job."""

from collections.abc import Iterator
from contextlib import contextmanager

from trainshed.db.jobs import JobRow
from trainshed.engine.confusion_image import draw_matrix
from trainshed.jobfolder import reports as files
from trainshed.reports.page import page_chunks
from trainshed.reports.tables import json_chunks, metric_rows, sample_rows
from trainshed.services.context import Caller, Context
from trainshed.services.jobs import find_job
from trainshed.spec.confusion import ConfusionMatrix, ConfusionSummary
from trainshed.spec.errors import Conflict, InvalidInput, NotFound
from trainshed.spec.replies import Page
from trainshed.spec.report import Report, ReportFile, Sample
from trainshed.spec.spreadsheet import csv_chunks
from trainshed.spec.status import ENDED, Status

_PAGE_BYTES = 2**23


def get_report(ctx: Context, caller: Caller, job_id: str) -> Report:
    """An evaluation's report; for a fine-tune, that of the evaluation which it queued."""
    job = _evaluation(ctx, caller, job_id)
    folder = ctx.folder(job.id)
    with _reading(job.id, "report"):
        matrices = (each for each in files.list_matrices(folder, with_paths=caller.local) if each.step is None)
        confusion = {each.name: files.read_matrix(folder, each) for each in matrices}
        known = {"job": job.id, "subject": _subject(job), "confusion": confusion}
        return Report.model_validate(files.read_report(folder) | known)


def list_samples(ctx: Context, caller: Caller, job_id: str, limit: int, cursor: str | None) -> Page[Sample]:
    job = _evaluation(ctx, caller, job_id)
    unknown = InvalidInput("cursor: give the `next_cursor` of the page before.", field="cursor")
    if cursor is not None and not (cursor.isascii() and cursor.isdigit() and len(cursor) <= 12):
        raise unknown
    items: list[Sample] = []
    start = end = int(cursor or 0)
    with _reading(job.id, "samples.jsonl"):
        try:
            for sample, after in files.read_samples(ctx.folder(job.id), start):
                if len(items) == limit or end - start > _PAGE_BYTES:
                    return Page(items=items, next_cursor=str(end))
                items.append(sample)
                end = after
        except ValueError:
            if start and not items:
                raise unknown from None
            raise
    return Page(items=items)


def report_file(ctx: Context, caller: Caller, job_id: str, name: ReportFile) -> tuple[str, Iterator[bytes]]:
    """The evaluation's id, and the file. It is made here from checked data, since a page that a job wrote could run."""
    report = get_report(ctx, caller, job_id)
    if name == "metrics.csv":
        return report.job, csv_chunks(metric_rows(report))
    folder = ctx.folder(report.job)
    # Once in advance, since a reply that has begun can no longer say what is wrong.
    with _reading(report.job, "samples.jsonl"):
        scored = dict.fromkeys(metric for sample, _ in files.read_samples(folder) for metric in sample.model.scores)
    samples = (sample for sample, _ in files.read_samples(folder))
    if name == "samples.csv":
        return report.job, csv_chunks(sample_rows(report, [each for each in report.about if each in scored], samples))
    return report.job, (page_chunks if name == "report.html" else json_chunks)(report, samples)


def list_matrices(ctx: Context, caller: Caller, job_id: str) -> Page[ConfusionSummary]:
    with ctx.db.read() as session:
        job = find_job(session, caller, job_id)
    return Page(items=matrices_of(ctx, caller, job))


def matrices_of(ctx: Context, caller: Caller, job: JobRow) -> list[ConfusionSummary]:
    is_scored = job.spec["kind"] in ("finetune", "evaluation")
    return files.list_matrices(ctx.folder(job.id), with_paths=caller.local) if is_scored else []


def get_matrix(ctx: Context, caller: Caller, job_id: str, which: str) -> ConfusionMatrix:
    """`which` is a matrix's name, a step, or `last`: a fine-tune's latest, or that of an evaluation's model."""
    found = list_matrices(ctx, caller, job_id).items
    if not found:
        raise NotFound(
            f"Job {job_id} has no confusion matrix. A fine-tune on a label task has one for each checkpoint, if it has "
            "validation rows; an evaluation of a label task has one when it has succeeded.",
            code="no_confusion_matrix",
        )
    named = {"last": found[0] if found[0].step is None else found[-1]} | {each.name: each for each in found}
    if (summary := named.get(which) or named.get(f"step-{which}")) is None:
        known = ", ".join(each.name.removeprefix("step-") for each in found[-20:])
        message = f"Job {job_id} has no confusion matrix for {which[:50]!r}. Those it has: {known}."
        raise NotFound(message, code="no_confusion_matrix")
    with _reading(job_id, f"confusion matrix {summary.name}"):
        return files.read_matrix(ctx.folder(job_id), summary)


def matrix_image(ctx: Context, caller: Caller, job_id: str, which: str) -> str:
    """Drawn afresh from the data: the job's own file could hold a script."""
    matrix = get_matrix(ctx, caller, job_id, which)
    return draw_matrix(matrix.name, matrix.labels, matrix.counts)


def _evaluation(ctx: Context, caller: Caller, job_id: str) -> JobRow:
    with ctx.db.read() as session:
        job = find_job(session, caller, job_id)
        if job.evaluation_job_id is not None:
            job = find_job(session, caller, job.evaluation_job_id)
    if job.spec["kind"] != "evaluation" and ("evaluate" not in job.spec or job.status == Status.SUCCEEDED):
        raise NotFound(
            f"Job {job.id} has no report. One comes from `kind: evaluation`, or from `evaluate:` in a fine-tune.",
            code="no_report",
        )
    if job.status != Status.SUCCEEDED:
        advice = f"See `trainshed job explain {job.id}`" if job.status in ENDED else "Wait with `job report --wait`"
        raise Conflict(f"There is no report: {job.spec['kind']} {job.id} is {job.status}. {advice}.", code="no_report")
    return job


def _subject(job: JobRow) -> dict[str, str]:
    spec = job.spec
    implied = {}
    if tuned := spec.get("finetune_job"):
        implied = {
            "model": f"the result of fine-tune {tuned}",
            "baseline": "the model that it began with",
            "dataset": "the rows that it held out",
        }
    files = {"model": spec.get("predictions"), "baseline": spec.get("baseline_predictions")}
    implied |= {role: f"predictions {digest[:19]}" for role, digest in files.items() if digest}
    return {"name": job.name} | implied | {key: spec[key] for key in ("model", "baseline", "dataset") if key in spec}


@contextmanager
def _reading(job_id: str, what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError):
        message = f"The {what} in the output of {job_id} is missing or damaged. Resubmit that job."
        raise Conflict(message, code="no_report") from None
