"""A real Slurm with one node, tuned to start jobs at once, in a temporary folder and out of the network's reach."""

import ctypes
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

_PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch", "scancel", "sinfo", "squeue", "srun", "ip")
_PATH = f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"
_CLONE_NEWNET = 0x40000000
_PATIENCE_SECONDS = 30
_SETTINGS = """\
ClusterName=benchmark
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
AccountingStorageType=accounting_storage/none
JobAcctGatherType=jobacct_gather/none
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs={cpus}
PartitionName=all Nodes=ALL Default=YES
"""


class Slurm:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.env = {"PATH": _PATH, "SLURM_CONF": str(folder / "slurm.conf")}

    def run(self, *argv: str) -> str:
        """One of Slurm's commands. Returns its output."""
        done = subprocess.run(argv, env=self.env, cwd=self.folder, stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode != 0:
            raise RuntimeError(f"{argv[0]} failed: {done.stderr.decode().strip()}")
        return done.stdout.decode().strip()

    def wait_for_jobs(self) -> None:
        while self.run("squeue", "--noheader", "--format=%i"):
            time.sleep(0.1)


@contextmanager
def running_slurm(cpus: int) -> Iterator[Slurm]:
    """Meanwhile this thread, and whatever it starts, has no network but loopback."""
    if missing := [name for name in _PROGRAMS if shutil.which(name, path=_PATH) is None]:
        sys.exit(f"The comparison with Slurm needs {', '.join(missing)}: apt install slurm-wlm munge iproute2")
    if os.geteuid() != 0:
        sys.exit("The comparison with Slurm needs root, for slurmd and for a network namespace. Run it with sudo.")
    with ExitStack() as stack:
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, lambda *_: sys.exit(143)))
        stack.enter_context(_loopback_only())
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        folder.chmod(0o755)  # munged refuses a socket that not everyone can reach
        host, slurm = socket.gethostname().partition(".")[0], Slurm(folder)
        (folder / "slurm.conf").write_text(_SETTINGS.format(folder=folder, host=host, cpus=cpus))
        (folder / "munge.key-file").touch(mode=0o600)
        (folder / "munge.key-file").write_bytes(secrets.token_bytes(128))
        files = (f"--{name}={folder}/munge.{name}" for name in ("socket", "key-file", "pid-file", "seed-file"))
        stack.enter_context(_daemon(slurm, "munged", "--foreground", *files))
        _wait_until(slurm, (folder / "munge.socket").exists)
        stack.enter_context(_daemon(slurm, "slurmctld", "-D"))
        stack.enter_context(_daemon(slurm, "slurmd", "-D"))
        _wait_until(slurm, lambda: slurm.run("sinfo", "--noheader", "--format=%T") == "idle")
        stack.callback(slurm.wait_for_jobs)
        stack.callback(slurm.run, "scancel", "--partition=all")
        yield slurm


@contextmanager
def _loopback_only() -> Iterator[None]:
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as before:
        if libc.unshare(_CLONE_NEWNET) != 0:
            sys.exit(f"The comparison with Slurm cannot make a network namespace: {os.strerror(ctypes.get_errno())}.")
        try:
            # With 127.0.0.1 alone, the C library takes the machine to have no IPv4, and Slurm resolves nothing.
            for command in ("link set lo up", "address add 127.0.0.2/8 dev lo"):
                subprocess.run(["ip", *command.split()], env={"PATH": _PATH}, check=True)
            yield
        finally:
            libc.setns(before.fileno(), _CLONE_NEWNET)


@contextmanager
def _daemon(slurm: Slurm, *argv: str) -> Iterator[None]:
    with open(slurm.folder / f"{argv[0]}.log", "wb") as log:
        # In a session of its own, so that after Ctrl-C it is still there to cancel the jobs.
        process = subprocess.Popen(argv, env=slurm.env, stdout=log, stderr=log, start_new_session=True)
    try:
        yield
    finally:
        process.terminate()
        try:
            process.wait(_PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def _wait_until(slurm: Slurm, is_ready: Callable[[], bool]) -> None:
    give_up_at, complaint = time.monotonic() + _PATIENCE_SECONDS, ""
    while time.monotonic() < give_up_at:
        try:
            if is_ready():
                return
        except RuntimeError as error:
            complaint = str(error)
        time.sleep(0.1)
    logs = "".join(log.read_text()[-2000:] for log in sorted(slurm.folder.glob("*.log")))
    sys.exit(f"Slurm did not come up. {complaint}\n{logs}")
