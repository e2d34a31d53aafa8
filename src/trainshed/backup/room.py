"""A backup or a restore must not fill a disk that running jobs write to."""

import errno
import os
import shutil
from pathlib import Path

_SPARE_BYTES = 4 * 2**20


def require_room(folder: Path, size_bytes: int) -> None:
    if shutil.disk_usage(folder).free < size_bytes + _SPARE_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
