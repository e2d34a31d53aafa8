"""Listing and downloading what a job has written."""

import os
import tarfile
from collections.abc import Iterator, Mapping

from trainshed.jobfolder.layout import JobFolder
from trainshed.services.channels import destinations
from trainshed.services.context import Caller, Context
from trainshed.services.jobs import find_job
from trainshed.spec.errors import NotFound
from trainshed.spec.locations import is_plain_path, lies_in
from trainshed.spec.outputs import OutputFile, OutputFiles
from trainshed.spec.parse import JobSpec, load_spec
from trainshed.storage.copy_out import files_under
from trainshed.storage.folder import FolderStore
from trainshed.storage.store import Changed, Item, Kind
from trainshed.storage.working_copy import written_files

_CHUNK_BYTES = 2**20


def list_outputs(ctx: Context, caller: Caller, job_id: str, path: str) -> OutputFiles:
    _, found = _select(ctx, caller, job_id, path)
    return OutputFiles(
        items=[OutputFile(name=n, size_bytes=item.size_bytes) for n, item in found.items() if _is_plain(n, item)],
        left_out=[n.encode(errors="replace").decode() for n, item in found.items() if not _is_plain(n, item)],
    )


def output_archive(ctx: Context, caller: Caller, job_id: str, path: str) -> Iterator[bytes]:
    """A tar archive of regular files only. It is not compressed, since weights hardly shrink."""
    return tar_blocks(*_select(ctx, caller, job_id, path))


def _select(ctx: Context, caller: Caller, job_id: str, path: str) -> tuple[FolderStore, dict[str, Item]]:
    """`path` only filters what the walk has found, so it cannot lead anywhere."""
    with ctx.db.read() as session:
        spec, folder = load_spec(find_job(session, caller, job_id).spec), ctx.folder(job_id)
    store, path = FolderStore(folder.path.resolve()), path.strip("/")
    files = _files(store, folder, spec) if store.root.exists() else ()
    found = {name: item for name, item in files if item.kind is not Kind.FOLDER and lies_in(name, path)}
    if path and not found:
        message = f"path: job {job_id} has written no {path[:200]!r}. `job download --list` shows its files."
        raise NotFound(message, code="unknown_output", field="path")
    return store, dict(sorted(found.items()))


def _files(store: FolderStore, folder: JobFolder, spec: JobSpec) -> Iterator[tuple[str, Item]]:
    roots = {"output": folder.output}
    for each in destinations(spec, folder):
        if each.folder is not None:
            name = f"mounts/{each.folder.name}" if each.field == "mounts" else each.field.replace(".", "/")
            roots[name] = each.folder
    for shown, root in roots.items():
        yield from ((f"{shown}/{name}", item) for name, item in files_under(store, folder.relative(root)))
    code = f"{getattr(spec, 'code_name', '')}/" if getattr(spec, "code", None) else ""
    for name, item in written_files(folder):
        yield f"work/{name.removeprefix(code)}" if name.startswith(code) else f"job-dir/{name}", item


def _is_plain(name: str, item: Item) -> bool:
    return item.kind is Kind.FILE and is_plain_path(name)


def tar_blocks(store: FolderStore, files: Mapping[str, Item], *, needs_all: bool = False) -> Iterator[bytes]:
    for name, item in files.items():
        if not _is_plain(name, item):
            continue
        try:
            with store.open_file(item.path) as file:
                yield from _member(name, file)
        except Changed:  # a running job has removed it
            if needs_all:
                raise OSError(f"{name} was removed while it was being downloaded") from None
    yield bytes(2 * tarfile.BLOCKSIZE)


def _member(name: str, file: int) -> Iterator[bytes]:
    status, header = os.fstat(file), tarfile.TarInfo(name)
    header.size, header.mtime = status.st_size, int(status.st_mtime)
    yield header.tobuf()
    for start in range(0, header.size, _CHUNK_BYTES):
        wanted = min(_CHUNK_BYTES, header.size - start)
        if len(chunk := os.pread(file, wanted, start)) < wanted:
            raise OSError(f"{name} shrank while it was being downloaded")  # which breaks the reply off
        yield chunk
    yield bytes(-header.size % tarfile.BLOCKSIZE)
