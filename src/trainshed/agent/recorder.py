"""Writes a replica's logs and metric points, with its secrets masked."""

import contextlib
import os
import stat
import time
from collections.abc import Collection

from trainshed.agent.capped_log import CappedLog, append
from trainshed.agent.masking import Masker
from trainshed.agent.records import METRICS_HEADER, ReplicaFiles
from trainshed.agent.watch import Watch

_CHUNK_BYTES = 2**20


class Recorder:
    """Never raises for a full disk: a job must not die, or block on its pipe, because its log cannot be written."""

    def __init__(self, files: ReplicaFiles, secrets: Collection[str], watch: Watch) -> None:
        self._files = files
        self._has_secrets = bool(secrets)
        self._note_masker, self._output_masker, self._metrics_masker = (Masker(secrets) for _ in range(3))
        self._unfinished_point = b""
        self._runner_log = CappedLog(files.runner_log, watch.max_log_bytes)
        self._model_log = CappedLog(files.model_log, watch.max_log_bytes)
        self._metrics = os.open(files.metrics, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
        append(self._metrics, METRICS_HEADER)
        self._inbox_offset = 0
        #: The last bytes copied. Where they are no longer found, the file has been written anew.
        self._inbox_end = b""

    @property
    def lost_bytes(self) -> int:
        return self._runner_log.lost_bytes + self._model_log.lost_bytes

    def note(self, message: str) -> None:
        """A line in runner.log about what the platform did."""
        now = time.time()
        stamp = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(now)) + f".{int(now % 1 * 1000):03d}Z"
        self._runner_log.write(f"{stamp} {self.masked(message)}\n".encode())

    def masked(self, message: str) -> str:
        return self._note_masker.feed(message.encode(errors="replace"), final=True).decode(errors="replace")

    def setup_output(self, data: bytes) -> None:
        self._runner_log.write(data)

    def job_output(self, data: bytes) -> None:
        self._model_log.write(self._output_masker.feed(data))

    def finish(self) -> None:
        """Writes what is left, once no process of the job is."""
        self._model_log.write(self._output_masker.feed(b"", final=True))
        while self.collect_metrics(final=True):
            pass
        self._record_points(self._unfinished_point + self._metrics_masker.feed(b"", final=True))
        if self._has_secrets:  # the job's own copy is not masked
            with contextlib.suppress(OSError):
                self._files.metrics_inbox.unlink()

    def collect_metrics(self, *, final: bool = False) -> bool:
        """Copies a chunk of new, whole lines from the job's metrics file. Returns whether more may be waiting."""
        data = self._read_inbox()
        is_full = len(data) == _CHUNK_BYTES
        whole = data[: data.rfind(b"\n") + 1]
        # A last line needs no line break, and one longer than a chunk is passed on in pieces, to be reported.
        if (final and not is_full) or (is_full and not whole):
            whole = data
        if whole:
            self._inbox_offset, self._inbox_end = self._inbox_offset + len(whole), whole[-256:]
            masked = self._unfinished_point + self._metrics_masker.feed(whole)
            # The masker may hold back the end of a line, and then its beginning waits too.
            end = len(masked) if len(masked) >= _CHUNK_BYTES and b"\n" not in masked else masked.rfind(b"\n") + 1
            self._record_points(masked[:end])
            self._unfinished_point = masked[end:]
        return is_full

    def _record_points(self, lines: bytes) -> None:
        if lines:
            stamp = b"%.3f " % time.time()
            append(self._metrics, stamp + lines.removesuffix(b"\n").replace(b"\n", b"\n" + stamp) + b"\n")

    def _read_inbox(self) -> bytes:
        # Opened anew each time, since a script may replace or truncate the file instead of appending.
        with contextlib.suppress(OSError):
            descriptor = os.open(self._files.metrics_inbox, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                status = os.fstat(descriptor)
                if not stat.S_ISREG(status.st_mode):
                    return b""
                if (
                    os.pread(descriptor, len(self._inbox_end), self._inbox_offset - len(self._inbox_end))
                    != self._inbox_end
                ):
                    self._inbox_offset, self._inbox_end = 0, b""
                if status.st_size > self._inbox_offset:
                    return os.pread(descriptor, _CHUNK_BYTES, self._inbox_offset)
            finally:
                os.close(descriptor)
        return b""
