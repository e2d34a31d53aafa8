"""Makes a replica's container and starts its init."""

import contextlib
import json
import socket
import struct
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from trainshed import agent
from trainshed.agent.container.arguments import INIT_FOLDER, NO_PYTHON, SOCKET_NAME, create_arguments
from trainshed.agent.container.client import Call, Client
from trainshed.agent.container.image import LocalImage
from trainshed.agent.container.mounts import Mounts
from trainshed.agent.container.plan import Container, ContainerError
from trainshed.agent.container.seccomp import without_setuid
from trainshed.agent.container.users import choose_user, server_ids
from trainshed.agent.line import listen
from trainshed.agent.pump import Pump
from trainshed.agent.records import Sandbox

#: They must run on Python 3.8. Read now, like all of a supervisor's code, so that an upgrade cannot mix two releases.
INIT_MODULES = {
    name: (Path(agent.__file__).parent / name).read_bytes()
    for name in ("init.py", "line.py", "processes.py", "shell.py", "stacks.py", "termination.py")
}
_CREDENTIALS = struct.Struct("iII")
_NEEDS = "An image needs bash, and Python 3.8 or later as `python3` or `python`, on its PATH."


@dataclass(frozen=True)
class Started:
    connection: socket.socket
    #: The init's, as this machine numbers it.
    pid: int


class Starter:
    def __init__(self, client: Client, pump: Pump, container: Container, folder: Path) -> None:
        self._client, self._pump, self._container, self._folder = client, pump, container, folder
        #: Lasts as long as the container, and holds what the engine and the init complain of.
        self.attached: Call | None = None

    def start(self, image: LocalImage, sandbox: Sandbox, marker: str, report: Callable[[str], None]) -> Started:
        container, init_folder, empty_folder = self._container, self._write_init(), self._folder / "empty"
        empty_folder.mkdir()
        user = choose_user(self._client, container, image)
        view = replace(sandbox, own_mounts=[*sandbox.own_mounts, (str(init_folder), INIT_FOLDER, True)])
        with contextlib.closing(Mounts(view, empty_folder)) as mounts, listen(init_folder / SOCKET_NAME) as listener:
            arguments = create_arguments(container, image.id, user, server_ids(), mounts.entries, marker)
            self._call("create", *self._podman_options(), *arguments)
            if container.engine.is_podman and sandbox.mounts:  # it can mount without running anything of the image's
                self._call("init", container.name)
                mounts.verify(int((self._folder / "pid").read_text()))
            self.attached = self._client.begin("start", "--attach", container.name)
            connection = self._accept(listener, self.attached)
            pid, _, _ = _CREDENTIALS.unpack(
                connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
            )
            if not container.engine.is_podman:
                mounts.verify(pid)
        for _, target, read_only in sandbox.mounts:
            report(f"Mounted {target}{', read-only' if read_only else ''}.")
        return Started(connection, pid)

    def failure(self, call: Call) -> ContainerError:
        self._pump.drain()
        complaint, name = call.complaint, self._container.engine.name
        if call.exit_code == NO_PYTHON:
            return ContainerError(f"The image has no Python that will do. {_NEEDS}")
        if "bash" in complaint and "executable file" in complaint:
            return ContainerError(f"The image has no bash. {_NEEDS}")
        if "Traceback" in complaint or "ModuleNotFoundError" in complaint:
            return ContainerError(f"The image's Python failed: {complaint}. It needs its whole standard library.")
        advice = "An administrator can run `trainshed doctor`."
        if "exec format" in complaint.lower():
            advice = "Use an image that is built for this machine's processor."
        elif self._container.gpus and any(word in complaint.lower() for word in ("nvidia", "gpu", "cdi")):
            advice = "An administrator must install the NVIDIA Container Toolkit"
            advice += ", and run `nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml`." if name == "podman" else "."
        return ContainerError(f"{name} could not start the container: {complaint}. {advice}")

    def _write_init(self) -> Path:
        package = self._folder / "init" / "trainshed" / "agent"
        package.mkdir(parents=True)
        for name, source in INIT_MODULES.items():
            (package / name).write_bytes(source)
        for folder in (package, package.parent):
            (folder / "__init__.py").touch()
        return package.parents[1]

    def _podman_options(self) -> list[str]:
        engine = self._container.engine
        options = [f"--pidfile={self._folder / 'pid'}"] if engine.is_podman else []
        if engine.seccomp_profile:
            profile = without_setuid(json.loads(Path(engine.seccomp_profile).read_bytes()))
            (self._folder / "seccomp.json").write_text(json.dumps(profile))
            options.append(f"--security-opt=seccomp={self._folder / 'seccomp.json'}")
        return options

    def _call(self, *arguments: str) -> None:
        if (call := self._client.run(*arguments)).exit_code != 0:
            raise self.failure(call)

    def _accept(self, listener: socket.socket, attached: Call) -> socket.socket:
        self._pump.watch(listener.fileno(), lambda: None)
        try:
            while attached.exit_code is None:
                with contextlib.suppress(BlockingIOError):
                    return listener.accept()[0]
                self._client.pause(0.1)
        finally:
            self._pump.forget(listener.fileno())
        raise self.failure(attached)
