"""A code folder -> a tar archive whose bytes depend only on the files, so that an unchanged folder is sent once."""

import heapq
import os
import stat
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from trainshed.client.ignore import IgnoreRules
from trainshed.client.reach import require_reachable
from trainshed.home import Home
from trainshed.spec.errors import InvalidInput, TooLarge
from trainshed.spec.training import MAX_CODE_FILES
from trainshed.spec.units import describe_size

_NEVER_SENT = {".git", "__pycache__"}
_LARGEST_SHOWN = 5


def write_snapshot(folder: Path, archive: IO[bytes], max_bytes: int) -> None:
    require_reachable(folder, "code")
    try:
        if not folder.is_dir():
            raise InvalidInput(f"code: there is no folder {folder}", field="code")
        folder = folder.resolve()
        entries = _measure(folder, max_bytes)
        with tarfile.open(fileobj=archive, mode="w", format=tarfile.PAX_FORMAT) as tar:
            for path, status in entries:
                _add(tar, folder, path, status)
    except OSError as error:
        cause = f"cannot copy {error.filename or folder}: {error.strerror or error}"
        raise InvalidInput(f"code: {cause}. Add it to .gitignore if the job does not need it", field="code") from None


def _measure(folder: Path, max_bytes: int) -> list[tuple[Path, os.stat_result]]:
    """Reads no file, so that a folder which is too large is refused at once."""
    entries = []
    for entry in _walk(folder, IgnoreRules.above(folder)):
        entries.append(entry)
        if len(entries) > MAX_CODE_FILES:
            problem = f"{folder} holds more than {MAX_CODE_FILES:,} files, such as {entry[0].relative_to(folder)}"
            raise TooLarge(f"code: {problem}. Add data folders to .gitignore", field="code")
    files = [(status.st_size, path) for path, status in entries if stat.S_ISREG(status.st_mode)]
    if (total_bytes := sum(size for size, _ in files)) > max_bytes:
        largest = heapq.nlargest(_LARGEST_SHOWN, files)
        raise TooLarge(
            f"code: {folder} holds {describe_size(total_bytes)} and the limit is {describe_size(max_bytes)}. "
            f"Its largest files are {', '.join(f'{p.relative_to(folder)} ({describe_size(s)})' for s, p in largest)}. "
            "Add what the job does not need to .gitignore, or raise the server's `max_code_size`",
            field="code",
        )
    return entries


def _walk(folder: Path, rules: IgnoreRules) -> Iterator[tuple[Path, os.stat_result]]:
    rules = rules.entering(folder)
    for path in sorted(folder.iterdir()):
        status = path.lstat()
        is_folder = stat.S_ISDIR(status.st_mode)
        if path.name in _NEVER_SENT or rules.ignores(path, is_folder=is_folder):
            continue
        if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            yield path, status
        # A virtual environment does not work once moved, and a server's data folder holds its credentials.
        elif is_folder and not (path / "pyvenv.cfg").exists() and not Home(path).is_home():
            yield path, status
            yield from _walk(path, rules)


def _add(tar: tarfile.TarFile, folder: Path, path: Path, status: os.stat_result) -> None:
    member = tarfile.TarInfo(path.relative_to(folder).as_posix())
    member.mode = 0o755 if status.st_mode & stat.S_IXUSR else 0o644
    if stat.S_ISREG(status.st_mode):
        with open(path, "rb") as file:
            member.size = os.fstat(file.fileno()).st_size
            tar.addfile(member, file)
        return
    if stat.S_ISDIR(status.st_mode):
        member.type = tarfile.DIRTYPE
    else:
        # A relative link out of the folder, such as `data -> ../data`, would dangle in the copy.
        target = Path(os.path.normpath(path.parent / path.readlink()))
        is_inside = target.is_relative_to(folder)
        member.type = tarfile.SYMTYPE
        member.linkname = Path(os.path.relpath(target, path.parent) if is_inside else target).as_posix()
    tar.addfile(member)
