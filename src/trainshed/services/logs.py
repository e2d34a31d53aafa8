"""A job's log files: listing, previewing and downloading them."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from trainshed.jobfolder.download import archive_chunks, raw_chunks
from trainshed.jobfolder.log_parts import kept_bytes
from trainshed.jobfolder.log_search import search
from trainshed.jobfolder.pages import read_page
from trainshed.services.context import Caller, Context
from trainshed.services.jobs import find_job
from trainshed.services.retention import require_logs
from trainshed.services.views import replica_names
from trainshed.spec.errors import InvalidInput, NotFound
from trainshed.spec.logs import LogFile, LogPreview
from trainshed.spec.replies import Page


@dataclass(frozen=True)
class _Log:
    info: LogFile
    path: Path
    complete: bool
    #: Its replica is the one that made the attempt fail.
    is_cause: bool


def list_logs(ctx: Context, caller: Caller, job_id: str) -> Page[LogFile]:
    return Page[LogFile](items=[log.info for log in _logs(ctx, caller, job_id)])


def preview_log(
    ctx: Context, caller: Caller, job_id: str, name: str, lines: int, start: int | None, before: int | None
) -> LogPreview:
    if start is not None and before is not None:
        raise InvalidInput("Give either `start` or `before`, not both.", field="before")
    log = _find(_logs(ctx, caller, job_id), name)
    page = read_page(log.path, lines, start=start, before=before, final=log.complete)
    return LogPreview(name=log.info.name, **asdict(page))


def search_log(ctx: Context, caller: Caller, job_id: str, name: str, text: str, start: int, lines: int) -> LogPreview:
    log = _find(_logs(ctx, caller, job_id), name)
    found = search(log.path, text, start, lines)
    return LogPreview(
        name=log.info.name,
        lines=[*found.lines.values()],
        numbers=[*found.lines],
        first_line=start,
        next_line=found.next_line,
        total_lines=found.total_lines,
    )


def raw_log(ctx: Context, caller: Caller, job_id: str, name: str) -> Iterator[bytes]:
    return raw_chunks(_find(_logs(ctx, caller, job_id), name).path)


def log_archive(ctx: Context, caller: Caller, job_id: str) -> Iterator[bytes]:
    return archive_chunks([(f"{job_id}/{log.info.name}", log.path) for log in _logs(ctx, caller, job_id)])


def _logs(ctx: Context, caller: Caller, job_id: str) -> list[_Log]:
    """Names come from the database and never from the caller or the folder, so none can lead elsewhere."""
    with ctx.db.read() as session:
        require_logs(job := find_job(session, caller, job_id))
        attempts = list(job.attempts)
    logs = []
    for attempt in attempts:
        for replica in replica_names(attempt):
            files = ctx.folder(job_id).replica(attempt.number, replica)
            for path in filter(Path.exists, (files.runner_log, files.model_log)):
                name = f"attempt-{attempt.number}/{replica}/{path.name}"
                info = LogFile(name=name, attempt=attempt.number, replica=replica, size_bytes=kept_bytes(path))
                logs.append(_Log(info, path, attempt.ended_at is not None, replica == attempt.failed_replica))
    return logs


def _find(logs: list[_Log], name: str) -> _Log:
    """By its name or the end of it: `model.log` is the latest attempt's failed replica's, or its first's."""
    matches = [log for log in logs if f"/{log.info.name}".endswith(f"/{name}")]
    if not logs:
        raise NotFound("This job has no logs, because it has not started.", code="unknown_log", field="file")
    if not matches:
        message = f"This job has no log {name[:100]!r}. `job list-logs` shows its logs, such as {logs[-1].info.name}."
        raise NotFound(message, code="unknown_log", field="file")
    return max(matches, key=lambda log: (log.info.attempt, log.is_cause))
