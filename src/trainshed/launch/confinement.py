"""What a confined replica may see."""

from trainshed.launch.model import Confinement, LaunchContext
from trainshed.scheduler.model import Slot


def replica_confinement(context: LaunchContext, slot: Slot) -> Confinement | None:
    """The job's own folders and its software environment. None for a job that is not confined."""
    inputs, folder = context.inputs, context.folder
    if not inputs.confined:
        return None
    scratch = folder.scratch(context.attempt, slot.replica)
    inbox = folder.replica(context.attempt, slot.replica).metrics_inbox.parent
    return Confinement(
        writable=(folder.work, folder.output, scratch, inbox, *filter(None, [inputs.user_home])),
        environments=(inputs.environment,) if inputs.environment else (),
        interpreters=(inputs.environment / "bin" / "python" if inputs.environment else context.host.python,),
        guarded=(context.host.engine.root,),
    )
