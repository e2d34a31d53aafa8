"""What differs when a supervisor is process 1 of a pod."""

import contextlib
import fcntl
import json
import os
import re
import signal
import socket
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from pathlib import Path

from trainshed.agent.init import image_environment, offer_to_kernel, with_hooks
from trainshed.agent.pod import places
from trainshed.agent.pod.door import NetworkDoor
from trainshed.agent.pod.places import OrderFiles, PodPlan
from trainshed.agent.pod.sharing import share_tree
from trainshed.agent.records import ReplicaFiles
from trainshed.agent.supervisor import Supervisor
from trainshed.agent.tree import Tree

_LOOKUP_PAUSE_SECONDS = 0.2
_SLOW_LOOKUP_SECONDS = 20
#: Under cgroup v2 and v1.
_KILL_COUNTERS = (Path("/sys/fs/cgroup/memory.events"), Path("/sys/fs/cgroup/memory/memory.oom_control"))


def main(orders_folder: str) -> None:
    """Exits with the command's code, so that the pod's phase tells the truth."""
    signal.signal(signal.SIGTERM, lambda *_: os._exit(128 + signal.SIGTERM))
    orders, files = OrderFiles(Path(orders_folder)), ReplicaFiles(places.RECORDS)
    files.plan, files.stop_request, files.kill_request = orders.plan, orders.stop_request, orders.kill_request
    files.doorbell = places.PRIVATE / "doorbell"
    pod = PodPlan(**json.loads(orders.pod_plan.read_bytes()))
    os.umask(0o002 if pod.shared_folders else 0o022)

    # The lock shows that processes are left even after their pod's object was deleted by force.
    lock = os.open(files.lock, os.O_RDWR | os.O_CREAT, 0o666)
    with contextlib.suppress(OSError):  # some shared file systems have no locks
        fcntl.flock(lock, fcntl.LOCK_EX)
    if files.state.exists():
        raise SystemExit("Its container was started a second time, and a replica runs only once.")
    file = places.SECRETS / places.SECRETS_FILE
    os._exit(PodSupervisor(files, json.loads(file.read_bytes()) if file.exists() else {}, pod).run_to_exit_code())


class PodSupervisor(Supervisor):
    def __init__(self, files: ReplicaFiles, secrets: Mapping[str, str], pod: PodPlan) -> None:
        super().__init__(files, secrets)
        self._pod, self._earlier_kills = pod, _kernel_kills()
        image, plan = image_environment(), self._plan
        env = with_hooks(image | plan.env)
        if prefix := env.pop(places.PATH_VARIABLE, None):
            env["PATH"] = f"{prefix}{os.pathsep}{env.get('PATH', os.defpath)}"
        self._plan = replace(plan, env=env, setup_env=image | plan.setup_env)

    def run_to_exit_code(self) -> int:
        self.run()
        # The server may see the pod end before a shared file system shows it the last record. The limit is 4 KiB.
        summary = {name: value for name, value in asdict(self._state).items() if not isinstance(value, list)}
        with contextlib.suppress(OSError):
            places.LAST_MESSAGE.write_text(json.dumps(summary))
        return 1 if self._state.exit_code is None else self._state.exit_code

    def _run_command(self) -> None:
        if self._await_names():
            super()._run_command()

    def _await_names(self) -> bool:
        """A name resolves a moment after its pod has an address, and frameworks give up at the first failure."""
        complain_at, give_up_at = (time.monotonic() + each for each in (_SLOW_LOOKUP_SECONDS, self._pod.lookup_seconds))
        for name in self._pod.host_names:
            while not (_resolves(name) or _has_finished(Path(self._pod.state_files[name]))):
                if name == self._pod.host_names[0] and time.monotonic() > give_up_at:
                    advice = "An administrator must see that the cluster's DNS runs, and that pods can reach it."
                    self._state.start_error = f"Its own host name, {name}, does not resolve. {advice}"
                    return False
                if time.monotonic() > complain_at:
                    self._report(f"Waiting for {name}: its pod has not started, or the cluster's DNS does not answer.")
                    complain_at = float("inf")
                self._wait(_LOOKUP_PAUSE_SECONDS)
                if self._should_stop():
                    return False
        return True

    def _should_stop(self) -> bool:
        """A restore asks as it would on one machine, since it has no way to the cluster."""
        self._has_rung |= ReplicaFiles(places.RECORDS).stop_request.exists()
        return super()._should_stop()

    def _preparation(self) -> Callable[[], None]:
        return offer_to_kernel

    def _open_door(self, tree: Tree) -> NetworkDoor:
        return NetworkDoor(self._pod.terminal_key, self._pump, tree)

    def _is_out_of_memory(self, tree: Tree) -> bool:
        """Under cgroup v1 the kernel kills only one process, and the others would wait for it for ever."""
        limit_bytes = self._pod.memory_limit_bytes
        if limit_bytes is None or _kernel_kills() <= self._earlier_kills:
            return False
        self._recorder.note(f"Killing every process: one was killed at the memory limit of {limit_bytes} bytes.")
        if tree.exit_code != 0:
            self._state.memory_used_bytes = self._state.memory_limit_bytes = limit_bytes
        return True

    def _finish(self) -> None:
        for folder in self._pod.shared_folders:  # libraries make private files whatever the umask
            share_tree(folder)
        super()._finish()


def _resolves(name: str) -> bool:
    try:
        return bool(socket.getaddrinfo(name, None))
    except OSError:
        return False


def _has_finished(state_file: Path) -> bool:
    try:
        return bool(json.loads(state_file.read_bytes())["finished"])
    except (OSError, ValueError, LookupError, TypeError):
        return False


def _kernel_kills() -> int:
    for path in _KILL_COUNTERS:
        with contextlib.suppress(OSError):
            if match := re.search(rb"^oom_kill (\d+)", path.read_bytes(), re.MULTILINE):
                return int(match[1])
    return 0
