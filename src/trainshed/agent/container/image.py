"""Gets an image onto the machine, and finds out what the container needs to know of it."""

import fcntl
import json
import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from trainshed.agent.container.client import Client
from trainshed.agent.container.plan import Container, ContainerError
from trainshed.agent.container.pull_errors import advice_for, is_transient

_RETRY_PAUSES_SECONDS = (1, 5)
#: Its first part must be a host, or the engine would search registries of its own choosing.
_WHOLE_ADDRESS = re.compile(
    r"(localhost|[\w-]+(\.[\w-]+)+|\[[0-9a-f:]+\]|[\w-]+(?=:\d+/))(:\d+)?/\w[\w./:@-]*", re.ASCII
)


@dataclass(frozen=True)
class LocalImage:
    id: str
    #: As the image gives it: a name or a number, perhaps with a group.
    user: str


class Fetcher:
    def __init__(
        self, client: Client, container: Container, credentials: str | None, report: Callable[[str], None]
    ) -> None:
        self._client, self._container, self._credentials, self._report = client, container, credentials, report
        self._address = container.address

    def fetch(self, shared_file: Path) -> LocalImage:
        """The replicas of an attempt take turns at `shared_file`, so that they fetch once and run the same image."""
        archive = self._container.archive
        if archive is None and not _WHOLE_ADDRESS.fullmatch(self._address):
            raise ContainerError(f"{self._address!r} is not a whole image address. Put its registry's host in front.")
        if (archive or self._container.may_use_local) and (image := self._inspect(self._address)):
            self._report(f"The image {self._address} is already on this machine.")
            return image
        began = time.monotonic()
        self._report(f"{'Loading' if archive else 'Pulling'} the image {self._address}.")
        with open(os.open(shared_file, os.O_RDWR | os.O_CREAT, 0o600), "r+") as file:
            self._take_turn(file.fileno())
            if not (reference := file.read()):
                self._load(archive) if archive else self._pull()
            if (image := self._inspect(reference or self._address)) is None:
                raise ContainerError(
                    f"The image {self._address} was fetched, but is not there. Try again, or add it anew."
                )
            if not reference:
                file.write(image.id)
        self._report(f"{'Loaded' if archive else 'Pulled'} the image in {time.monotonic() - began:.0f}s.")
        return image

    def _take_turn(self, descriptor: int) -> None:
        while True:
            try:
                return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self._client.pause(0.1)

    def _inspect(self, reference: str) -> LocalImage | None:
        call = self._client.run("image", "inspect", reference)
        if call.exit_code != 0:
            return None
        found = json.loads(call.output)[0]
        return LocalImage(f"sha256:{found['Id'].removeprefix('sha256:')}", (found["Config"] or {}).get("User") or "")

    def _load(self, archive: str) -> None:
        if (call := self._client.run("load", "--quiet", f"--input={archive}")).exit_code != 0:
            advice = "Check that the server's disk has room, or add the image to the catalogue anew."
            raise ContainerError(f"Cannot load the image's archive: {call.complaint}. {advice}")

    def _pull(self) -> None:
        engine, pauses = self._client.engine, list(_RETRY_PAUSES_SECONDS)
        arguments, limit_seconds = [self._address], self._container.pull_timeout_seconds
        if engine.is_podman:  # with its transport, or a host called `oci` or `dir` would be read as a path
            arguments = [*["--tls-verify=false"] * self._container.insecure, f"docker://{self._address}"]
        while True:
            try:
                with self._client.logged_in(self._address.partition("/")[0], self._credentials):
                    call = self._client.run("pull", "--quiet", *arguments, timeout_seconds=limit_seconds)
            except TimeoutError:
                raise ContainerError(
                    f"Cannot pull the image {self._address}: it had not arrived after {limit_seconds:g}s. "
                    "Check the registry. For a slow line, an administrator raises `image_pull_timeout`."
                ) from None
            if call.exit_code == 0:
                return
            if not pauses or not is_transient(call.complaint):
                advice = advice_for(call.complaint, engine, has_credentials=self._credentials is not None)
                raise ContainerError(f"Cannot pull the image {self._address}: {call.complaint}. {advice}")
            self._report(f"The pull failed, and is tried again in {pauses[0]}s: {call.complaint}.")
            until = time.monotonic() + pauses.pop(0)
            while time.monotonic() < until:
                self._client.pause(0.1)
