"""The report's page: the verdict, each metric with its interval, and beneath them the evidence."""

import asyncio
from collections.abc import Callable
from functools import partial

from trainshed.console import addresses
from trainshed.console.kit.basics import Tone, button_link, card, cluster, element, empty, icon, notice, stack, text
from trainshed.console.kit.live import Task
from trainshed.console.kit.menus import menu
from trainshed.console.kit.page import heading, page
from trainshed.console.kit.tabs import query_select, tabs
from trainshed.console.kit.transfers import download
from trainshed.console.kit.values import Facts, Text
from trainshed.console.kit.visit import Visit
from trainshed.console.pages.confusion import confusion_matrix
from trainshed.console.pages.report.metrics import TONES, draw_metrics
from trainshed.console.pages.report.samples import draw_regressions, draw_samples
from trainshed.spec.errors import TrainshedError
from trainshed.spec.replies import Job
from trainshed.spec.report import VERDICTS, Report, ReportFile
from trainshed.spec.roles import Role
from trainshed.spec.status import Status
from trainshed.spec.units import count

_FILES: dict[ReportFile, str] = {
    "report.html": "One page (HTML)",
    "report.json": "Everything (JSON)",
    "metrics.csv": "Metrics (CSV)",
    "samples.csv": "Samples (CSV)",
}
_SYMBOLS: dict[Tone, str] = {"good": "trending_up", "bad": "trending_down", "warn": "error_outline"}
_POLL_SECONDS = 2


@page("/jobs/{job_id}/report", section=addresses.EVALUATION)
async def report_page(visit: Visit, job_id: str) -> None:
    job = await visit.call(lambda client: client.jobs.get(job_id))
    section = addresses.JOB_LISTS.get(job.kind, addresses.EVALUATION)
    above = [("Fine-tuning" if job.kind == "finetune" else "Evaluation", section), (job.name, addresses.job(job.id))]
    with heading(visit, "Evaluation report", job.name, above=above, section=section) as buttons:
        tuned = job.id if job.kind == "finetune" else job.spec.get("finetune_job")
        if visit.may(Role.MEMBER) and (tuned or job.spec.get("model")):
            address = addresses.chat(finetune_job=tuned, model=None if tuned else job.spec["model"])
            button_link("Compare answers", address, symbol="forum")

    async def show() -> None:
        if (report := await _when_ready(visit, job)) is not None:
            with buttons:
                files = {label: partial(_download, visit, report, name) for name, label in _FILES.items()}
                menu("Download", files, symbol="download")
            _draw(visit, report)

    with stack():
        Task(show)


async def _when_ready(visit: Visit, job: Job) -> Report | None:
    """Until then it shows what is awaited. None if there will be no report."""
    place, told = element("div", "contents"), None
    while True:
        try:
            report = await visit.call(lambda client: client.jobs.report(job.id))
        except TrainshedError as error:
            if error.code != "no_report":
                with place.clear(), notice(error.message, "bad"):
                    button_link("Try again", visit.query.address())
                return None
            refusal = error.message
        else:
            place.delete()
            return report
        # The refusal was about this very job, unless that has moved on meanwhile.
        latest = await visit.call(lambda client: client.jobs.get(client.jobs.get(job.id).evaluation_job or job.id))
        if latest.ended and told == (latest.id, latest.message):
            with place.clear(), card(), empty("There is no report", _why_none(latest, refusal), symbol="fact_check"):
                if latest.kind == "finetune" and latest.status == Status.SUCCEEDED and visit.may(Role.MEMBER):
                    button_link("Evaluate it", addresses.new_evaluation(finetune_job=latest.id), kind="primary")
                else:
                    button_link("Open the job", addresses.job(latest.id))
            return None
        if not latest.ended and told != (latest.id, latest.message):
            advice = f"{latest.name} is {latest.status}. The report appears here when the evaluation has succeeded."
            with place.clear(), card(), empty("The report is not ready yet", advice, symbol="hourglass_empty"):
                button_link("Open the job", addresses.job(latest.id))
        told = latest.id, latest.message
        await asyncio.sleep(0 if latest.ended else _POLL_SECONDS)


def _why_none(job: Job, refusal: str) -> str:
    if job.status != Status.SUCCEEDED:
        return f"{job.name} did not succeed. {job.message}"
    return "This fine-tune queued no evaluation." if job.kind == "finetune" else refusal


def _draw(visit: Visit, report: Report) -> None:
    tone = TONES.get(report.verdict or "", "neutral")
    with element("section", f"notice verdict tone-{tone}", aria_label="Verdict"):
        icon(_SYMBOLS.get(tone, "trending_flat" if report.verdict else "fact_check"))
        with element("div", "heading-text"):
            element("h2", "", VERDICTS.get(report.verdict or "", "Result"))
            text(report.summary, "lines")
    if report.warnings:
        notice("\n".join(report.warnings), "warn")
    if report.metrics:
        with card("Metrics", f"On {count(report.samples, 'sample')}, each with its 95% interval."):
            draw_metrics(report)
    panels: dict[str, Callable[[], object]] = {}
    if report.baseline:
        panels["Regressions"] = partial(draw_regressions, report)
    if report.confusion:
        panels["Confusion matrix"] = partial(_matrices, visit, report)
    panels |= {"Samples": partial(draw_samples, visit, report), "Method": partial(_method, report)}
    tabs(visit, panels)


def _matrices(visit: Visit, report: Report) -> None:
    def show() -> None:
        with place.clear():
            confusion_matrix(report.confusion.get(visit.query.get("of")) or report.confusion[names[0]])

    names = sorted(report.confusion, key=lambda name: name != "model")
    with card():
        if len(names) > 1:
            with cluster():
                query_select(visit, "of", "Answers of", {name: f"the {name}" for name in names})
        place = element("div", "contents")
        visit.query.watch(["of"], show)
        show()


def _method(report: Report) -> None:
    facts = {key.capitalize(): Text(each) for key, each in report.subject.items() if key != "name"}
    facts |= {"Evaluation": Text(report.job, addresses.job(report.job)), "Seed": Text(str(report.seed))}
    if judge := report.judge:
        scale = f"grades from {judge.scale[0]} to {judge.scale[-1]}" if judge.scale else "pairs in both orders"
        facts["Judge"] = Text(judge.name, note=f"template {judge.template}; {scale}")
        if judge.failures:
            facts["Failed calls"] = Text("\n".join(f"{cause}: {times:,}" for cause, times in judge.failures.items()))
    facts |= {each.heading: Text(each.signature, mono=True) for each in report.about.values() if each.signature}
    with card():
        Facts(facts)
        text("\n".join(report.method()), "muted lines")


async def _download(visit: Visit, report: Report, name: ReportFile) -> None:
    await download(visit, f"{report.job}-{name}", lambda client: client.reports.file(report.job, name))
