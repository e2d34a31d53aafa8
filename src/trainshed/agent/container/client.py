"""Calls the engine's program. It runs with the server's variables and none of the job's."""

import base64
import contextlib
import json
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from trainshed.agent import processes
from trainshed.agent.container.plan import ContainerError, Engine
from trainshed.agent.pump import Pump
from trainshed.agent.records import MARKER_VARIABLE, memory_file

_TICK_SECONDS = 0.1
_ABORT_SECONDS = 2.0
_MAX_OUTPUT_BYTES = 2**24
_MAX_COMPLAINT_BYTES = 2**13
_DOCKER_HUB = "https://index.docker.io/v1/"


class Interrupted(Exception):
    """The replica was told to stop."""


def removal_arguments(engine: Engine, name: str) -> list[str]:
    """A container that is not there is no error."""
    return ["rm", "--force", "--volumes", *(("--ignore", "--time=0") * engine.is_podman), name]


def client_environment(engine: Engine) -> dict[str, str]:
    # What the engine leaves running for all its containers must not be taken for one replica's.
    env = {name: value for name, value in os.environ.items() if name != MARKER_VARIABLE}
    return env | ({"DOCKER_HOST": engine.host, "DOCKER_CONTEXT": ""} if engine.host else {})


class Call:
    """One run of the program."""

    def __init__(self, pump: Pump, argv: Sequence[str], env: Mapping[str, str], descriptors: Sequence[int]) -> None:
        self._pump = pump
        self.output, self._errors = b"", b""
        output, errors = pump.pipe(self._on_output), pump.pipe(self._on_errors)
        try:
            self._process = subprocess.Popen(
                argv,
                env=env,
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                pass_fds=descriptors,
                start_new_session=True,
                preexec_fn=processes.end_with_parent,
            )
        except (OSError, ValueError) as error:
            raise ContainerError(
                f"Cannot run {argv[0]}: {error}. An administrator can run `trainshed doctor`."
            ) from None
        finally:
            os.close(output)
            os.close(errors)

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    @property
    def complaint(self) -> str:
        """The engine's last word, on one line."""
        text = self._errors.decode(errors="replace")
        errors = list(re.finditer(r"^(Error response from daemon|Error|docker): ", text, re.MULTILINE))
        said = text[errors[-1].end() :] if errors else text[-500:]
        return " ".join(said.split())[:1000].rstrip(".") or f"it exited with {self.exit_code}"

    def wait(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while self.exit_code is None and time.monotonic() < until:
            self._pump.wait(_TICK_SECONDS)

    def abort(self) -> None:
        for number in (signal.SIGTERM, signal.SIGKILL):
            if self.exit_code is None:
                processes.send(-self._process.pid, number)
                self.wait(_ABORT_SECONDS)

    def _on_output(self, data: bytes) -> None:
        self.output += data[: _MAX_OUTPUT_BYTES - len(self.output)]

    def _on_errors(self, data: bytes) -> None:
        self._errors = (self._errors + data)[-_MAX_COMPLAINT_BYTES:]


class Client:
    def __init__(self, engine: Engine, pump: Pump, folder: Path, should_stop: Callable[[], bool]) -> None:
        """`folder` is an empty one of its own."""
        self.engine, self._pump, self._should_stop = engine, pump, should_stop
        self._logins = folder / "config.json"
        # In place of the logins and proxies of the server's user, which are not the job's.
        self._env = client_environment(engine) | {"DOCKER_CONFIG": str(folder), "REGISTRY_AUTH_FILE": str(self._logins)}
        # A pull that is cut short leaves its pieces there. Without the other variable, podman's state would move too.
        if not engine.rootless or "XDG_RUNTIME_DIR" in self._env:
            self._pull_env = self._env | {"TMPDIR": str(folder)}
        else:
            self._pull_env = self._env
        self._descriptors: list[int] = []
        self._logins.write_text("{}")

    def begin(self, *arguments: str) -> Call:
        env = self._pull_env if arguments[0] in ("pull", "load") else self._env
        return Call(self._pump, [self.engine.program, *arguments], env, self._descriptors)

    def run(self, *arguments: str, timeout_seconds: float | None = None) -> Call:
        """Waits for its end, unless the replica is told to stop. Raises TimeoutError."""
        call, began = self.begin(*arguments), time.monotonic()
        try:
            while call.exit_code is None:
                if timeout_seconds is not None and time.monotonic() > began + timeout_seconds:
                    raise TimeoutError
                self.pause(_TICK_SECONDS)
        except (Interrupted, TimeoutError):
            call.abort()
            raise
        self._pump.drain()
        return call

    def pause(self, seconds: float) -> None:
        """For at most that long."""
        if self._should_stop():
            raise Interrupted
        self._pump.wait(seconds)

    @contextlib.contextmanager
    def logged_in(self, host: str, credentials: str | None) -> Iterator[None]:
        """The file of logins becomes a link to a descriptor, which only the calls made meanwhile have."""
        login = {"auth": base64.b64encode((credentials or "").encode()).decode()}
        hosts = [host, _DOCKER_HUB] if host == "docker.io" else [host]
        self._descriptors = [
            memory_file(json.dumps({"auths": dict.fromkeys(hosts if credentials else (), login)}).encode())
        ]
        self._logins.unlink()
        self._logins.symlink_to(f"/proc/self/fd/{self._descriptors[0]}")
        try:
            yield
        finally:
            os.close(self._descriptors.pop())
            self._logins.unlink()
            self._logins.write_text("{}")
