"""Tells the files that a job has made or changed in its working copy from the code that it was given."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress

from trainshed.jobfolder.layout import JobFolder
from trainshed.storage.copy_out import files_under
from trainshed.storage.folder import FolderStore
from trainshed.storage.store import Item, Kind


def record_code(folder: JobFolder) -> None:
    """Once, before the job first runs."""
    if not folder.code_record.exists():
        given = {name: _mark(item) for name, item in _files(folder)}
        draft = folder.code_record.with_suffix(".draft")
        draft.parent.mkdir(exist_ok=True)
        draft.write_text(json.dumps(given))
        os.replace(draft, folder.code_record)


def written_files(folder: JobFolder) -> Iterator[tuple[str, Item]]:
    """Each with its path in $MA_JOB_DIR. Without a record, all of them: too much is better than too little."""
    given: dict[str, str] = {}
    with suppress(FileNotFoundError, ValueError):
        given = json.loads(folder.code_record.read_bytes())
    for name, item in _files(folder):
        if given.get(name) != _mark(item) and "__pycache__" not in name.split("/"):
            yield name, item


def _mark(item: Item) -> str:
    """Unlike its version, this outlasts a restore and a move of the home."""
    return f"{item.size_bytes} {item.mtime_ns}"


def _files(folder: JobFolder) -> Iterator[tuple[str, Item]]:
    files = files_under(FolderStore(folder.path.resolve()), folder.work.name)
    return (file for file in files if file[1].kind is not Kind.FOLDER)
