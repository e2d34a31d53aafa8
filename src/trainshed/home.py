"""A server's data folder, and how a client on the same machine finds that server."""

import hashlib
import json
import os
import platform
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

import platformdirs

from trainshed.files import is_locked, try_lock, write_private
from trainshed.spec.errors import Conflict, Unavailable

MACHINE_HEADER = "Trainshed-Machine"


@dataclass(frozen=True)
class ServerAddress:
    """The contents of `server.json`."""

    url: str
    pid: int
    token: str
    #: Where `url` is https: a plain listener on loopback, for clients on this machine.
    local_url: str | None = None
    #: For a backup, whose environment need not be the server's.
    database_url: str | None = field(default=None, repr=False)


class Home:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        self.config_file = self.path / "config.yaml"
        self.database_file = self.path / "trainshed.db"
        self.server_log = self.path / "server.log"
        self.doorbell = self.path / "doorbell"
        self.owner_token_file = self.path / "owner.token"
        self.secret_key_file = self.path / "secrets.key"
        #: The flags of the last server that was started on purpose, for one that starts by itself.
        self.flags_file = self.path / "server.flags"
        #: Holds the name by which a cluster tells this server's objects from another's.
        self.installation_file = self.path / "installation"
        #: On a cluster: the supervisors' code, with a Python to run it.
        self.pod_runtimes = self.path / "pod-runtimes"
        self.jobs = self.path / "jobs"
        self.datasets = self.path / "datasets"
        self.models = self.path / "models"
        self.images = self.path / "images"
        self.requirements = self.path / "requirements"
        self.tensorboards = self.path / "tensorboards"
        self.console = self.path / "console"
        self.blobs = self.path / "blobs"
        self.input_cache = self.path / "input-cache"
        self.users = self.path / "users"
        self.backups = self.path / "backups"
        #: The first is there while a restore exchanges the files, and the second from then until a server has started.
        self.restore_plan = self.path / "restore-plan.json"
        self.restore_note = self.path / "restore-note.json"
        self._address_file = self.path / "server.json"
        self._lock_file = self.path / "server.lock"
        self._pause_file = self.path / "server.pause"
        #: Open and locked while this process has the home: the lock file, and then the folder.
        self._claimed: list[int] = []

    @classmethod
    def from_environment(cls) -> Self:
        return cls(Path(os.environ.get("TRAINSHED_HOME") or platformdirs.user_data_dir("trainshed", appauthor=False)))

    def create(self) -> None:
        if sys.platform != "linux":
            raise Unavailable(
                "A Trainshed server runs only on Linux. Set TRAINSHED_URL and TRAINSHED_TOKEN to use one from here."
            )
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock_file.touch(mode=0o600)
        except OSError as error:
            raise Unavailable(
                f"Cannot use {self.path} as the data folder: {error.strerror}. Set TRAINSHED_HOME to a writable folder."
            ) from None

    def last_flags(self) -> dict[str, str]:
        arguments = json.loads(self.flags_file.read_bytes()) if os.path.exists(self.flags_file) else []
        return dict(argument.removeprefix("--").split("=", 1) for argument in arguments)

    def settings_file(self) -> Path | None:
        """The one that a server would read if it started by itself now."""
        if named := self.last_flags().get("config"):
            return Path(named)
        return self.config_file if os.path.isfile(self.config_file) else None

    def user_home(self, user_id: int) -> Path:
        """The lasting home folder of one user's confined jobs."""
        return self.users / str(user_id)

    def holds(self, path: str) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self.path)

    def is_home(self) -> bool:
        return self._lock_file.is_file() and self.owner_token_file.is_file()

    def claim(self) -> None:
        """Makes this process the home's one server, until it ends."""
        self.create()
        self._claimed = [os.open(self._lock_file, os.O_RDWR), os.open(self.path, os.O_RDONLY)]
        # A client that is looking for the server holds the lock for an instant.
        for _ in range(25):
            if try_lock(self._claimed[0], exclusive=True) and self._lock_folder():
                self.withdraw()
                return
            time.sleep(0.02)
        self.release()
        raise Conflict(
            f"A server is already running on {self.path}. Use it, or end it with `trainshed server stop`.",
            code="already_running",
        )

    def release(self) -> None:
        while self._claimed:
            os.close(self._claimed.pop())

    def _lock_folder(self) -> bool:
        """The lock file alone would not do once someone has deleted it, taking it for stale."""
        with suppress(OSError):  # NFS locks no folder
            return try_lock(self._claimed[1], exclusive=True)
        return True

    def is_claimed(self) -> bool:
        with suppress(OSError):  # `create` says what is wrong with a home that cannot be used
            return is_locked(self._lock_file)
        return False

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Meanwhile no server starts, and one that is told to end waits to start again instead."""
        with open(self._pause_file, "ab") as file:
            while not try_lock(file.fileno(), exclusive=True):
                time.sleep(0.02)
            yield

    def is_paused(self) -> bool:
        with suppress(OSError):
            return is_locked(self._pause_file)
        return False

    def announce(self, address: ServerAddress) -> None:
        """Locks the file until the process ends, which tells it from one that a killed server left."""
        write_private(self._address_file, json.dumps({key: value for key, value in asdict(address).items() if value}))
        descriptor = os.open(self._address_file, os.O_RDWR)
        while not try_lock(descriptor, exclusive=True):  # a client that is reading it holds the lock for an instant
            time.sleep(0.002)

    def keep_announcing(self, address: ServerAddress) -> bool:
        """For the running server. False once the home or its lock has been deleted, when no command can find it."""
        if not self._lock_file.exists() or not os.path.samestat(self._lock_file.stat(), os.fstat(self._claimed[0])):
            return False
        if not self._address_file.exists():
            self.announce(address)
        return True

    def withdraw(self) -> None:
        self._address_file.unlink(missing_ok=True)

    def find_server(self) -> ServerAddress | None:
        """The running server. What a killed one left behind does not count: its port may be someone else's by now."""
        try:
            with open(self._address_file, "rb") as file:
                data = json.load(file)
                address = ServerAddress(
                    data["url"], data["pid"], data["token"], data.get("local_url"), data.get("database_url")
                )
                return address if not try_lock(file.fileno(), exclusive=False) and self.is_claimed() else None
        except (OSError, ValueError, KeyError):
            return None


def machine_id() -> str:
    """Tells a caller on the server's machine from one whose SSH tunnel only makes it look so."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    except OSError:
        boot = ""
    return hashlib.sha256(f"{boot}{platform.node()}".encode()).hexdigest()[:16]
