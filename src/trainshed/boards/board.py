"""A TensorBoard for some jobs, from its start until it is no longer used."""

import logging
import secrets
import shutil
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from trainshed.boards.copies import Copies, ShownJob
from trainshed.boards.passes import Passes
from trainshed.boards.process import BoardProcess
from trainshed.spec.errors import Unavailable
from trainshed.spec.tensorboard import PATH_PREFIX

logger = logging.getLogger(__name__)

_REFRESH_SECONDS = 3.0
#: The wait between two refreshes is at least so many times the processor time that one took.
_REST_FACTOR = 20


class Board:
    def __init__(self, root: Path, job_ids: frozenset[str], started_by: int) -> None:
        self.id = secrets.token_hex(12)
        self.job_ids, self.started_by = job_ids, started_by
        self.path_prefix = f"{PATH_PREFIX}/{self.id}"
        self.passes = Passes()
        self.used_at = time.monotonic()
        self.closed = threading.Event()
        self._folder = root / self.id
        self._copies = Copies(self._folder / "runs")
        self._process: BoardProcess | None = None
        #: Held while it starts, copies or closes.
        self._lock = threading.RLock()

    @property
    def socket_path(self) -> str:
        return self._process.socket_path if self._process else ""

    @property
    def is_full(self) -> bool:
        return self._copies.is_full

    def start(self, jobs: Callable[[], Sequence[ShownJob]], idle_seconds: float) -> None:
        """Returns when it answers, whichever call it was that started it."""
        with self._lock:
            if self.closed.is_set():
                raise Unavailable("This TensorBoard was stopped while it started. Try again.")
            if self._process is None:
                try:
                    self._start(jobs())
                except BaseException:
                    self.close()
                    raise
                threading.Thread(target=self._keep, args=[jobs, idle_seconds], name="tensorboard", daemon=True).start()
            self.note_use()

    def note_use(self) -> None:
        self.used_at = time.monotonic()

    def close(self) -> None:
        self.closed.set()
        if (process := self._process) is not None:
            process.kill()  # so that a start under way gives up the lock
        with self._lock:
            if self._process is not None:
                self._process.close()
                self._process = None
            shutil.rmtree(self._folder, ignore_errors=True)

    def _start(self, jobs: Sequence[ShownJob]) -> None:
        self._folder.parent.mkdir(mode=0o700, exist_ok=True)
        (self._folder / "runs").mkdir(parents=True)
        self._copies.refresh(jobs)
        self._process = BoardProcess(self._folder, self.path_prefix)
        self._process.wait_until_ready()

    def _keep(self, jobs: Callable[[], Sequence[ShownJob]], idle_seconds: float) -> None:
        rest_seconds = _REFRESH_SECONDS
        while not self.closed.wait(rest_seconds):
            with self._lock:
                if (
                    self._process is None
                    or not self._process.is_alive
                    or time.monotonic() > self.used_at + idle_seconds
                ):
                    self.close()
                    return
                began = time.thread_time()
                try:
                    self._copies.refresh(jobs())
                except Exception:
                    logger.exception("Could not bring a TensorBoard up to date, and will try again")
                rest_seconds = max(_REFRESH_SECONDS, (time.thread_time() - began) * _REST_FACTOR)
