"""Records a replica: its logs, its metrics and what it uses, with its secrets masked."""

import time
import traceback
from collections.abc import Callable, Collection

from trainshed.agent import processes
from trainshed.agent.capped_log import CappedLog
from trainshed.agent.masking import Masker
from trainshed.agent.metrics.finder import MetricFinder
from trainshed.agent.metrics.inbox import Inbox
from trainshed.agent.records import ReplicaFiles
from trainshed.agent.usage.sampler import Sampler
from trainshed.agent.watch import Watch


class Recorder:
    """Never raises: a job must not die, or block on its pipe, because something about it cannot be recorded."""

    def __init__(self, files: ReplicaFiles, secrets: Collection[str], watch: Watch) -> None:
        self._files, self._watch = files, watch
        self._note_masker, self._output_masker = Masker(secrets), Masker(secrets)
        self._runner_log = CappedLog(files.runner_log, watch.max_log_bytes)
        self._model_log = CappedLog(files.model_log, watch.max_log_bytes)
        self._inbox = Inbox(files, secrets)
        self._members: Callable[[], list[int]] = lambda: [process.pid for process in processes.descendants()]
        self._finder = MetricFinder(files, watch, self.masked, lambda: self._members())
        self._sampler: Sampler | None = None
        self._failed: set[str] = set()

    @property
    def lost_bytes(self) -> int:
        return self._runner_log.lost_bytes + self._model_log.lost_bytes

    @property
    def rest_seconds(self) -> float:
        """The longest to wait before `collect_metrics` is called again."""
        return min(self._inbox.rest_seconds, self._finder.rest_seconds)

    def note(self, message: str) -> None:
        """A line in runner.log about what the platform did."""
        now = time.time()
        stamp = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(now)) + f".{int(now % 1 * 1000):03d}Z"
        self._runner_log.write(f"{stamp} {self.masked(message)}\n".encode())

    def masked(self, message: str) -> str:
        return self._note_masker.feed(message.encode(errors="replace"), final=True).decode(errors="replace")

    def setup_output(self, data: bytes) -> None:
        self._runner_log.write(data)

    def command_started(self, members: Callable[[], list[int]] | None = None) -> None:
        """`members` lists the command's processes, where they are not simply the supervisor's descendants."""
        self._members = members or self._members
        self._sampler = Sampler(self._files.usage, self._watch, self._members)

    def job_output(self, data: bytes, *, final: bool = False) -> None:
        self._model_log.write(masked := self._output_masker.feed(data, final=final))
        self._finder.feed(masked)

    def collect_metrics(self) -> bool:
        """Does a slice of the work on metrics and usage. Returns whether more is waiting."""
        if self._sampler is not None:
            self._guarded("usage", self._sampler.work)
        return self._guarded("metrics", self._finder.work) | self._inbox.collect()

    def catch_up(self) -> None:
        self._guarded("metrics", self._finder.catch_up)

    def finish(self) -> None:
        """Writes what is left, once no process of the job is."""
        self.job_output(b"", final=True)
        self._inbox.finish()
        self._guarded("metrics", self._finder.finish)

    def _guarded(self, what: str, work: Callable[[], bool | None]) -> bool:
        try:
            return bool(work())
        except Exception:
            if what not in self._failed:
                self._failed.add(what)
                self.note(
                    f"Some {what} could not be recorded, which is a fault in Trainshed:\n{traceback.format_exc()}"
                )
            return False
