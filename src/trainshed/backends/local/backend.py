"""The local back end. It keeps nothing in memory: all that it knows of a replica is in the replica's folder."""

import contextlib
import fcntl
import os
import shutil
import signal
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from trainshed.agent.records import Plan, ReplicaFiles, State, boot_id, read_record, ring, write_record
from trainshed.backends.local.ports import pick_port
from trainshed.backends.local.spawning import Spawner
from trainshed.backends.local.strays import find_strays, kill_strays
from trainshed.backends.protocol import AttemptKey, Ending, Observation, Phase
from trainshed.jobfolder.layout import JobFolder
from trainshed.launch.model import Addresses, Launch, ReplicaLaunch
from trainshed.scheduler.model import Node


class LocalBackend:
    def __init__(self, node: Node, jobs_root: Path, doorbell: Path) -> None:
        """Supervisors ring `doorbell`, a FIFO, whenever there is something new to observe."""
        self._node = node
        self._jobs_root = jobs_root
        self._doorbell = doorbell
        self._boot_id = boot_id()
        self._spawner = Spawner()

    def close(self) -> None:
        self._spawner.close()

    def nodes(self) -> Sequence[Node]:
        return [self._node]

    def confinement_problem(self) -> str | None:
        return "This release cannot confine jobs."

    def addresses(self, taken: Collection[Addresses]) -> Addresses:
        return Addresses("127.0.0.1", pick_port({addresses.master_port for addresses in taken}), interface="lo")

    def start(self, key: AttemptKey, launch: Launch) -> None:
        folder = self._folder(key)
        for replica in launch.replicas:
            files = folder.replica(key.number, replica.slot.replica)
            files.folder.mkdir(parents=True, exist_ok=True)
            lock = os.open(files.lock, os.O_RDWR | os.O_CREAT, 0o600)
            try:
                if _try_lock(lock, fcntl.LOCK_EX) and not files.state.exists():
                    (folder.cache(key.number) / replica.slot.replica).mkdir(parents=True, exist_ok=True)
                    write_record(files.plan, self._plan(key, replica, launch.grace_seconds))
                    self._spawner.spawn(files.folder, lock)
            finally:
                os.close(lock)

    def observe(self, keys: Sequence[AttemptKey]) -> Mapping[AttemptKey, Sequence[Observation]]:
        return {key: [self._observe(name, files) for name, files in self._replicas(key)] for key in keys}

    def stop(self, key: AttemptKey) -> None:
        for name, files in self._replicas(key):
            # The ring needs no disk space. The file is for a supervisor that is not listening yet.
            with contextlib.suppress(OSError):
                files.stop_request.touch()
            ring(files.doorbell)
            if self._observe(name, files).ending is Ending.ABANDONED:
                kill_strays(_marker(files))

    def remove(self, key: AttemptKey) -> None:
        shutil.rmtree(self._folder(key).cache(key.number), ignore_errors=True)
        for _, files in self._replicas(key):
            files.doorbell.unlink(missing_ok=True)

    def _folder(self, key: AttemptKey) -> JobFolder:
        return JobFolder(self._jobs_root, key.job_id)

    def _replicas(self, key: AttemptKey) -> list[tuple[str, ReplicaFiles]]:
        folder = self._folder(key)
        return [(name, folder.replica(key.number, name)) for name in key.replicas]

    def _plan(self, key: AttemptKey, replica: ReplicaLaunch, grace_seconds: float) -> Plan:
        folder, slot = self._folder(key), replica.slot
        # NVML numbers the cards by their place on the bus; CUDA does so only when asked.
        devices = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": ",".join(map(str, slot.gpus))}
        return Plan(
            argv=list(replica.command.argv),
            env={**replica.command.env, **devices},
            cwd=str(replica.cwd),
            grace_seconds=grace_seconds,
            setup_argv=list(replica.setup.argv) if replica.setup else [],
            setup_env=dict(replica.setup.env) if replica.setup else {},
            attempt=key.number,
            attempt_file=str(folder.attempt_file),
            server_doorbell=str(self._doorbell),
            marker=_marker(folder.replica(key.number, slot.replica)),
            description=f"Job {key.job_id}, attempt {key.number}, replica {slot.replica}: {slot.describe()}.",
        )

    def _observe(self, name: str, files: ReplicaFiles) -> Observation:
        # The lock first: a supervisor writes its last record before it lets go.
        supervised = _is_locked(files.lock)
        try:
            state = read_record(files.state, State)
        except (FileNotFoundError, NotADirectoryError):
            return Observation(name, Phase.ALIVE if supervised else Phase.ABSENT)
        except ValueError:  # only a crash of the machine leaves a record half written
            state = State(boot_id="")

        seen = Observation(name, Phase.ALIVE, tuple(state.progress), state.started_at)
        if supervised and not state.finished:
            return seen
        if state.boot_id != self._boot_id and (state.interrupted or not state.finished):
            last_sign = state.ended_at or _last_written(files)
            return replace(seen, phase=Phase.GONE, ending=Ending.NODE_LOST, ended_at=last_sign)
        if not state.finished:
            return replace(
                seen,
                phase=Phase.ALIVE if find_strays(_marker(files)) else Phase.GONE,
                ending=Ending.ABANDONED,
                ended_at=time.time(),
                exit_code=128 + signal.SIGKILL,
                detail="its supervisor was killed",
            )
        ending = (
            Ending.START_FAILED if state.start_error else Ending.INTERRUPTED if state.interrupted else Ending.EXITED
        )
        return replace(
            seen,
            phase=Phase.GONE,
            ending=ending,
            ended_at=state.ended_at,
            exit_code=state.exit_code,
            detail=state.start_error or "",
        )


def _marker(files: ReplicaFiles) -> str:
    return str(files.folder)


def _last_written(files: ReplicaFiles) -> float:
    return max(path.stat().st_mtime for path in (files.state, files.model_log, files.metrics) if path.exists())


def _is_locked(path: Path) -> bool:
    try:
        with open(path, "rb") as file:
            return not _try_lock(file.fileno(), fcntl.LOCK_SH)
    except (FileNotFoundError, NotADirectoryError):
        return False


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
