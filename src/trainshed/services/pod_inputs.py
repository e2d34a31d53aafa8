"""What an attempt needs on a cluster, beyond what it does on one machine."""

from dataclasses import replace
from pathlib import Path

from sqlalchemy.orm import Session

from trainshed.db.jobs import AttemptRow, JobRow
from trainshed.launch.model import Admitted, Image, Inputs, Volume
from trainshed.services.cluster import node_settings, queue_of, request_of
from trainshed.services.context import Context
from trainshed.services.entries import DEFAULT, entries
from trainshed.spec.catalog import PoolSpec, QueueSpec, StorageSpec
from trainshed.spec.errors import InvalidInput, Unavailable
from trainshed.spec.kubernetes import KubernetesSettings
from trainshed.spec.parse import JobSpec
from trainshed.spec.tuning import EngineJobSpec


def for_pods(ctx: Context, session: Session, job: JobRow, attempt: AttemptRow, spec: JobSpec, inputs: Inputs) -> Inputs:
    if (settings := ctx.settings.kubernetes) is None:
        return inputs
    if inputs.environment or getattr(spec, "in_place", None) or (inputs.image and inputs.image.archive):
        raise Unavailable(
            "It was submitted before this server used a cluster, and needs files of the server's machine."
        )
    node = next((node for node in ctx.nodes() if node.name == attempt.placement[0]["node"]), None)
    pool, architecture = (node.pool, node.architecture) if node else (DEFAULT, "")
    scores = {each["node"]: each["score"] for each in attempt.node_verdicts if each["score"] is not None}
    closed = sorted(name for name, chosen in node_settings(session).items() if chosen.cordoned or chosen.draining)
    storages = entries(session, StorageSpec, job.tenant.name).values()
    image = inputs.image or default_image(session, settings, spec, pool)
    queue = queue_of(entries(session, QueueSpec)[job.queue])
    return replace(
        inputs,
        image=replace(image, pull_timeout_seconds=ctx.settings.image_pull_timeout.total_seconds()),
        admitted=Admitted(request_of(job), queue, scores, tuple(closed), architecture),
        volumes=tuple(Volume(Path(each.path), each.claim, each.export) for each in storages if each.path),
    )


def default_image(session: Session, settings: KubernetesSettings, spec: JobSpec, pool: str) -> Image:
    if isinstance(spec, EngineJobSpec):
        address, fix = settings.engine_image, "sets `kubernetes.engine_image`"
    else:
        own = entries(session, PoolSpec).get(pool)
        address = (own and own.image) or settings.default_image
        fix = f"runs `trainshed pool update {pool} --image ADDRESS`"
    if not address:
        message = f"image: a pod needs one, and there is no default. Name one, unless an administrator {fix}."
        raise InvalidInput(message, code="no_default_image", field="image")
    return Image(address, may_use_local=True, is_default=True)
