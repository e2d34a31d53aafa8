"""Which of this machine's files the SDK may send. Normally all; but the console acts for people who are elsewhere."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from trainshed.spec.errors import InvalidInput

_folder: ContextVar[Path | None] = ContextVar("folder", default=None)


@contextmanager
def only_files_in(folder: Path) -> Iterator[None]:
    """Holds for this thread or task, and for the tasks that it starts."""
    before = _folder.set(folder)
    try:
        yield
    finally:
        _folder.reset(before)


def require_reachable(path: Path, field: str) -> None:
    """Comes before any look at the path, so that a refusal does not tell whether it exists."""
    folder = _folder.get()
    if folder is not None and ("\0" in str(path) or not Path(os.path.realpath(path)).is_relative_to(folder)):
        message = f"{field}: names a path, and the console reads no files on the server. Upload it instead."
        raise InvalidInput(message, code="not_uploaded", field=field)
