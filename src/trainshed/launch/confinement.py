"""What a replica may see, confined or in a container."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from trainshed.launch.model import Confinement, LaunchContext, Mount, ReplicaLaunch
from trainshed.launch.paths import SCRATCH_PATH, seen
from trainshed.launch.programs import job_python
from trainshed.scheduler.model import Slot


def replica_confinement(context: LaunchContext, slot: Slot, channels: Iterable[Path] = ()) -> Confinement | None:
    """The job's own folders and its software environment. None for a job that is not confined."""
    inputs, folder = context.inputs, context.folder
    if not inputs.confined and inputs.image is None:
        return None
    scratch = folder.scratch(context.attempt, slot.replica)
    inbox = folder.replica(context.attempt, slot.replica).metrics_inbox.parent
    copied = (path for path in channels if not any(Path(mount.target).is_relative_to(path) for mount in inputs.mounts))
    return Confinement(
        writable=(folder.work, folder.output, scratch, inbox, *copied, *filter(None, [inputs.user_home])),
        environments=(inputs.environment,) if inputs.environment else (),
        interpreters=(job_python(context),),
        guarded=(context.host.engine.root,),
    )


def with_mounts(replica: ReplicaLaunch, context: LaunchContext) -> ReplicaLaunch:
    """Adds the job's mounts. In a container, what the confinement shows becomes mounts too."""
    shown, mounts = (
        replica.confinement,
        [*replica.mounts, *(_placed(mount, context) for mount in context.inputs.mounts)],
    )
    if context.inputs.image is None or shown is None:
        return replace(replica, mounts=tuple(mounts))
    for paths, read_only in ((shown.writable, False), (shown.readable, True)):
        mounts += [Mount(path, str(seen(context, path)), read_only, is_own=True) for path in paths]
    scratch = context.folder.scratch(context.attempt, replica.slot.replica)
    mounts.append(Mount(scratch, str(SCRATCH_PATH), read_only=False, is_own=True))
    return replace(replica, mounts=tuple(mounts), confinement=Confinement(writable=(), guarded=shown.guarded))


def _placed(mount: Mount, context: LaunchContext) -> Mount:
    target = Path(mount.target)
    return replace(mount, target=str(seen(context, target))) if target.is_relative_to(context.folder.path) else mount
