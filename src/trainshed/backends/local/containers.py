"""What the local back end asks of podman or Docker."""

import contextlib
import hashlib
import os
import subprocess

import psutil

from trainshed.agent.container.client import client_environment, removal_arguments
from trainshed.agent.container.plan import CREDENTIALS_KEY, Container, Engine
from trainshed.agent.records import Plan, ReplicaFiles, State, read_record
from trainshed.backends.protocol import AttemptKey
from trainshed.launch.model import Image, Launch
from trainshed.scheduler.model import Slot

_REMOVAL_SECONDS = 60


def container_for(
    engine: Engine, image: Image, launch: Launch, key: AttemptKey, slot: Slot, files: ReplicaFiles
) -> Container:
    # Several servers may share an engine.
    place = hashlib.sha256(os.fsencode(files.folder)).hexdigest()[:8]
    own_labels = {"trainshed.job": key.job_id, "trainshed.attempt": str(key.number), "trainshed.replica": slot.replica}
    return Container(
        engine,
        name=f"trainshed-{key.job_id}-{key.number}-{slot.replica}-{place}",
        address=image.address,
        archive=str(image.archive) if image.archive else None,
        insecure=image.insecure,
        may_use_local=image.may_use_local,
        pull_timeout_seconds=image.pull_timeout_seconds,
        user=launch.user,
        # A server may declare more CPUs than there are, and Docker refuses such a limit.
        millicpus=min(slot.millicpus, (os.cpu_count() or 1) * 1000),
        memory_bytes=slot.memory_bytes,
        # As much as outside a container. The engines' own 64 MiB is too little for a data loader.
        shared_memory_bytes=launch.shared_memory_bytes or psutil.virtual_memory().total // 2,
        gpus=list(slot.gpus),
        labels={**launch.annotations, **own_labels},
        host_names=list(launch.host_names),
    )


def supervisor_secrets(launch: Launch) -> dict[str, str]:
    credentials = launch.image and launch.image.credentials
    return {**launch.secrets, **({CREDENTIALS_KEY: ":".join(credentials)} if credentials else {})}


def remove_left_container(files: ReplicaFiles) -> None:
    """A supervisor removes its own, unless it was killed or the machine went down."""
    with contextlib.suppress(OSError, ValueError):
        if read_record(files.state, State).finished:
            return
    with contextlib.suppress(OSError, ValueError, subprocess.TimeoutExpired):
        if (container := read_record(files.plan, Plan).container) is not None:
            argv = [container.engine.program, *removal_arguments(container.engine, container.name)]
            env = client_environment(container.engine)
            subprocess.run(argv, env=env, cwd="/", capture_output=True, timeout=_REMOVAL_SECONDS)
