"""Puts the start-up hooks on the path of every Python that a job runs. See agent/shipped/sitecustomize.py."""

import os
from dataclasses import replace

from trainshed.agent.init import HOOKS_VARIABLE
from trainshed.agent.shipped.sitecustomize import HOOK_LIBRARIES, HOOKS, PACKAGE
from trainshed.launch.model import Launch, LaunchContext, ReplicaLaunch
from trainshed.launch.programs import generated_path, source

_FOLDER = "python"


def with_hooks(launch: Launch, context: LaunchContext) -> Launch:
    modules = {name: text for module in (*HOOKS, *HOOK_LIBRARIES) for name, text in source(f"{module}.py").items()}
    own = source("sitecustomize.py") | {f"{PACKAGE}/{n}": text for n, text in (modules | {"__init__.py": b""}).items()}
    files = {**launch.files, **{f"{_FOLDER}/{name}": text for name, text in own.items()}}
    return replace(launch, files=files, replicas=tuple(_hooked(replica, context) for replica in launch.replicas))


def _hooked(replica: ReplicaLaunch, context: LaunchContext) -> ReplicaLaunch:
    folder, generated = generated_path(context, _FOLDER), context.folder.generated(context.attempt)
    env = {**replica.command.env, HOOKS_VARIABLE: folder}
    # An image's own PYTHONPATH is known only inside its container, so there the init does this.
    if context.inputs.image is None:
        env["PYTHONPATH"] = os.pathsep.join(filter(None, (folder, env.get("PYTHONPATH"))))
    if (shown := replica.confinement) is not None and generated not in shown.readable:
        replica = replace(replica, confinement=replace(shown, readable=(*shown.readable, generated)))
    return replace(replica, command=replace(replica.command, env=env))
