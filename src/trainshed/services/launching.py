"""What the names in a stored spec stand for at the moment that an attempt starts."""

from dataclasses import replace
from pathlib import Path

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session, joinedload

from trainshed.backends.protocol import AttemptKey
from trainshed.db.jobs import AttemptRow, JobRow
from trainshed.launch.model import Inputs
from trainshed.services.channels import Source, sources, storage_mounts
from trainshed.services.context import Context
from trainshed.services.entries import usable_entry
from trainshed.services.job_images import image_to_run
from trainshed.services.model_access import ModelUser
from trainshed.services.pod_inputs import for_pods
from trainshed.services.requirements import build_in_pod, environment_build
from trainshed.services.secrets import reveal_secrets
from trainshed.services.tuning_inputs import tuning_inputs
from trainshed.spec.catalog import EnvironmentSpec
from trainshed.spec.errors import Unavailable
from trainshed.spec.fields import is_digest
from trainshed.spec.parse import JobSpec
from trainshed.spec.roles import Role
from trainshed.spec.training import TrainingSpec
from trainshed.spec.tuning import EngineJobSpec

_TO_LAUNCH = (
    select(JobRow, AttemptRow)
    .join(JobRow.attempts)
    .where(JobRow.id == bindparam("id"), AttemptRow.number == bindparam("number"))
    .options(joinedload(JobRow.owner), joinedload(JobRow.tenant))
)


def is_confined(ctx: Context, role: Role, spec: JobSpec) -> bool:
    """Whether a job of someone with this role runs confined. Raises Unavailable if it must and cannot."""
    if role is Role.ADMIN:
        return False
    if spec.image is not None:
        return True
    problem = ctx.confinement_problem()
    if problem is not None and not ctx.settings.allow_unconfined:
        opt_out = "Or an administrator sets `allow_unconfined: true`, which gives every member the server's account."
        raise Unavailable(f"This job must be confined, and cannot be. {problem} {opt_out}", code="cannot_confine")
    return problem is None


def launch_inputs(ctx: Context, key: AttemptKey, spec: JobSpec) -> tuple[Inputs, list[Source]]:
    """With what is yet to be brought in.

    Rights are checked afresh: a storage may have been withdrawn, or a role changed, while the job waited.
    """
    with ctx.db.read() as session:
        job, attempt = session.execute(_TO_LAUNCH, {"id": key.job_id, "number": key.number}).one()
        inputs = stored_inputs(ctx, session, job, attempt, spec)
        wanted = sources(ctx, session, (job.tenant_id, job.tenant.name), spec, ctx.folder(job.id))
    return finish_inputs(ctx, job, spec, inputs), wanted


def stored_inputs(ctx: Context, session: Session, job: JobRow, attempt: AttemptRow, spec: JobSpec) -> Inputs:
    if job.owner.disabled or not Role(job.owner.role).includes(Role.MEMBER):
        raise Unavailable(f"Its owner, {job.owner.name}, may no longer run jobs.")
    role = _role(job)
    values = reveal_secrets(ctx, session, owner_id=job.owner_id, project_id=job.project_id, names=spec.secrets.values())
    inputs = replace(
        _files(ctx, session, job, spec),
        image=image_to_run(ctx, session, job, spec, role),
        mounts=tuple(storage_mounts(ctx, session, job, spec)),
        secrets={variable: values[name] for variable, name in spec.secrets.items()},
        max_log_bytes=ctx.settings.max_log_size,
    )
    inputs = for_pods(ctx, session, job, attempt, spec, inputs)
    # The server's own HOME is in no image, so there an administrator's job needs one too.
    keeps_files = inputs.image is not None and (inputs.image.is_default or isinstance(spec, EngineJobSpec))
    needs_home = role is not Role.ADMIN or keeps_files
    return replace(inputs, user_home=ctx.home.user_home(job.owner_id) if needs_home else None)


def finish_inputs(ctx: Context, job: JobRow, spec: JobSpec, inputs: Inputs) -> Inputs:
    """The part that touches files and the back end, and so comes after the transaction."""
    role = _role(job)
    if role is not Role.ADMIN and names_host_paths(spec):
        raise Unavailable("It names paths of the server's machine, and its owner is no longer an administrator.")
    if isinstance(spec, TrainingSpec) and (lines := spec.requirements) is not None:
        if inputs.image is None or inputs.admitted is None:
            build = environment_build(ctx, job.owner_id, lines, trusted=role is Role.ADMIN)
        else:
            system = f"{inputs.image.address} {inputs.admitted.architecture} {spec.user}"
            build = build_in_pod(ctx, job.owner_id, lines, system)
        inputs = replace(inputs, requirements=build)
    return replace(inputs, confined=is_confined(ctx, role, spec), can_mount=ctx.confinement_problem() is None)


def _role(job: JobRow) -> Role:
    return Role(job.owner.role) if job.trusted else Role.MEMBER


def names_host_paths(spec: JobSpec) -> bool:
    models_elsewhere = isinstance(spec, EngineJobSpec) and spec.names_unmounted_paths
    return bool(spec.submitter_env or getattr(spec, "in_place", None)) or models_elsewhere


def _files(ctx: Context, session: Session, job: JobRow, spec: JobSpec) -> Inputs:
    if isinstance(spec, TrainingSpec):
        digest = spec.code if spec.code and is_digest(spec.code) else None
        snapshot = ctx.blobs(job.tenant_id).find(digest) if digest else None
        if digest and snapshot is None:
            raise Unavailable(f"The snapshot {spec.code} has been removed from the server's home.")
        if spec.environment is None:
            return Inputs(snapshot=snapshot)
        environment = usable_entry(session, EnvironmentSpec, spec.environment, job.tenant.name, "environment")
        return Inputs(snapshot=snapshot, environment=Path(environment.path))
    return tuning_inputs(ctx, session, ModelUser.of(job), spec)
