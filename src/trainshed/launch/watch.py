"""What is recorded about each replica, and where its metrics are looked for."""

from dataclasses import replace

from trainshed.agent.watch import Watch
from trainshed.launch.model import LaunchContext, ReplicaLaunch
from trainshed.spec.parse import JobSpec
from trainshed.spec.training import TrainingSpec


def with_watch(replica: ReplicaLaunch, spec: JobSpec, context: LaunchContext) -> ReplicaLaunch:
    slot, folder = replica.slot, context.folder
    watch = Watch(context.inputs.max_log_bytes, gpus=list(slot.gpus), shares_gpus=slot.gpu_memory_percent < 100)
    # The engine reports its metrics itself.
    if isinstance(spec, TrainingSpec):
        own = [folder.output, *folder.named_outputs(spec.outputs).values(), folder.work]
        watch = replace(
            watch,
            reads_output=True,
            patterns=list(spec.metric_patterns),
            own_folders=list(map(str, own)) if slot == context.placement[0] else [],
            counts_file=str(folder.counts(slot.replica)),
            shared_folder=spec.in_place,
        )
    return replace(replica, watch=watch)
