"""The files by which a replica's supervisor and the server talk. They outlive both, and so carry a version."""

import contextlib
import json
import os
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Protocol, TypeVar

from trainshed.agent.container.plan import Container, Engine
from trainshed.agent.watch import Watch

FORMAT_VERSION = 1
METRICS_HEADER = b"trainshed-metrics 1\n"
_SPARE_BYTES = 2**16
_MFD_CLOEXEC = 1
#: Set for every process of a replica, so that they can be found even after their supervisor was killed.
MARKER_VARIABLE = "TRAINSHED_REPLICA_MARKER"
#: A ring that asks the server only to look at the replicas.
REPLICA_NEWS = b"?"
#: Tells the spawner that a request is coming. No folder has this name.
GET_READY = b"\0"


class _Folder(Protocol):
    path: Path


class Part:
    """A path in a folder. It is joined only when asked for, since lists and passes touch many folders."""

    def __init__(self, relative: str) -> None:
        self._relative = relative

    def __get__(self, folder: _Folder, owner: type) -> Path:
        return folder.path / self._relative


class ReplicaFiles:
    """What lies in one replica's folder."""

    #: Locked for as long as the supervisor lives.
    lock = Part("lock")
    plan = Part("plan.json")
    state = Part("state.json")
    #: The presence of this file asks for a stop, and so does a byte written to the doorbell, a FIFO.
    stop_request = Part("stop")
    doorbell = Part("doorbell")
    #: Its presence ends the grace period of a stop.
    kill_request = Part("kill")
    #: A socket. Each connection to it opens a terminal.
    terminal = Part("terminal")
    #: The presence of the first asks for the second to be written anew.
    stacks_request = Part("want-stacks")
    stacks = Part("stacks.json")
    #: Becomes a sandbox's /etc/hosts.
    hosts = Part("hosts")
    runner_log = Part("runner.log")
    model_log = Part("model.log")
    #: The job appends to the first; the supervisor copies its lines to the second, each behind its time.
    #: The first has a folder to itself, which is all of the replica's folder that a confined job sees.
    metrics_inbox = Part("inbox/metrics.jsonl")
    metrics = Part("metrics.log")
    last_words = Part("inbox/last_words.jsonl")
    #: What the supervisor found by itself: metric points, how far the job is, and what it uses.
    found_points = Part("points.jsonl")
    progress = Part("progress.json")
    usage = Part("usage.jsonl")

    def __init__(self, folder: Path) -> None:
        self.path = self.folder = folder


@dataclass(frozen=True)
class Sandbox:
    """What a command sees under bubblewrap. Unless it is confined, that is everything and the mounts."""

    program: str
    confined: bool
    #: Source, target, and whether it is read-only.
    mounts: list[tuple[str, str, bool]] = field(default_factory=list)
    #: Likewise, for folders and files of the platform's own.
    own_mounts: list[tuple[str, str, bool]] = field(default_factory=list)
    #: Source and target of links. One is left out where the view or the machine has something else in its place.
    aliases: list[tuple[str, str]] = field(default_factory=list)
    #: The size of a /dev/shm of its own.
    shared_memory_bytes: int | None = None
    #: An empty folder that becomes /tmp.
    tmp: str = ""
    devices: list[str] = field(default_factory=list)
    #: These five are as in `launch.model.Confinement`.
    writable: list[str] = field(default_factory=list)
    readable: list[str] = field(default_factory=list)
    environments: list[str] = field(default_factory=list)
    interpreters: list[str] = field(default_factory=list)
    certificates: list[str] = field(default_factory=list)
    #: Covered where a mount or an environment holds them. No part of the first can be a mount; of the second, it can.
    server_folders: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)
    #: Code that runs outside the sandbox, and so stays read-only inside a writable mount.
    guarded: list[str] = field(default_factory=list)

    @property
    def has_own_shared_memory(self) -> bool:
        return self.confined or self.shared_memory_bytes is not None


@dataclass(frozen=True)
class Plan:
    """Everything that a supervisor needs, but for the job's secrets."""

    argv: list[str]
    env: dict[str, str]
    cwd: str
    grace_seconds: float
    #: Runs first, if not empty. Its standard output is progress for the user; its last line explains a failure.
    setup_argv: list[str]
    setup_env: dict[str, str]
    attempt: int
    #: Names the job's current attempt. The replica ends itself when that is a newer one, or the file is gone.
    attempt_file: str
    server_doorbell: str
    marker: str
    description: str
    watch: Watch = field(default_factory=Watch)
    sandbox: Sandbox | None = None
    setup_sandbox: Sandbox | None = None
    #: With it, `sandbox` describes the container's mounts, and its `tmp` is the supervisor's own.
    container: Container | None = None
    memory_limit_bytes: int | None = None
    #: The cgroup under which the replica may have its own.
    cgroup_parent: str | None = None


@dataclass
class State:
    """What has happened so far. It is first written before anything is run, so a replica starts at most once."""

    boot_id: str
    progress: list[str] = field(default_factory=list)
    started_at: float | None = None
    #: When the command ended, which may be well before `finished`.
    ended_at: float | None = None
    #: 128 plus the signal for a command that was killed; None if the command never ran.
    exit_code: int | None = None
    start_error: str | None = None
    #: The command was told to stop before it ended.
    interrupted: bool = False
    #: The use and the limit, if the command was killed for its memory.
    memory_used_bytes: int | None = None
    memory_limit_bytes: int | None = None
    #: How many programs the command left running when it ended.
    leftovers: int = 0
    #: As `agent.last_words` gives them.
    last_words: list[dict[str, Any]] = field(default_factory=list)
    #: When the kernel was last seen to have killed some process of the machine for want of memory.
    kernel_kill_at: float | None = None
    #: Every process of the replica is gone, and its logs are complete.
    finished: bool = False


RecordT = TypeVar("RecordT", Plan, State)


def write_record(path: Path, record: Plan | State, *, mode: int | None = None) -> None:
    draft = path.with_suffix(".draft")
    # A plan holds the job's environment. A state may be written by another user than the server's.
    mode = mode or (0o600 if isinstance(record, Plan) else 0o644)
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "w", encoding="utf-8") as file:
        file.write(_as_json(record))
    os.replace(draft, path)


def set_room_aside(path: Path) -> None:
    """For `write_last_record`. A job that has filled the disk could not end otherwise, and so not be removed."""
    with (
        contextlib.suppress(OSError),
        open(os.open(path.with_suffix(".spare"), os.O_WRONLY | os.O_CREAT, 0o644), "wb") as file,
    ):
        os.posix_fallocate(file.fileno(), 0, _SPARE_BYTES)


def write_last_record(path: Path, record: State) -> None:
    """Durably, and into the room that was set aside: freeing that first would let another writer take it."""
    spare = path.with_suffix(".spare")
    with open(os.open(spare, os.O_WRONLY | os.O_CREAT, 0o644), "w", encoding="utf-8") as file:
        file.write(_as_json(record))
        file.truncate()
        os.fsync(file.fileno())
    os.replace(spare, path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def _as_json(record: Plan | State) -> str:
    return json.dumps({"version": FORMAT_VERSION, **vars(record)}, default=vars)


def read_record(path: Path, kind: type[RecordT]) -> RecordT:
    data: dict[str, Any] = json.loads(path.read_bytes())
    if data.get("watch"):
        data["watch"] = Watch(**data["watch"])
    for name in filter(data.get, ("sandbox", "setup_sandbox")):
        data[name] = Sandbox(**data[name])
    if data.get("container"):
        data["container"] = Container(**data["container"] | {"engine": Engine(**data["container"]["engine"])})
    return kind(**{item.name: data[item.name] for item in fields(kind) if item.name in data})


def memory_file(content: bytes) -> int:
    """A descriptor from which another process can read `content`, which is on no disk and has no path."""
    import ctypes  # late, since an image's Python may have been built without it

    # conda's Python is built for an old C library, and so has no `os.memfd_create`.
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"trainshed", _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    with open(descriptor, "wb", closefd=False) as file:
        file.write(content)
        file.seek(0)
    return descriptor


def ring(doorbell: Path | str, sound: bytes = b"!") -> None:
    """Wakes whoever listens on a FIFO. Nobody listening, or a FIFO already full of rings, is no error."""
    try:
        descriptor = os.open(doorbell, os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(descriptor, sound)
        finally:
            os.close(descriptor)
    except OSError:
        pass


def open_doorbell(doorbell: Path) -> int:
    """The listening end. It is opened for writing too, or it would read as closed after the first ring."""
    doorbell.unlink(missing_ok=True)
    os.mkfifo(doorbell, 0o600)
    return os.open(doorbell, os.O_RDWR)


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
