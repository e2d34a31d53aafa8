"""Folders in which a dataset or an image is prepared, on the disk where it is to stay, so that a rename finishes it."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trainshed.home import Home

_PREFIX = "draft-"


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=_PREFIX, dir=parent) as folder:
        yield Path(folder)


def remove_drafts(home: Home) -> None:
    """Clears away what a killed server left half done."""
    for parent in (home.datasets, home.images):
        for draft in parent.glob(f"{_PREFIX}*"):
            shutil.rmtree(draft, ignore_errors=True)
