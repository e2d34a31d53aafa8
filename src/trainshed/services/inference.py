"""Inference jobs as services: starting or reusing one, whether it is ready, and who may ask it."""

import json
from contextlib import suppress

from sqlalchemy import select
from sqlalchemy.orm import Session

from trainshed.backends.protocol import AttemptKey
from trainshed.db.jobs import JobRow
from trainshed.jobfolder.layout import read_end
from trainshed.launch.inference import ADDRESS_FILE, READY_FILE
from trainshed.services.answering import ServiceAddress
from trainshed.services.context import Caller, Context
from trainshed.services.jobs import find_job
from trainshed.services.permissions import require, require_owner
from trainshed.services.submission import submit_job
from trainshed.services.views import job_view, replica_names
from trainshed.spec.chat import ChatRequest, ServedModel
from trainshed.spec.errors import Conflict, InvalidInput, NotFound, Unavailable
from trainshed.spec.inference import AFTER, BEFORE, InferenceService
from trainshed.spec.parse import JobSpec, dump_spec, parse_input
from trainshed.spec.roles import Role
from trainshed.spec.status import ENDED, Status

#: They differ from shell to shell, and make no difference to the answers.
_INCIDENTAL = ("name", "submitter_env")


def start_service(ctx: Context, caller: Caller, data: object) -> InferenceService:
    require(caller, Role.MEMBER, "submit jobs")
    if not isinstance(data, dict) or data.get("kind", "inference") != "inference":
        raise InvalidInput("Send the settings of a job of the kind inference, as a JSON object.", field="kind")
    return get_service(ctx, caller, submit_job(ctx, caller, data | {"kind": "inference"}, reuse=_same_service).id)


def get_service(ctx: Context, caller: Caller, job_id: str) -> InferenceService:
    with ctx.db.read() as session:
        job = _inference_job(find_job(session, caller, job_id))
        models = _models(ctx, job)
        # One that is stopping may yet be queued again.
        is_waiting = job.status in (Status.QUEUED, Status.STOPPING)
        return InferenceService(
            job=job_view(ctx, caller, job),
            state="ready" if models else "ended" if job.status in ENDED else "waiting" if is_waiting else "loading",
            models=models,
            openai_path=f"/api/v1/jobs/{job.id}/openai",
        )


def served_models(ctx: Context, caller: Caller, job_id: str) -> list[ServedModel]:
    with ctx.db.read() as session:
        return _ready_models(ctx, _inference_job(find_job(session, caller, job_id)))


def admit_chat(ctx: Context, caller: Caller, job_id: str, body: object) -> tuple[ServiceAddress, ChatRequest]:
    with ctx.db.read() as session:
        job = find_job(session, caller, job_id)
        # The model may be its owner's private one.
        require_owner(caller, job.owner_id, "use an inference job")
        request, names = parse_input(ChatRequest, body), [each.id for each in _ready_models(ctx, _inference_job(job))]
        key = AttemptKey(job.id, job.attempt, replica_names(job.attempts[-1]))
    if request.model not in names:
        message = f"model: this job serves {' and '.join(map(repr, names))}, not {request.model[:100]!r}."
        raise NotFound(message, code="model_not_found", field="model")
    reached = json.loads((ctx.folder(job.id).generated(job.attempt) / ADDRESS_FILE).read_bytes())
    if ctx.cluster is not None:  # a pod's name resolves only in its own namespace
        reached["host"] = ctx.cluster.address_of(key, key.replicas[0])
        if reached["host"] is None:
            raise Unavailable(f"The pod of the inference job {job.id} has ended.", code="service_lost")
    return ServiceAddress(job.id, **reached), request


def _same_service(session: Session, caller: Caller, spec: JobSpec) -> JobRow | None:
    wanted, blank = dump_spec(spec), dict.fromkeys(_INCIDENTAL)
    usable = select(JobRow).where(
        JobRow.owner_id == caller.user_id,
        JobRow.tenant_id == caller.tenant_id,
        JobRow.status.in_((Status.QUEUED, Status.STARTING, Status.RUNNING)),
    )
    return next((job for job in session.scalars(usable) if job.spec | blank == wanted | blank), None)


def _inference_job(job: JobRow) -> JobRow:
    if job.spec["kind"] != "inference":
        message = f"{job.id} is of the kind {job.spec['kind']}. Serve a model with `trainshed model compare`."
        raise InvalidInput(message, code="not_an_inference_job")
    return job


def _ready_models(ctx: Context, job: JobRow) -> list[ServedModel]:
    if job.status in ENDED:
        message = f"The inference job {job.id} has ended. Start another with `trainshed model compare`."
        raise Conflict(message, code="service_ended")
    if not (models := _models(ctx, job)):
        why = "is loading its models" if job.status == Status.RUNNING else f"is {job.status}"
        raise Unavailable(f"The inference job {job.id} {why}. Try again shortly.", code="service_not_ready")
    return models


def _models(ctx: Context, job: JobRow) -> list[ServedModel]:
    """None until this attempt says that it is ready, by when it holds its port."""
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        ready = json.loads(read_end(ctx.folder(job.id).output / READY_FILE, 1000))
        if job.status == Status.RUNNING and ready["attempt"] == job.attempt:
            return [
                ServedModel(id=name, created=int(job.created_at), owned_by=job.owner.name, description=description)
                for name, description in _descriptions(job).items()
                if name in ready["models"]
            ]
    return []


def _descriptions(job: JobRow) -> dict[str, str]:
    spec = job.spec
    if (tuning := spec.get("finetune_job")) is None:
        return {BEFORE: spec.get("baseline", f"the base of {spec['model']}"), AFTER: spec["model"]}
    step = f" at step {spec['checkpoint']}" if "checkpoint" in spec else ""
    return {BEFORE: spec.get("baseline", f"what {tuning} began with"), AFTER: f"the fine-tune {tuning}{step}"}
