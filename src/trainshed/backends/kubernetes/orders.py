"""Readies a replica's folders for its pod, and writes what its supervisor is to do."""

import contextlib
import json
import os
import secrets
from dataclasses import asdict, replace
from pathlib import Path

from trainshed.agent.pod import places
from trainshed.agent.pod.places import PodPlan
from trainshed.agent.pod.sharing import share, share_tree
from trainshed.agent.records import Plan, write_record
from trainshed.backends.kubernetes.names import group_name, pod_name
from trainshed.backends.kubernetes.site import Site
from trainshed.backends.protocol import AttemptKey
from trainshed.jobfolder.layout import JobFolder, read_end
from trainshed.launch.model import Launch, ReplicaLaunch
from trainshed.spec.errors import Unavailable

_COUNTS_FILE = "counts.json"
_MAX_COUNTS_BYTES = 2**16


def write_orders(site: Site, key: AttemptKey, launch: Launch, replica: ReplicaLaunch) -> None:
    """Once: the pod of an earlier try may be reading them."""
    folder, name = JobFolder(site.jobs_root, key.job_id), replica.slot.replica
    orders = folder.orders(key.number, name)
    if orders.plan.exists():
        return
    folder.replica(key.number, name).metrics_inbox.parent.mkdir(parents=True, exist_ok=True)
    _hand_on_counts(folder, key.number, name)
    shared_folders = _ready_folders(site, folder, key, launch, replica)
    orders.folder.mkdir(parents=True, exist_ok=True)
    hosts = {f"{pod_name(key, each)}.{group_name(key)}": each for each in (name, *key.replicas)}
    states = {
        host: str(places.JOB / folder.relative(folder.replica(key.number, each).state)) for host, each in hosts.items()
    }
    lookup_seconds = site.settings.start_timeout.total_seconds()
    pod = PodPlan(secrets.token_hex(), list(hosts), lookup_seconds, shared_folders, replica.slot.memory_bytes, states)
    orders.pod_plan.write_text(json.dumps(asdict(pod)))
    write_record(orders.plan, _plan(folder, key, launch, replica), mode=0o640)


def _hand_on_counts(folder: JobFolder, attempt: int, replica: str) -> None:
    """On one machine all attempts share that file. A pod writes only among its own records."""
    earlier = (folder.replica(number, replica).folder / _COUNTS_FILE for number in reversed(range(1, attempt)))
    with contextlib.suppress(OSError):
        if counts := next(filter(None, (read_end(path, _MAX_COUNTS_BYTES) for path in earlier)), None):
            (folder.replica(attempt, replica).folder / _COUNTS_FILE).write_bytes(counts)


def _ready_folders(site: Site, folder: JobFolder, key: AttemptKey, launch: Launch, replica: ReplicaLaunch) -> list[str]:
    """Returns the folders, as the pod sees them, in which it must keep its files open to the server."""
    files, scratch = folder.replica(key.number, replica.slot.replica), folder.scratch(key.number, replica.slot.replica)
    own = [mount for mount in replica.mounts if mount.is_own and mount.source != scratch]
    for mount in own:
        # The kubelet follows a link as far as the whole volume, which holds every tenant's files.
        if Path(os.path.realpath(mount.source)) != mount.source:
            raise Unavailable(f"{mount.source} is reached through a symbolic link, which no pod is given. Remove it.")
        if not mount.read_only and not mount.source.exists():  # or the kubelet would make it, as root
            mount.source.mkdir(parents=True, exist_ok=True)
    if site.ids_for(launch.user)[0] == site.uid:
        return []
    share_tree(str(files.folder))
    for mount in own:
        share(str(mount.source))  # it may be a file, such as a dataset
        # What other jobs write to as well, such as the owner's home, may be huge.
        if mount.read_only or mount.source.is_relative_to(folder.path):
            share_tree(str(mount.source))
    return [mount.target for mount in own if not mount.read_only]


def _plan(folder: JobFolder, key: AttemptKey, launch: Launch, replica: ReplicaLaunch) -> Plan:
    slot, seen_at = replica.slot, {str(mount.source): mount.target for mount in reversed(replica.mounts)}
    own_folders = [seen_at[path] for path in replica.watch.own_folders if path in seen_at]
    counts_file = replica.watch.counts_file and str(places.RECORDS / _COUNTS_FILE)
    # A stack that shares cards shows a pod only its own share, and NVML's process ids are the node's.
    watch = replace(replica.watch, own_folders=own_folders, sees_only_own_gpus=True, shares_gpus=False)
    return Plan(
        argv=list(replica.command.argv),
        # A pod has only its own cards. No device plugin sets this, and DeepSpeed's launcher goes by it.
        env={**replica.command.env, "CUDA_VISIBLE_DEVICES": ",".join(map(str, range(len(slot.gpus))))},
        cwd=str(replica.cwd),
        grace_seconds=launch.grace_seconds,
        setup_argv=list(replica.setup.argv) if replica.setup else [],
        setup_env=dict(replica.setup.env) if replica.setup else {},
        attempt=key.number,
        watch=replace(watch, counts_file=counts_file),
        attempt_file=str(places.JOB / folder.relative(folder.attempt_file)),
        server_doorbell="",
        marker=pod_name(key, slot.replica),
        description=f"Job {key.job_id}, attempt {key.number}, replica {slot.replica}: {slot.describe()}.",
    )
