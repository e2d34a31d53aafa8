"""The local back end. All that it knows of a replica is in the replica's folder."""

import contextlib
import os
import signal
import socket
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from trainshed.agent.cgroup import delegated_parent
from trainshed.agent.container.plan import Engine
from trainshed.agent.container.users import user_problem
from trainshed.agent.line import connect
from trainshed.agent.records import Plan, ReplicaFiles, Sandbox, State, boot_id, read_record, ring, write_record
from trainshed.backends.local.containers import container_for, remove_left_container, supervisor_secrets
from trainshed.backends.local.engines import find_engine
from trainshed.backends.local.gpus import Card, OutsideUse, device_files, read_driver
from trainshed.backends.local.ports import pick_ports
from trainshed.backends.local.sandbox import Problem, sandbox_for, try_sandbox, with_host_names
from trainshed.backends.local.spawning import Spawner
from trainshed.backends.local.strays import belongs_to_a_job, find_strays, kill_strays
from trainshed.backends.protocol import AttemptKey, Ending, Observation, Phase
from trainshed.backends.states import finished
from trainshed.files import is_locked, try_lock
from trainshed.jobfolder.layout import JobFolder, remove_tree
from trainshed.launch.model import Addresses, Confinement, Launch, ReplicaLaunch
from trainshed.scheduler.model import Node
from trainshed.spec.errors import Unavailable

#: A supervisor that lives writes a sample of its replica's usage at least so often.
_LONGEST_SILENCE_SECONDS = 60


class LocalBackend:
    def __init__(self, node: Node, jobs_root: Path, doorbell: Path, container_engine: str = "auto") -> None:
        """Supervisors ring `doorbell`, a FIFO, whenever there is something new to observe.

        The folder above `jobs_root` is the server's home, which confined jobs never see.
        """
        self._node = node
        self._jobs_root = jobs_root
        self._doorbell = doorbell
        self._boot_id = boot_id()
        self._spawner = Spawner(jobs_root)
        self._cgroup_parent = delegated_parent()
        self._outside_use = OutsideUse(lambda pid: belongs_to_a_job(pid, jobs_root))
        self._can_confine = False
        self._engine_choice = container_engine
        self._known_engine: Engine | None = None

    def close(self) -> None:
        self._spawner.close()
        self._outside_use.close()

    def nodes(self) -> Sequence[Node]:
        return [replace(self._node, busy_gpus=self._outside_use.busy(self._node.gpus))]

    def confinement_problem(self) -> str | None:
        # A failure is not remembered, so that the fix needs no restart.
        problem = None if self._can_confine else try_sandbox()
        self._can_confine = problem is None
        return None if problem is None else f"{problem.cause} {problem.fix}"

    def container_problem(self, user: str | None = None) -> str | None:
        try:
            return user_problem(self._engine(), user)
        except Unavailable as error:
            return error.message

    def addresses(self, taken: Collection[Addresses], ports: int = 0) -> Addresses:
        self._spawner.get_ready()  # only an attempt that is about to start is given addresses
        used = [port for addresses in taken for port in (addresses.master_port, *addresses.ports)]
        master_port, *others = pick_ports(1 + ports, used)
        return Addresses("127.0.0.1", master_port, interface="lo", ports=others)

    def start(self, key: AttemptKey, launch: Launch) -> None:
        folder = self._folder(key)
        if launch.user_home is not None:
            launch.user_home.mkdir(mode=0o700, parents=True, exist_ok=True)
        for replica in launch.replicas:
            files = folder.replica(key.number, replica.slot.replica)
            files.metrics_inbox.parent.mkdir(parents=True, exist_ok=True)
            lock = os.open(files.lock, os.O_RDWR | os.O_CREAT, 0o600)
            try:
                if try_lock(lock, exclusive=True) and not files.state.exists():
                    folder.scratch(key.number, replica.slot.replica).mkdir(parents=True, exist_ok=True)
                    if replica.confinement is not None or launch.image is not None:
                        folder.tmp(key.number, replica.slot.replica).mkdir(exist_ok=True)
                    write_record(files.plan, self._contained(self._plan(key, replica, launch), key, replica, launch))
                    self._spawner.spawn(files.folder, lock, supervisor_secrets(launch))
            finally:
                os.close(lock)

    def observe(self, keys: Sequence[AttemptKey]) -> Mapping[AttemptKey, Sequence[Observation]]:
        return {key: [self._observe(name, files) for name, files in self._replicas(key)] for key in keys}

    def stop(self, key: AttemptKey, *, force: bool = False) -> None:
        for name, files in self._replicas(key):
            # The ring needs no disk space. The file is for a supervisor that is not listening yet.
            with contextlib.suppress(OSError):
                files.stop_request.touch()
                if force:
                    files.kill_request.touch()
            ring(files.doorbell)
            if self._observe(name, files).ending is Ending.ABANDONED:
                kill_strays(_marker(files))

    def open_terminal(self, key: AttemptKey, replica: str) -> socket.socket | None:
        try:
            return connect(self._folder(key).replica(key.number, replica).terminal)
        except (FileNotFoundError, ConnectionError):
            return None

    def remove(self, key: AttemptKey) -> None:
        for _, files in self._replicas(key):
            remove_left_container(files)
            files.doorbell.unlink(missing_ok=True)
            files.terminal.unlink(missing_ok=True)
        remove_tree(self._folder(key).cache(key.number))

    def _engine(self) -> Engine:
        # A failure is not remembered, so that the fix needs no restart.
        found = self._known_engine or find_engine(self._engine_choice)
        if isinstance(found, Problem):
            raise Unavailable(f"{found.cause} {found.fix}")
        self._known_engine = found
        return found

    def _folder(self, key: AttemptKey) -> JobFolder:
        return JobFolder(self._jobs_root, key.job_id)

    def _replicas(self, key: AttemptKey) -> list[tuple[str, ReplicaFiles]]:
        folder = self._folder(key)
        return [(name, folder.replica(key.number, name)) for name in key.replicas]

    @cached_property
    def _cards(self) -> tuple[Card, ...]:
        return read_driver().cards

    def _plan(self, key: AttemptKey, replica: ReplicaLaunch, launch: Launch) -> Plan:
        folder, slot = self._folder(key), replica.slot
        files, gpus = device_files(slot.gpus, self._cards) if replica.confinement and slot.gpus else ([], slot.gpus)
        tmp = folder.tmp(key.number, slot.replica)
        sandbox = sandbox_for(
            replica.confinement, replica.mounts, self._jobs_root, tmp, files, launch.shared_memory_bytes
        )
        if sandbox is not None:
            sandbox = replace(sandbox, aliases=[(str(path), str(alias)) for alias, path in launch.aliases.items()])
        # NVML numbers the cards by their place on the bus; CUDA does so only when asked.
        devices = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": ",".join(map(str, gpus))}
        return Plan(
            argv=list(replica.command.argv),
            env={**replica.command.env, **devices},
            cwd=str(replica.cwd),
            grace_seconds=launch.grace_seconds,
            setup_argv=list(replica.setup.argv) if replica.setup else [],
            setup_env=dict(replica.setup.env) if replica.setup else {},
            attempt=key.number,
            watch=replica.watch,
            attempt_file=str(folder.attempt_file),
            server_doorbell=str(self._doorbell),
            marker=_marker(folder.replica(key.number, slot.replica)),
            description=f"Job {key.job_id}, attempt {key.number}, replica {slot.replica}: {slot.describe()}.",
            sandbox=with_host_names(sandbox, launch.host_names, folder.replica(key.number, slot.replica).hosts),
            setup_sandbox=self._setup_sandbox(replica.setup_confinement, tmp.with_suffix(".setup")),
            memory_limit_bytes=slot.memory_bytes,
            cgroup_parent=str(self._cgroup_parent) if self._cgroup_parent else None,
        )

    def _contained(self, plan: Plan, key: AttemptKey, replica: ReplicaLaunch, launch: Launch) -> Plan:
        if launch.image is None:
            return plan
        folder, slot = self._folder(key), replica.slot
        files, tmp = folder.replica(key.number, slot.replica), folder.tmp(key.number, slot.replica)
        return replace(
            plan,
            container=container_for(self._engine(), launch.image, launch, key, slot, files),
            sandbox=sandbox_for(replica.confinement or Confinement(writable=()), replica.mounts, self._jobs_root, tmp),
            # The container has only its own cards.
            env={**plan.env, "CUDA_VISIBLE_DEVICES": ",".join(map(str, range(len(slot.gpus))))},
            cgroup_parent=None,
        )

    def _setup_sandbox(self, confinement: Confinement | None, tmp: Path) -> Sandbox | None:
        """It has a /tmp of its own, since mount points are made in the command's."""
        for path in (tmp, *confinement.writable) if confinement else ():
            if not path.exists():
                path.mkdir(parents=True, exist_ok=True)
        return sandbox_for(confinement, (), self._jobs_root, tmp)

    def _observe(self, name: str, files: ReplicaFiles) -> Observation:
        # The lock first: a supervisor writes its last record before it lets go.
        supervised = is_locked(files.lock)
        try:
            state = read_record(files.state, State)
        except (FileNotFoundError, NotADirectoryError):
            return Observation(name, Phase.ALIVE if supervised else Phase.ABSENT)
        except ValueError:  # only a crash of the machine leaves a record half written
            state = State(boot_id="")

        seen = Observation(name, Phase.ALIVE, tuple(state.progress), state.started_at)
        if supervised and not state.finished:
            return seen
        # When a machine shuts down, the command may get its SIGTERM before the supervisor does.
        was_cut_short = state.interrupted or not state.finished or state.exit_code == 128 + signal.SIGTERM
        if state.boot_id != self._boot_id and was_cut_short:
            last_sign = state.ended_at or _last_written(files)
            return replace(seen, phase=Phase.GONE, ending=Ending.NODE_LOST, ended_at=last_sign)
        if not state.finished:
            has_strays, now = bool(find_strays(_marker(files))), time.time()
            return replace(
                seen,
                phase=Phase.ALIVE if has_strays else Phase.GONE,
                ending=Ending.ABANDONED,
                # No server may have looked for days, which must not use up the job's timeout.
                ended_at=now if has_strays else min(now, _last_written(files) + _LONGEST_SILENCE_SECONDS),
                exit_code=128 + signal.SIGKILL,
                detail="its supervisor was killed",
            )
        return finished(seen, state)


def _marker(files: ReplicaFiles) -> str:
    return str(files.folder)


def _last_written(files: ReplicaFiles) -> float:
    return max(path.stat().st_mtime for path in (files.state, files.model_log, files.usage) if path.exists())
