"""The three pages that make a job, each of which its address may fill in."""

from functools import partial

from trainshed.client.client import Client
from trainshed.console import addresses
from trainshed.console.job_fields import tuning
from trainshed.console.job_fields.settings import Settings, from_stored, resubmitted_with
from trainshed.console.kit.basics import notice
from trainshed.console.kit.page import heading, page
from trainshed.console.kit.visit import Visit
from trainshed.console.pages.new_job.common import basics
from trainshed.console.pages.new_job.editor import Editor
from trainshed.console.pages.new_job.layout import KIND_NAMES, draw_form
from trainshed.console.pages.new_job.offers import Offers
from trainshed.spec.errors import InvalidInput
from trainshed.spec.replies import Job


async def new_job(visit: Visit, kind: str) -> None:
    visit.require_member("create jobs")
    origin = await visit.call(lambda c: c.jobs.get(visit.query.get("job"))) if visit.query.get("job") else None
    if origin is not None and origin.kind != kind:
        raise InvalidInput(f"{origin.name} is a job of the kind {origin.kind}, which this form does not make.")
    offers = await Offers.load(visit, kind)
    job = from_stored(origin.spec) if origin else _start(visit, kind)
    linked = job.get("finetune_job") or visit.query.get("finetune_job")
    if kind == "evaluation" and linked and linked not in {each.id for each in offers.finetunes}:
        found = await visit.call(lambda client: client.jobs.get(linked))
        offers.finetunes += [found] if found.kind == "finetune" else []

    async def send(job: Settings) -> str:
        return addresses.job((await visit.call(lambda client: _submit(client, job, origin))).id)

    above = [(addresses.JOB_LIST_TITLES[kind], addresses.JOB_LISTS[kind])]
    if origin is None:
        heading(visit, f"New {KIND_NAMES[kind]}", above=above)
    else:
        about = "A new job, with that one's settings, code and dataset versions unless you change them."
        heading(visit, f"Resubmit {origin.name}", about, above=above)
        if folder := origin.spec.get("in_place"):
            notice(f"It ran in {folder} on the server, which the console cannot use. Upload its code.", "warn")
        elif origin.spec.get("submitter_env"):
            notice("It ran with its submitter's own Python, which the console cannot pass on. See Software.", "warn")
    editor = Editor(visit, kind, offers)
    draw_form(editor, basics, send, is_job=True)
    await editor.load(job if origin else _with_subjects(visit, offers, job))


def _start(visit: Visit, kind: str) -> Settings:
    algorithm = visit.query.get("algorithm")
    return ({"algorithm": algorithm} if algorithm else {"kind": kind}) | (
        {"project": visit.project} if visit.project else {}
    )


def _with_subjects(visit: Visit, offers: Offers, job: Settings) -> Settings:
    """As if the user had chosen them."""
    kind, query = job.get("kind"), visit.query
    if kind not in ("finetune", "evaluation"):
        return job
    if kind == "evaluation" and query.get("finetune_job"):
        specs = {each.id: each.spec for each in offers.finetunes}
        job = tuning.linked_finetune(specs).write(job, query.get("finetune_job"))
    elif query.get("model"):
        job = job | {"model": query.get("model")}
    if kind == "finetune":
        stages = {each.reference.partition("@")[0]: each.stages for each in offers.datasets}
        job = tuning.training_dataset(stages).write(job, query.get("dataset").partition("@")[0])
    return job | {"dataset": query.get("dataset")} if query.get("dataset") else job


def _submit(client: Client, job: Settings, origin: Job | None) -> Job:
    """While it would run the earlier job's code it is a resubmission, which the server guards if that is another's."""
    if origin is None or job.get("algorithm") or job.get("code") != origin.spec.get("code"):
        return client.jobs.create(job)
    return client.jobs.resubmit(origin.id, resubmitted_with(origin.spec, job))


for _kind, _address in addresses.JOB_FORMS.items():
    page(_address, section=addresses.JOB_LISTS[_kind])(partial(new_job, kind=_kind))
