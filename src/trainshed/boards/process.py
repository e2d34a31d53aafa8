"""One running TensorBoard."""

import importlib.util
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import httpx

from trainshed.jobfolder.layout import read_end
from trainshed.spec.errors import Unavailable

_START_SECONDS = 80


def require_tensorboard() -> None:
    if importlib.util.find_spec("tensorboard") is None:
        raise Unavailable(
            "TensorBoard is an extra that this server does not have. On the server, in a clone of Trainshed, run: "
            'pip install ".[tensorboard]"',
            code="missing_extra",
        )


class BoardProcess:
    """It has no login, so it listens only on a socket in `folder`, which is closed to other users and to jobs."""

    def __init__(self, folder: Path, path_prefix: str) -> None:
        self._folder, self._path_prefix = folder, path_prefix
        self._log = folder / "tensorboard.log"
        self._descriptor = os.open(folder, os.O_PATH)
        # A socket's path may have only 107 bytes, which a home's path may use up.
        self.socket_path = f"/proc/self/fd/{self._descriptor}/{folder.name}.socket"
        try:
            with socket.socket(socket.AF_UNIX) as listener, open(self._log, "wb") as log:
                listener.bind(self.socket_path)
                listener.listen(128)
                arguments = [str(folder), path_prefix, str(listener.fileno())]
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", f"{__package__}.program", *arguments],
                    env={name: value for name, value in os.environ.items() if not name.startswith("TRAINSHED_")}
                    | {"TMPDIR": str(folder), "OPENBLAS_NUM_THREADS": "1"},
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    pass_fds=[listener.fileno()],
                    start_new_session=True,
                )
        except BaseException:
            os.close(self._descriptor)
            raise

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def wait_until_ready(self) -> None:
        try:
            with httpx.Client(transport=httpx.HTTPTransport(uds=self.socket_path), timeout=_START_SECONDS) as http:
                http.get(f"http://tensorboard{self._path_prefix}/data/environment").raise_for_status()
        except httpx.HTTPError as error:
            cause = (read_end(self._log, 2**12).decode(errors="replace").strip().splitlines() or [repr(error)])[-1]
            message = f'TensorBoard did not start: {cause}. Try again, or reinstall it: pip install ".[tensorboard]"'
            raise Unavailable(message, code="tensorboard_failed") from None

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self.kill()
        self._process.communicate()
        os.close(self._descriptor)
        shutil.rmtree(self._folder, ignore_errors=True)
