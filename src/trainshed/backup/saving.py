"""Makes a backup, while the server runs or not."""

import fcntl
import os
import shutil
import tarfile
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from sqlalchemy import text

from trainshed.backup.contents import parts_elsewhere, require_owner
from trainshed.backup.manifest import HOME, ROWS, Manifest, Scope
from trainshed.backup.packing import Packer
from trainshed.backup.rows import open_rows, save_rows
from trainshed.db.database import Place
from trainshed.db.upgrade import revision_of
from trainshed.files import make_durable
from trainshed.home import Home
from trainshed.spec.backup import Backup
from trainshed.spec.errors import Conflict, InvalidInput, Unavailable
from trainshed.spec.status import ENDED
from trainshed.version import __version__

_COPY_BYTES = 2**20
_DRAFTS, _DRAFT = ".unfinished-backup-", "backup.tar"


def back_up(
    home: Home,
    place: Place,
    target: Path | None = None,
    *,
    max_output_bytes: int | None = None,
    on_progress: Callable[[int], None] | None = None,
) -> Backup:
    """`target` is a new file, or a folder. Without it, the home's own folder of backups."""
    if not (place if isinstance(place, Path) else home.path).exists():
        raise InvalidInput(f"There is nothing to back up: {home.path} has no database. Check TRAINSHED_HOME.")
    require_owner(home)
    if home.restore_plan.exists():
        raise Conflict("A restore is under way, or was cut short. `trainshed server start` finishes it.")
    return _save(home, place, _new_file(home, target), "home", max_output_bytes, on_progress)


def back_up_before_upgrade(home: Home, place: Place, revision: str) -> None:
    """A migration changes only the database. The name is fixed, so an upgrade that keeps failing fills no disk."""
    try:
        home.backups.mkdir(mode=0o700, exist_ok=True)
        _save(home, place, home.backups / f"before-upgrade-from-{revision}.tar", "database", None, None)
    except Unavailable as error:
        raise Unavailable(f"The database was not upgraded. {error.message}", code=error.code) from None


def _new_file(home: Home, target: Path | None) -> Path:
    if target is None:
        home.backups.mkdir(mode=0o700, exist_ok=True)
    file = (target or home.backups).expanduser().resolve()
    if file.is_dir():
        file /= time.strftime("trainshed-%Y%m%d-%H%M%S", time.gmtime()) + f"-{os.urandom(2).hex()}.tar"
    if file.exists():
        raise InvalidInput(f"{file} is there already. Choose another name, or name a folder.", field="file")
    if not file.parent.is_dir():
        raise InvalidInput(f"There is no folder {file.parent}. Create it, or choose another.", field="file")
    if file.suffix in (".gz", ".tgz", ".zip", ".xz", ".zst", ".bz2"):
        raise InvalidInput("A backup is a tar file that is not compressed. End its name with .tar.", field="file")
    is_inside = any(map(file.is_relative_to, (home.path, *parts_elsewhere(home).values())))
    if is_inside and not file.is_relative_to(home.backups.resolve()):
        raise InvalidInput(f"{file} lies in what is backed up. Choose a place outside the home.", field="file")
    return file


def _save(
    home: Home,
    place: Place,
    file: Path,
    scope: Scope,
    max_output_bytes: int | None,
    on_progress: Callable[[int], None] | None,
) -> Backup:
    manifest = Manifest(__version__, time.time(), scope)
    _remove_abandoned_drafts(file.parent)
    try:
        with tempfile.TemporaryDirectory(prefix=_DRAFTS, dir=file.parent) as drafts:
            draft, rows = Path(drafts, _DRAFT), Path(drafts, ROWS)
            draft.touch(mode=0o600)
            with open(draft, "wb") as stream:
                with suppress(OSError):  # where there are no locks, nothing is taken for abandoned
                    fcntl.flock(stream, fcntl.LOCK_EX)
                with tarfile.TarFile(mode="w", fileobj=stream, copybufsize=_COPY_BYTES) as tar:
                    packer = Packer(tar, manifest, home, max_output_bytes)
                    packer.on_progress = on_progress or packer.on_progress
                    _pack(packer, manifest, home, place, rows)
                stream.flush()
                os.fsync(stream.fileno())
                os.replace(draft, file)
        make_durable(file.parent)
    except OSError as error:
        advice = "Choose another place, or leave outputs out" if scope == "home" else "Make room there"
        message = f"Cannot write the backup {file}: {error.strerror}. {advice}. No backup was made."
        raise Unavailable(message, code="backup_failed") from None
    return manifest.describe(file)


def _remove_abandoned_drafts(folder: Path) -> None:
    """A backup that was killed leaves as much as it had written. A live one locks its draft before it writes."""
    for draft in folder.glob(f"{_DRAFTS}*/{_DRAFT}"):
        with suppress(OSError), open(draft, "r+b") as stream:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if draft.stat().st_size:
                shutil.rmtree(draft.parent)


def _pack(packer: Packer, manifest: Manifest, home: Home, place: Place, rows: Path) -> None:
    """Files are taken both before and after the rows, so neither a new row nor a deletion leaves a row without any."""
    if manifest.scope == "home":
        packer.add_home()
    manifest.created_at = time.time()
    save_rows(place, rows)
    if manifest.scope == "home":
        packer.add_home()
    elif home.secret_key_file.exists():
        packer.add_file(f"{HOME}/{home.secret_key_file.name}", home.secret_key_file)
    with open_rows(rows) as connection:
        if (revision := revision_of(connection)) is None:
            raise InvalidInput("There is nothing to back up: the database is empty. Check the setting `database_url`.")
        jobs = connection.execute(text("SELECT id, status FROM jobs")).all()
    manifest.revision, manifest.jobs = revision, len(jobs)
    manifest.unfinished_jobs = [job_id for job_id, status in jobs if status not in ENDED]
    packer.add_file(ROWS, rows)
    packer.finish()
