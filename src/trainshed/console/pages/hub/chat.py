"""Two chats side by side: choosing what to ask, and the state of the job that answers."""

from typing import Any

from trainshed.client.client import Client
from trainshed.console import addresses
from trainshed.console.kit.basics import button, button_link, card, cluster, columns, element, link, notice, stack
from trainshed.console.kit.dialogs import confirm
from trainshed.console.kit.forms import Form
from trainshed.console.kit.live import every
from trainshed.console.kit.page import heading, page
from trainshed.console.kit.values import Badge, Shown
from trainshed.console.kit.visit import Visit
from trainshed.console.pages.hub.actions import mounts_for
from trainshed.console.pages.hub.conversation import Conversation
from trainshed.console.wording import without_commands
from trainshed.spec.changes import apply_changes
from trainshed.spec.errors import InvalidInput
from trainshed.spec.inference import InferenceService
from trainshed.spec.model import ModelType
from trainshed.spec.model_reference import is_hub_reference
from trainshed.spec.project import DEFAULT_PROJECT
from trainshed.spec.roles import Role
from trainshed.spec.status import Status

_ABOVE = [("Model hub", addresses.MODELS)]
_TITLE = "Compare answers"
_STATES = {
    "waiting": Badge("Waiting", "warn"),
    "loading": Badge("Loading", "info"),
    "ready": Badge("Ready", "good"),
    "ended": Badge("Ended"),
}
#: Marks a fine-tune among the hub's models, whose names have no spaces.
_JOB = "job "
_POLL_SECONDS = 1.5


@page(addresses.CHAT, section=addresses.MODELS)
async def chat_page(visit: Visit) -> None:
    visit.require_member("ask models")
    if job_id := visit.query.get("job"):
        await _Service(visit, await visit.call(lambda client: client.inference.get(job_id))).refresh()
    else:
        await _choose(visit)


async def _choose(visit: Visit) -> None:
    """An address alone starts no job: that takes a click."""
    wanted_job, wanted_model = visit.query.get("finetune_job"), visit.query.get("model")

    def look(client: Client) -> tuple[dict[str, str], dict[str, str], list[str], list[str]]:
        jobs = [client.jobs.get(wanted_job)] if wanted_job else []
        jobs += client.jobs.list(status=Status.SUCCEEDED, kind="finetune", tenant=visit.me.tenant).items
        models = [model.reference for model in client.models.list().items if model.type != ModelType.REWARD]
        return (
            {_JOB + job.id: f"{job.name} (fine-tune {job.id})" for job in jobs},
            {reference: reference for reference in filter(None, [wanted_model, *models])},
            [queue.name for queue in client.queues.list().items],
            [flavor.name for flavor in client.flavors.list().items],
        )

    def settings(client: Client, values: dict[str, Any]) -> dict[str, Any]:
        subject = values.pop("model")
        if subject.startswith(_JOB):
            found = client.inference.settings_for(client.jobs.get(subject.removeprefix(_JOB)))
        else:
            found = {"model": subject}
            found |= mounts_for(client, client.models.get(subject)) if is_hub_reference(subject) else {}
        return apply_changes({"kind": "inference", "project": visit.project or DEFAULT_PROJECT} | found, values)

    async def start() -> None:
        if "model" not in (values := form.values()):
            raise InvalidInput("Choose a model, or a fine-tune.", field="model")
        service = await visit.call(lambda client: client.inference.start(**settings(client, values)))
        visit.go(addresses.chat(job=service.job.id))

    def show_checkpoint() -> None:
        form.fields["checkpoint"].set_visibility((form["model"] or "").startswith(_JOB))

    finetunes, models, queues, flavors = await visit.call(look)
    heading(visit, _TITLE, "Ask a model before and after tuning, side by side.", above=_ABOVE)
    form = Form(visit)
    with columns("minmax(0, 640px)"), card("Models", "A job serves them. It waits its turn, and ends when it is idle."):
        chosen = _JOB + wanted_job if wanted_job else wanted_model
        form.select("model", "Model", finetunes | models, chosen, with_input=True)
        form.text("checkpoint", "Checkpoint", visit.query.get("checkpoint"), placeholder="The fine-tune's result")
        baseline = form.select("baseline", "Compared with", models, with_input=True, clearable=True)
        baseline.props["placeholder"] = "What it was tuned from"
        with element("details", "disclosure"):
            element("summary", "", "Resources")
            with columns():
                form.select("queue", "Queue", {"": "The project's", **{name: name for name in queues}}, "")
                form.select("flavor", "Flavor", {"": "None", **{name: name for name in flavors}}, "")
                form.select("resources.gpu", "GPU", {"": "One, where there is one", "0": "None"}, "")
                form.text("resources.cpu", "CPUs", placeholder="Automatic")
                form.text("idle_timeout", "End when idle for", placeholder="5m")
        form.problems()
        with cluster():
            form.submit_button("Start", start)
    form.on_change(show_checkpoint)
    show_checkpoint()


class _Service:
    def __init__(self, visit: Visit, service: InferenceService) -> None:
        self._visit, self._service = visit, service
        self._told: object = None
        with heading(visit, _TITLE, "Each model sees its own earlier answers. Nothing is stored.", above=_ABOVE):
            self._badge = Shown(None)
            self._stop = button("End the job", self._end, symbol="stop_circle")
        self._state = element("div", "contents")
        with stack():
            self._conversation = Conversation(visit, self.refresh)
        every(visit, _POLL_SECONDS, self.refresh)

    async def refresh(self) -> None:
        job_id = self._service.job.id

        def look(client: Client) -> tuple[InferenceService, str]:
            service = client.inference.get(job_id)
            if service.job.status not in (Status.QUEUED, Status.FAILED):
                return service, service.job.message
            why = client.jobs.explain(job_id)
            return service, "\n".join(map(without_commands, [why.summary, *why.advice]))

        service, reason = await self._visit.call(look)
        if job_id != self._service.job.id or self._told == (told := (job_id, service.state, reason)):
            return
        self._service, self._told = service, told
        is_own = service.job.owner == self._visit.me.user or self._visit.may(Role.MANAGER)
        self._badge.set(_STATES.get(service.state))
        self._stop.set_visibility(is_own and service.state != "ended")
        self._conversation.serve(service if is_own else None)
        with self._state.clear():
            if not is_own:
                with notice(f"This job is {service.job.owner}'s, and answers only them."):
                    self._offer_start()
            elif service.state != "ready":
                self._tell(service, reason)

    def _tell(self, service: InferenceService, reason: str) -> None:
        if service.state == "waiting":
            shown = notice(reason, "warn", title="The job is waiting for its turn")
        elif service.state == "loading":
            shown = notice("A large model takes some minutes, the first time.", title="The models are being loaded")
        elif service.job.status == Status.FAILED:
            shown = notice(reason, "bad", title="The job has failed")
        else:
            is_idle = service.job.status == Status.SUCCEEDED
            reason = f"It was idle for {service.job.spec['idle_timeout']}." if is_idle else reason
            shown = notice(reason, "neutral", title="The job has ended")
        with shown, cluster():
            if service.state == "ended":
                self._offer_start()
            link("Open the job", addresses.job(service.job.id))

    def _offer_start(self) -> None:
        async def start() -> None:
            """The conversation stays."""
            self._service = await self._visit.call(
                lambda client: client.inference.get(client.jobs.resubmit(self._service.job.id).id)
            )
            self._visit.query.change({"job": self._service.job.id}, replace=True)
            await self.refresh()

        job = self._service.job
        if job.owner == self._visit.me.user:
            button("Start it again", start)
        else:  # a colleague's settings decide which code runs, so they are not taken over
            subject = {key: job.spec.get(key) for key in ("finetune_job", "checkpoint", "model")}
            button_link("Start your own", addresses.chat(**subject))

    async def _end(self) -> None:
        consequence = "Its models stop answering, and what it holds is free for other jobs."
        if await confirm(self._visit, "End the job?", consequence, "End it"):
            await self._visit.call(lambda client: client.jobs.stop(self._service.job.id))
            await self.refresh()
