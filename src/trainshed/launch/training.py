"""`kind: training` -> Launch."""

import json
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from trainshed.launch.confinement import replica_confinement
from trainshed.launch.environment import replica_environment
from trainshed.launch.model import Command, Launch, LaunchContext, ReplicaLaunch
from trainshed.launch.paths import seen
from trainshed.launch.pytorch import pytorch_environment, rank_environment
from trainshed.spec.shell import PLACEHOLDER
from trainshed.spec.training import RANK_VARIABLES, TrainingSpec

_NAMES_RANK = re.compile(rf"\b({'|'.join(RANK_VARIABLES)})\b")


def launch_training(spec: TrainingSpec, context: LaunchContext) -> Launch:
    folder = context.folder
    folders = folder.named_inputs(spec.inputs) | folder.named_outputs(spec.outputs)
    ways = {name: channel.pass_as for name, channel in (spec.inputs | spec.outputs).items()}
    paths = {name: str(seen(context, path)) for name, path in folders.items()}
    argv = command_argv(spec, {name: path for name, path in paths.items() if ways[name] != "variable"})
    variables = {name: path for name, path in paths.items() if ways[name] != "argument"}
    working_copy = seen(context, folder.work / spec.code_name if spec.code else folder.work)
    cwd = Path(spec.in_place) if spec.in_place else working_copy
    replicas = []
    for rank, slot in enumerate(context.placement):
        kind_env = _framework_environment(spec, context, rank, argv) | variables
        env = replica_environment(spec, context, slot, kind_env, processes=int(kind_env.get("PET_NPROC_PER_NODE", 1)))
        confinement = replica_confinement(context, slot, folders.values())
        replicas.append(ReplicaLaunch(slot, Command(argv, env), cwd, confinement=confinement))
    return Launch(tuple(replicas), spec.grace_period.total_seconds())


def command_argv(spec: TrainingSpec, paths: Mapping[str, str]) -> tuple[str, ...]:
    options = [
        f"--{name}={value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in {**spec.hyperparameters, **paths}.items()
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
