"""`kind: training` -> Launch."""

from collections.abc import Mapping

from trainshed.launch.confinement import replica_confinement
from trainshed.launch.deepspeed import with_deepspeed
from trainshed.launch.environment import replica_environment
from trainshed.launch.model import Command, Launch, LaunchContext, ReplicaLaunch
from trainshed.launch.modelarts import (
    aliases,
    code_folder,
    host_names,
    modelarts_environment,
    own_mounts,
    working_folder,
)
from trainshed.launch.mpi import wire_mpi
from trainshed.launch.paths import seen
from trainshed.launch.programs import any_python
from trainshed.launch.pytorch import wire_pytorch
from trainshed.launch.requirements import inside_environment, with_requirements
from trainshed.launch.resuming import auto_resume_environment, resume_environment
from trainshed.launch.tensorflow import wire_tensorflow
from trainshed.launch.wiring import NAMES_RANK, Wiring, processes, rank_environment
from trainshed.spec.arguments import as_options
from trainshed.spec.training import TrainingSpec


def launch_training(spec: TrainingSpec, context: LaunchContext) -> Launch:
    return with_requirements(_launch(spec, inside_environment(context)), context, spec.requirements)


def _launch(spec: TrainingSpec, context: LaunchContext) -> Launch:
    folder = context.folder
    folders = folder.named_inputs(spec.inputs) | folder.named_outputs(spec.outputs)
    ways = {name: channel.pass_as for name, channel in (spec.inputs | spec.outputs).items()}
    paths = {name: str(seen(context, path)) for name, path in folders.items()}
    argv = _argv(spec, context, {name: path for name, path in paths.items() if ways[name] != "variable"})
    variables = {name: path for name, path in paths.items() if ways[name] != "argument"}
    wiring, cwd = _wire(spec, context, argv), working_folder(spec, context)
    replicas = []
    for slot, own, modelarts in zip(
        context.placement, wiring.commands, modelarts_environment(spec, context), strict=True
    ):
        resuming = resume_environment(spec, context) | auto_resume_environment(spec, context, slot)
        kind_env = {**modelarts, **own.env, **variables, **resuming}
        env = replica_environment(spec, context, slot, kind_env, processes(slot) if wiring.per_gpu else 1)
        confinement = replica_confinement(context, slot, folders.values())
        mounts = own_mounts(spec, context, slot)
        replicas.append(ReplicaLaunch(slot, Command(own.argv, env), cwd, confinement=confinement, mounts=mounts))
    grace_seconds = spec.grace_period.total_seconds()
    names = host_names(spec, context)
    return Launch(tuple(replicas), grace_seconds, wiring.files, host_names=names, aliases=aliases(spec, context))


def _argv(spec: TrainingSpec, context: LaunchContext, paths: Mapping[str, str]) -> tuple[str, ...]:
    boot_path = str(code_folder(spec, context) / spec.boot_file) if spec.boot_file else None
    line = spec.read_command(boot_path)
    options = as_options({**spec.hyperparameters, **paths})
    # Where a script has no place for options, the spec has seen to it that it reads the paths from their variables.
    argv = line.argv(options if options and line.takes_options else ())
    if boot_path and context.inputs.image and "python" in (head := argv[: argv.index(boot_path)]):
        return *head[:-1], *any_python("python", "python3"), *argv[len(head) :]
    return argv


def _wire(spec: TrainingSpec, context: LaunchContext, argv: tuple[str, ...]) -> Wiring:
    line = spec.read_command()
    match spec.framework:
        case "mpi":
            return wire_mpi(spec, context, argv)
        case "tensorflow":
            return wire_tensorflow(context, argv)
        case "pytorch" | "deepspeed":
            wiring = wire_pytorch(context, argv)
        case None:
            # Many scripts switch to distributed mode when they find RANK set, so a lone plain command gets these
            # variables only by naming one.
            is_ranked = spec.replica_count > 1 or line.mentions(NAMES_RANK)
            ranks = range(len(context.placement))
            wiring = Wiring([Command(argv, rank_environment(context, rank) if is_ranked else {}) for rank in ranks])
    # Whatever the job calls its framework, DeepSpeed's launcher must not take other jobs' GPUs.
    uses_deepspeed = spec.framework == "deepspeed" or line.mentions(r"(?<![\w./])deepspeed(\s|$)")
    return with_deepspeed(context, wiring) if uses_deepspeed else wiring
