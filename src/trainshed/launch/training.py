"""`kind: training` -> Launch."""

import json
import re
import shlex
from pathlib import Path

from trainshed.launch.confinement import replica_confinement
from trainshed.launch.environment import replica_environment
from trainshed.launch.model import Command, Launch, LaunchContext, ReplicaLaunch
from trainshed.launch.pytorch import pytorch_environment, rank_environment
from trainshed.spec.shell import PLACEHOLDER
from trainshed.spec.training import RANK_VARIABLES, TrainingSpec

_NAMES_RANK = re.compile(rf"\b({'|'.join(RANK_VARIABLES)})\b")


def launch_training(spec: TrainingSpec, context: LaunchContext) -> Launch:
    argv = command_argv(spec)
    cwd = Path(spec.workdir) if spec.workdir else context.folder.work
    replicas = []
    for rank, slot in enumerate(context.placement):
        kind_env = _framework_environment(spec, context, rank, argv)
        env = replica_environment(spec, context, slot, kind_env, processes=int(kind_env.get("PET_NPROC_PER_NODE", 1)))
        replicas.append(ReplicaLaunch(slot, Command(argv, env), cwd, confinement=replica_confinement(context, slot)))
    return Launch(tuple(replicas), spec.grace_period.total_seconds())


def command_argv(spec: TrainingSpec) -> tuple[str, ...]:
    options = [
        f"--{name}={value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in spec.hyperparameters.items()
    ]
    if isinstance(spec.command, list):
        return (*spec.command, *options)
    if PLACEHOLDER in spec.command:
        return ("bash", "-c", spec.command, "bash", *options)
    return ("bash", "-c", f"{spec.command.rstrip()} {shlex.join(options)}" if options else spec.command)


def _framework_environment(
    spec: TrainingSpec, context: LaunchContext, rank: int, argv: tuple[str, ...]
) -> dict[str, str]:
    if spec.framework == "pytorch":
        return pytorch_environment(context, rank)
    # Many scripts switch to distributed mode when they find RANK set, so a lone plain command gets these
    # variables only by naming one.
    if spec.replica_count > 1 or any(_NAMES_RANK.search(word) for word in argv):
        return rank_environment(context, rank)
    return {}
