"""The variables and paths that ModelArts gives a job, so that its scripts run unchanged."""

import math
import os
from pathlib import Path
from string import Template

from trainshed.launch.model import LaunchContext, Mount
from trainshed.launch.paths import MOUNT_PATH, SCRATCH_PATH, seen
from trainshed.launch.wiring import TASK_NAME, address, domain, host_name
from trainshed.scheduler.model import Slot
from trainshed.spec.paths import JOB_DIR
from trainshed.spec.training import TrainingSpec
from trainshed.spec.variables import GRACE_VARIABLE


def host_names(spec: TrainingSpec, context: LaunchContext) -> tuple[str, ...]:
    """Empty where they could not be made to resolve."""
    resolve = _has_own_view(spec, context) or context.addresses.master_host is None
    return tuple(host_name(context, rank) for rank in range(len(context.placement))) if resolve else ()


def modelarts_environment(spec: TrainingSpec, context: LaunchContext) -> list[dict[str, str]]:
    """For each replica."""
    count = len(context.placement)
    common = _folder_variables(spec, context) | {
        "MA_NUM_HOSTS": str(count),
        "MA_VJ_NAME": domain(context),
        "MA_TASK_NAME": TASK_NAME,
        "VC_WORKER_HOSTS": ",".join(host_names(spec, context) or (address(context, rank) for rank in range(count))),
        "VC_WORKER_NUM": str(count),
        GRACE_VARIABLE: str(math.floor(spec.grace_period.total_seconds())),
    }
    own = enumerate(context.placement)
    return [common | {"MA_NUM_GPUS": str(len(slot.gpus)), "VC_TASK_INDEX": str(rank)} for rank, slot in own]


def code_folder(spec: TrainingSpec, context: LaunchContext) -> Path:
    """As the job sees it, like all paths here."""
    if spec.in_place:
        return seen(context, Path(spec.in_place))
    return _job_dir(spec, context) / (spec.code_name if spec.code else "")


def working_folder(spec: TrainingSpec, context: LaunchContext) -> Path:
    code = code_folder(spec, context)
    if spec.working_dir is None:
        return (code / spec.boot_file).parent if spec.boot_file else code
    chosen = Path(spec.working_dir)
    if chosen.is_relative_to(MOUNT_PATH):
        return seen(context, context.folder.path) / chosen.relative_to(MOUNT_PATH)
    return Path(os.path.normpath(code / Template(spec.working_dir).substitute(_folder_variables(spec, context))))


def aliases(spec: TrainingSpec, context: LaunchContext) -> dict[Path, Path]:
    """Pasted scripts spell out where the job's folder lies in a container."""
    if context.inputs.image is not None or not _has_own_view(spec, context):
        return {}
    # An unconfined job pays for the link with a /home that takes no new entries, and so no automounts.
    is_wanted = context.inputs.confined or str(MOUNT_PATH) in spec.model_dump_json()
    return {MOUNT_PATH: context.folder.path} if is_wanted else {}


def own_mounts(spec: TrainingSpec, context: LaunchContext, slot: Slot) -> tuple[Mount, ...]:
    """Beyond those that every container gets."""
    folder, has_image, mounts = context.folder, context.inputs.image is not None, []
    if not spec.in_place and (job_dir := _job_dir(spec, context)) != seen(context, folder.work):
        mounts.append(Mount(folder.work, str(job_dir), read_only=False, is_own=True))
    if has_image and spec.in_place:
        mounts.append(Mount(Path(os.path.realpath(spec.in_place)), str(code_folder(spec, context)), read_only=False))
    if not has_image and _has_own_view(spec, context) and not _needs_machines_cache(spec, context):
        scratch = folder.scratch(context.attempt, slot.replica)
        mounts.append(Mount(scratch, str(SCRATCH_PATH), read_only=False, is_own=True))
    return tuple(mounts)


def _has_own_view(spec: TrainingSpec, context: LaunchContext) -> bool:
    """A job that runs in place sees the machine as its submitter does."""
    return context.inputs.image is not None or (context.inputs.can_mount and spec.in_place is None)


def _needs_machines_cache(spec: TrainingSpec, context: LaunchContext) -> bool:
    """Scratch space at /cache would hide the job's own folder, or its Python, if the machine keeps them there."""
    inherited = (part for value in spec.submitter_env.values() for part in value.split(os.pathsep))
    paths = (context.folder.path, context.host.python, context.inputs.environment or "", *inherited)
    return any(Path(path).is_relative_to(SCRATCH_PATH) for path in paths)


def _job_dir(spec: TrainingSpec, context: LaunchContext) -> Path:
    if spec.in_place:
        return seen(context, Path(spec.in_place)).parent
    is_usual = spec.local_code_dir in (None, str(JOB_DIR))
    return seen(context, context.folder.work) if is_usual else Path(str(spec.local_code_dir))


def _folder_variables(spec: TrainingSpec, context: LaunchContext) -> dict[str, str]:
    return {"MA_MOUNT_PATH": str(seen(context, context.folder.path)), "MA_JOB_DIR": str(_job_dir(spec, context))}
