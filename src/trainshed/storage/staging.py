"""Readies a job's folder for an attempt. Every step can be cut short and done again."""

import contextlib
import os
import shutil
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path

from trainshed.jobfolder.layout import JobFolder
from trainshed.storage.snapshots import unpack_snapshot


def stage(
    folder: JobFolder,
    attempt: int,
    snapshot: Path | None,
    generated: Mapping[str, bytes],
    cancelled: threading.Event,
    code_name: str = "code",
) -> None:
    folder.output.mkdir(parents=True, exist_ok=True)
    draft = folder.attempt_file.with_suffix(".draft")
    draft.write_text(str(attempt))
    os.replace(draft, folder.attempt_file)

    # The working copy is made once, so that a retry finds what the last attempt saved in it.
    if snapshot is None:
        folder.work.mkdir(exist_ok=True)
    elif not folder.work.exists():
        with _all_at_once(folder.work) as work:
            (work / code_name).mkdir()
            unpack_snapshot(snapshot, work / code_name, cancelled)

    if generated and not folder.generated(attempt).exists():
        with _all_at_once(folder.generated(attempt)) as files:
            for parent in sorted({os.path.dirname(name) for name in generated} - {""}):
                os.makedirs(f"{files}/{parent}", exist_ok=True)
            for name, content in generated.items():
                _write(f"{files}/{name}", content)


def _write(path: str, content: bytes) -> None:
    """With half the system calls of `open`, at each of which another thread may take over."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    try:
        os.fchmod(descriptor, 0o755 if content.startswith(b"#!") else 0o644)
        while content:
            content = content[os.write(descriptor, content) :]
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _all_at_once(target: Path) -> Iterator[Path]:
    draft = target.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        yield draft
        draft.rename(target)
    except BaseException:
        shutil.rmtree(draft, ignore_errors=True)
        raise
