"""What a supervisor needs to know to run a container."""

from dataclasses import dataclass, field

#: Among a supervisor's secrets, USER:PASSWORD for the registry. No variable can have this name.
CREDENTIALS_KEY = "=registry"


class ContainerError(Exception):
    """The container cannot be had as asked. The message has the cause and the fix."""


@dataclass(frozen=True)
class Engine:
    """podman or Docker, and what it can do on this machine."""

    program: str
    is_podman: bool
    version: str = ""
    rootless: bool = False
    limits_memory: bool = True
    limits_cpu: bool = True
    #: podman's filter of system calls.
    seccomp_profile: str = ""
    #: The socket of Docker's daemon.
    host: str = ""

    @property
    def name(self) -> str:
        return "podman" if self.is_podman else "Docker"


@dataclass(frozen=True)
class Container:
    engine: Engine
    name: str
    #: These five are as in `launch.model.Image`.
    address: str
    archive: str | None = None
    insecure: bool = False
    may_use_local: bool = False
    pull_timeout_seconds: float | None = None
    #: Without it, the image's.
    user: str | None = None
    millicpus: int | None = None
    memory_bytes: int | None = None
    shared_memory_bytes: int | None = None
    #: By the machine's numbers.
    gpus: list[int] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    host_names: list[str] = field(default_factory=list)
