"""`client.logs`."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from trainshed.client.connection import Connection, Disconnected, Outage
from trainshed.client.jobs import job_path
from trainshed.client.transfers import save
from trainshed.spec.logs import STREAM_EVENTS, LogFile, LogPreview, Output
from trainshed.spec.replies import Event, Job, Page


class Logs:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def stream(
        self,
        job_id: str,
        *,
        follow: bool = False,
        attempt: int | None = None,
        replica: str | None = None,
        tail: int | None = None,
        on_outage: Callable[[], None] | None = None,
    ) -> Iterator[Output | Event | Job]:
        """The job's output and events in order, and last the job: with `follow`, once it has ended.

        It sits out a restart of the server, and neither repeats nor loses a line.
        """
        query = {"follow": follow, "attempt": attempt, "replica": replica, "tail": tail}
        self._connection.call(Job, "GET", job_path(job_id))  # a server that was never there is no outage
        path, outage = f"{job_path(job_id)}/logs/stream", Outage(on_outage)
        headers: dict[str, str] = {}
        while True:
            with outage.tolerated(), self._connection.open("GET", path, query=query, headers=headers) as response:
                outage.over()
                for frame in _server_sent_events(response.iter_bytes()):
                    if (kind := STREAM_EVENTS.get(frame.get("event", ""))) is not None:
                        headers["Last-Event-ID"] = frame["id"]
                        yield kind.model_validate_json(frame["data"])
                        if kind is Job:
                            return
                raise Disconnected("The server ended the stream of logs early.")

    def lines(self, job_id: str, *, follow: bool = False, replica: str | None = None) -> Iterator[str]:
        """Only the finished lines of `stream`."""
        for item in self.stream(job_id, follow=follow, replica=replica):
            if isinstance(item, Output):
                yield from item.lines

    def list(self, job_id: str) -> Page[LogFile]:
        return self._connection.call(Page[LogFile], "GET", f"{job_path(job_id)}/logs")

    def preview(
        self,
        job_id: str,
        file: str = "model.log",
        *,
        lines: int = 50,
        start: int | None = None,
        before: int | None = None,
    ) -> LogPreview:
        """A page of one log, named in full or by the end of its name.

        It begins with the line `start`, counted from 1, or ends just before the line `before`, or else is the last.
        """
        query = {"file": file, "lines": lines, "start": start, "before": before}
        return self._connection.call(LogPreview, "GET", f"{job_path(job_id)}/logs/preview", query=query)

    def search(self, job_id: str, text: str, file: str = "model.log", *, lines: int = 50, start: int = 1) -> LogPreview:
        """The lines that hold the text, in either case. While there is a `next_line`, more may follow from there."""
        query = {"text": text, "file": file, "lines": lines, "start": start}
        return self._connection.call(LogPreview, "GET", f"{job_path(job_id)}/logs/search", query=query)

    def raw(self, job_id: str, file: str = "model.log") -> Iterator[bytes]:
        with self._connection.open("GET", f"{job_path(job_id)}/logs/raw", query={"file": file}) as response:
            yield from response.iter_bytes()

    def archive(self, job_id: str) -> Iterator[bytes]:
        """All logs as one .tar.gz, in chunks."""
        with self._connection.open("GET", f"{job_path(job_id)}/logs/archive") as response:
            yield from response.iter_bytes()

    def download(self, job_id: str, folder: str | os.PathLike[str] = ".") -> Path:
        """Saves that archive in the folder, and returns its path."""
        target, chunks = Path(os.path.expanduser(folder), f"{job_id}-logs.tar.gz").absolute(), self.archive(job_id)
        save(itertools.chain([next(chunks, b"")], chunks), target)  # a refusal makes no folder
        return target


def _server_sent_events(chunks: Iterable[bytes]) -> Iterator[dict[str, str]]:
    # Split as bytes: httpx's own lines also break at U+2028 and the like, which a job may print.
    unfinished = b""
    for chunk in chunks:
        *frames, unfinished = (unfinished + chunk).split(b"\n\n")
        for frame in frames:
            yield {name: value for name, _, value in (line.partition(": ") for line in frame.decode().split("\n"))}
