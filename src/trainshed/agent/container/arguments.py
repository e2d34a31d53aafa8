"""The engine's arguments for a container. These are pure functions."""

import csv
import io
from collections.abc import Sequence
from typing import NamedTuple

from trainshed.agent.container.plan import Container, ContainerError, Engine
from trainshed.agent.records import MARKER_VARIABLE
from trainshed.agent.view import Entry, Kind

INIT_FOLDER = "/.trainshed"
SOCKET_NAME = "line"
#: The container's exit code where the image has no Python that will do.
NO_PYTHON = 86

_INIT = (
    f'import sys; sys.path.append("{INIT_FOLDER}"); '
    f'from trainshed.agent.init import main; main("{INIT_FOLDER}/{SOCKET_NAME}")'
)
_FIND_PYTHON = (
    "for python in python3 python /opt/conda/bin/python; do "
    "$python -I -S -c 'import sys; sys.exit(sys.version_info < (3, 8))' 2>/dev/null && "
    f"exec $python -I -S -B -X utf8 -c '{_INIT}'; done; exit {NO_PYTHON}"
)
_ID_COUNT = 2**31


class Ids(NamedTuple):
    uid: int
    gid: int


def create_arguments(
    container: Container, image_id: str, user: Ids, server: Ids, mounts: Sequence[Entry], marker: str
) -> list[str]:
    """Begins with the options, so that more can go in front. `user` is who the job is to itself."""
    engine = container.engine
    return [
        *(f"--name={container.name}", "--rm", "--pull=never", "--network=host", "--ipc=private", "--workdir=/"),
        # The engine's log would hold the output without masks.
        *("--log-driver=none", "--no-healthcheck", "--pids-limit=-1", "--init=false"),
        *("--cap-drop=all", "--security-opt=no-new-privileges", "--security-opt=label=disable"),
        *(("--http-proxy=false", "--image-volume=ignore", "--systemd=false", "--sdnotify=ignore") * engine.is_podman),
        *user_arguments(engine, user, server),
        *_limit_arguments(container),
        *gpu_arguments(engine, container.gpus),
        *(f"--mount={_mount(engine, mount)}" for mount in mounts),
        *(f"--add-host={name}:127.0.0.1" for name in container.host_names),
        # Labels, not the runtime's annotations: some of those grant devices and groups.
        *(f"--label={key}={value}" for key, value in container.labels.items()),
        f"--env={MARKER_VARIABLE}={marker}",
        # With -p, bash reads no start-up file of the image's.
        *("--entrypoint=bash", image_id, "-p", "-c", _FIND_PYTHON),
    ]


def gpu_arguments(engine: Engine, gpus: Sequence[int]) -> list[str]:
    # CUDA images ask for all cards in this variable, and NVIDIA's hook, where it is the default, would obey.
    if engine.is_podman or not gpus:
        return ["--env=NVIDIA_VISIBLE_DEVICES=void", *(f"--device=nvidia.com/gpu={index}" for index in gpus)]
    listed = ",".join(map(str, gpus))
    return [f"--env=NVIDIA_VISIBLE_DEVICES={listed}", f'--gpus="device={listed}"']


def only_user(engine: Engine, server: Ids) -> Ids | None:
    """Docker cannot map a container's user to the server's, so there a job has no choice."""
    if engine.is_podman:
        return None
    return Ids(0, 0) if engine.rootless else server


def user_arguments(engine: Engine, user: Ids, server: Ids) -> list[str]:
    """To the machine the job is always the server's user, who can then read and remove all that it writes."""
    chosen = [f"--user={user.uid}:{user.gid}"]
    if not engine.is_podman:
        return [*chosen, "--userns=host"]
    if engine.rootless:
        mapping = "host" if user == (0, 0) else f"keep-id:uid={user.uid},gid={user.gid}"
        return [*chosen, f"--userns={mapping}", "--group-add=keep-groups"]
    if user == server:
        return [*chosen, "--userns=host"]
    uids, gids = _swap(user.uid, server.uid), _swap(user.gid, server.gid)
    return [*chosen, *(f"--uidmap={each}" for each in uids), *(f"--gidmap={each}" for each in gids)]


def _swap(one: int, other: int) -> list[str]:
    """Ranges, as INSIDE:OUTSIDE:COUNT, that exchange two ids and leave the rest alone."""
    low, high = sorted((one, other))
    ranges = [(0, 0, low), (low, high, 1), (low + 1, low + 1, high - low - 1), (high, low, 1)]
    ranges.append((high + 1, high + 1, _ID_COUNT - high - 1))
    return [f"{inside}:{outside}:{count}" for inside, outside, count in dict.fromkeys(ranges) if count > 0]


def _limit_arguments(container: Container) -> list[str]:
    arguments = [f"--shm-size={container.shared_memory_bytes}"] if container.shared_memory_bytes else []
    if container.millicpus and container.engine.limits_cpu:
        arguments.append(f"--cpus={container.millicpus / 1000:g}")
    if container.memory_bytes and container.engine.limits_memory:
        arguments += [f"--memory={container.memory_bytes}", f"--memory-swap={container.memory_bytes}"]
    return arguments


def _mount(engine: Engine, mount: Entry) -> str:
    for path in map(str, (mount.source, mount.target)):
        if not path.isprintable():
            raise ContainerError(f"{path!r} cannot be mounted in a container. Take the control characters out of it.")
    fields = ["type=bind", f"source={mount.source}", f"target={mount.target}"]
    fields += ["readonly"] * (mount.kind is Kind.READ) + ["nosuid", "nodev"] * engine.is_podman
    # The engines read this as CSV, so a comma in a path would otherwise begin another option.
    csv.writer(line := io.StringIO(), lineterminator="").writerow(fields)
    return line.getvalue()
