"""A job's page."""

from collections.abc import Callable
from functools import partial

from nicegui import ui

from trainshed.console import addresses
from trainshed.console.kit.basics import button, button_link, element, loading, notice, text
from trainshed.console.kit.page import heading, page
from trainshed.console.kit.tabs import tabs
from trainshed.console.kit.values import Shown
from trainshed.console.kit.visit import Visit
from trainshed.console.pages.jobs import cells
from trainshed.console.pages.jobs.actions import DEEDS, Deed
from trainshed.console.pages.jobs.checkpoints import CheckpointsTab
from trainshed.console.pages.jobs.events import events_tab
from trainshed.console.pages.jobs.explanation import explanation, scheduling_tab
from trainshed.console.pages.jobs.followed import Followed
from trainshed.console.pages.jobs.logs import LogsTab
from trainshed.console.pages.jobs.metrics import MetricsTab
from trainshed.console.pages.jobs.outputs import outputs_tab
from trainshed.console.pages.jobs.overview import overview_tab
from trainshed.console.pages.jobs.resources import resources_tab
from trainshed.console.pages.jobs.tensorboard import tensorboard_link
from trainshed.console.pages.jobs.terminal import terminal_tab
from trainshed.spec.replies import Job
from trainshed.spec.status import JobAction, Status

_TRAINING_KINDS = ("training", "finetune")


@page("/jobs/{job_id}", section="")
async def job_page(visit: Visit, job_id: str) -> None:
    job = await visit.call(lambda client: client.jobs.get(job_id))
    if job.tenant != visit.me.tenant:  # an administrator's link. The page's own links lead into the job's tenant
        loading()
        visit.query.change({"tenant": job.tenant, "project": None}, replace=True)
        visit.tab.run_javascript("location.reload()")
        return
    section = addresses.JOB_LISTS.get(job.kind, addresses.MODELS)
    buttons = heading(
        visit, job.name, above=[(addresses.JOB_LIST_TITLES.get(job.kind, "Model hub"), section)], section=section
    )
    followed = Followed(visit, job)
    with buttons:
        _buttons(followed)
    _status_line(followed)
    followed.redraw(lambda job: job.purge_at, _recycle_bin_notice)
    explanation(followed)
    panels = {
        "Overview": overview_tab,
        "Metrics": MetricsTab,
        "Logs": LogsTab,
        "Events": events_tab,
        "Scheduling": scheduling_tab,
        "Resources": resources_tab,
        "Terminal": terminal_tab,
        **({"Checkpoints": CheckpointsTab} if job.kind in _TRAINING_KINDS else {}),
        "Output files": outputs_tab,
    }
    tabs(visit, {label: partial(panel, followed) for label, panel in panels.items()})


def _status_line(followed: Followed) -> None:
    with element("div", "cluster job-status", role="group", aria_label="Status"):
        state = Shown(None)
        text(followed.id, "mono muted")
        words = text("", "muted")
        bar = Shown(None).classes("push-right")

    def show(job: Job) -> None:
        state.set(cells.state(job))
        ran = f" · {cells.run_time(job)}" if job.started_at else ""
        words.text = f"· {cells.kind(job)} by {job.owner}{ran}" + f" · attempt {job.attempt}" * (job.attempt > 1)
        bar.set(cells.progress(job, in_full=True))
        bar.set_visibility(job.progress is not None)
        ui.page_title(f"{job.name} · {cells.state(job).text} · Trainshed")

    followed.watch(show)


def _buttons(followed: Followed) -> None:
    """Each stays for as long as it applies, since one that is drawn anew would lose the keyboard's focus."""
    visit, job_id, kind = followed.visit, followed.id, followed.job.kind

    def offer(applies: Callable[[Job], object], draw: Callable[[], object]) -> None:
        followed.redraw(applies, lambda job: applies(job) and draw())

    def is_tuned(job: Job) -> bool:
        return kind == "finetune" and job.status == Status.SUCCEEDED and JobAction.RESUBMIT in job.actions

    async def open_export() -> None:
        visit.go(addresses.model((await visit.call(lambda client: client.models.exported(job_id))).reference))

    offer(
        lambda job: kind == "export" and job.status == Status.SUCCEEDED,
        lambda: button("Open the model", open_export, kind="primary", symbol="hub"),
    )
    offer(
        lambda job: kind == "inference" and not job.ended and JobAction.STOP in job.actions,
        lambda: button_link("Chat", addresses.chat(job=job_id), kind="primary", symbol="forum"),
    )
    offer(
        lambda job: kind == "evaluation" and job.status == Status.SUCCEEDED,
        lambda: button_link("Report", addresses.report(job_id), kind="primary", symbol="fact_check"),
    )
    offer(
        lambda job: job.evaluation_job,
        lambda: button_link("Report", addresses.report(followed.job.evaluation_job or job_id), symbol="fact_check"),
    )
    offer(
        lambda job: is_tuned(job) and not job.evaluation_job,
        lambda: button_link("Evaluate", addresses.new_evaluation(finetune_job=job_id), symbol="fact_check"),
    )
    offer(
        lambda job: is_tuned(job) and job.spec["stage"] != "rm",
        lambda: button_link("Chat", addresses.chat(finetune_job=job_id), symbol="forum"),
    )
    offer(lambda job: job.attempt > 0 and kind in _TRAINING_KINDS, lambda: tensorboard_link([job_id]))
    for deed in DEEDS:
        offer(deed.is_open, partial(_deed_button, followed, deed))


def _deed_button(followed: Followed, deed: Deed) -> None:
    async def run() -> None:
        followed.is_purging = deed.needs == JobAction.PURGE
        if await deed.run(followed.visit, [followed.job]) and deed.needs == JobAction.PURGE:
            followed.visit.go(addresses.RECYCLE_BIN)
        else:
            followed.is_purging = False
            await followed.refresh()

    made = button(deed.label, run, symbol=deed.symbol)
    if deed.needs == JobAction.STOP:
        followed.watch(lambda job: made.set_text("Kill" if job.status == Status.STOPPING else deed.label))


def _recycle_bin_notice(job: Job) -> None:
    if job.purge_at is not None:
        when = f"{job.purge_at:%-d %B %Y}"
        notice(
            f"It can be restored until {when}. Then it is purged, with all its files.",
            "warn",
            title="In the recycle bin",
        )
