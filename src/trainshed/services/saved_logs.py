"""A job's logs as the files that its `log_path` is to get."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from trainshed.agent.records import ReplicaFiles
from trainshed.jobfolder.download import raw_chunks
from trainshed.jobfolder.log_parts import kept_bytes, list_parts
from trainshed.services.context import Context
from trainshed.services.jobs import job_by_id
from trainshed.services.views import replica_names
from trainshed.storage.store import Item, Kind


def replica_folders(ctx: Context, job_id: str) -> dict[str, ReplicaFiles]:
    """Of all attempts, by the name that their logs are listed under."""
    with ctx.db.read() as session:
        replicas = [(each.number, name) for each in job_by_id(session, job_id).attempts for name in replica_names(each)]
    return {f"attempt-{number}/{name}": ctx.folder(job_id).replica(number, name) for number, name in replicas}


def logs_to_save(ctx: Context, job_id: str) -> Iterator[tuple[str, Item]]:
    for name, files in replica_folders(ctx, job_id).items():
        for path in filter(Path.exists, (files.runner_log, files.model_log)):
            last = list_parts(path)[-1]
            with suppress(FileNotFoundError):
                item = Item(str(path), Kind.FILE, kept_bytes(path), str(last.end), last.path.stat().st_mtime)
                yield f"{job_id}/{name}/{path.name}", item


def read_log(item: Item) -> Iterator[bytes]:
    return raw_chunks(Path(item.path))
