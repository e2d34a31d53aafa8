"""Restores a backup: unpacked and verified beside what it replaces, and then exchanged for that by renaming."""

import os
import shutil
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from sqlalchemy import text

from trainshed.backup import contents
from trainshed.backup.archive import Archive
from trainshed.backup.manifest import HOME, ROWS
from trainshed.backup.rows import load_rows, open_rows, save_rows, table_names
from trainshed.backup.running import running_jobs, stop_running_jobs
from trainshed.backup.swap import Swap, begin_swap, finish_swap
from trainshed.db.database import Database, Place
from trainshed.home import Home
from trainshed.jobfolder.layout import remove_tree
from trainshed.spec.backup import Restoration
from trainshed.spec.errors import Conflict, InvalidInput, Unavailable
from trainshed.spec.units import count

_MAX_JOBS_NAMED = 5


class Restore:
    def __init__(self, home: Home, place: Place, archive: Archive) -> None:
        self._home, self._place, self._archive, self._manifest = home, place, archive, archive.manifest
        self._run = time.strftime("%Y%m%d-%H%M%S", time.gmtime()) + f"-{os.urandom(2).hex()}"
        #: A rename cannot cross disks, so each of these is exchanged by itself. The home has the name "".
        self._roots = {"": home.path, **contents.parts_elsewhere(home)}

    def refuse_if_jobs_run(self) -> None:
        if running := running_jobs(self._home):
            named = ", ".join(running[:_MAX_JOBS_NAMED]) + (", ..." if len(running) > _MAX_JOBS_NAMED else "")
            message = f"This home has {count(len(running), 'running job')}: {named}. Wait, or add --stop-jobs."
            raise Conflict(message, code="jobs_running")

    @contextmanager
    def unpacked(self, on_progress: Callable[[int], None]) -> Iterator[None]:
        """The server may still run. Unless a swap needs them, the unpacked files are gone afterwards."""
        try:
            try:
                for root in self._roots:
                    self._work(root, "").parent.mkdir(mode=0o700, exist_ok=True)
                    self._work(root, "new").mkdir(parents=True)
                self._archive.unpack(self._unpacked_place, on_progress)
            except OSError as error:
                message = f"Cannot unpack the backup in {self._home.path}: {error.strerror}. Nothing was changed."
                raise Unavailable(message, code="restore_failed") from None
            if isinstance(self._place, Path):
                with closing(Database(self._work("", "new") / self._home.database_file.name)) as database:
                    load_rows(self._rows, self._manifest.revision, database)
            yield
        finally:
            if not self._home.restore_plan.exists():
                self._tidy()

    def exchange(self, *, stop_jobs: bool, resume_jobs: bool, keep: Collection[Path]) -> Restoration:
        """For a claimed home. `keep` holds the files that the server's settings name."""
        home, backup = self._home, self._manifest.describe(self._archive.file)
        finish_swap(home, self._place)
        if not stop_jobs:
            self.refuse_if_jobs_run()
        with ExitStack() as stack:
            database = None if isinstance(self._place, Path) else stack.enter_context(closing(Database(self._place)))
            for root in self._roots:
                self._work(root, "replaced").mkdir(mode=0o700)
            if database is not None:
                self._save_present_rows(database)
            stopped = stop_running_jobs(home)
            swap = Swap(
                moves=[(str(source), str(target)) for source, target in self._moves(keep)],
                carried_over=self._outputs_to_carry_over(),
                rows=None if database is None else str(self._rows),
                revision=self._manifest.revision,
                note={"file": self._archive.file.name, "at": backup.created_at.isoformat(), "resume": resume_jobs},
            )
            begin_swap(home, swap, database)
        replaced, config = self._work("", "replaced"), home.path / contents.RESTORED_CONFIG
        for root in self._roots.keys() - {""}:  # which makes it a whole home
            if any(self._work(root, "replaced").iterdir()):
                (replaced / root).symlink_to(self._work(root, "replaced"))
        if config.exists() and home.config_file.exists() and config.read_bytes() == home.config_file.read_bytes():
            config.unlink()
        return Restoration(
            backup=backup,
            replaced=str(replaced) if any(replaced.iterdir()) else None,
            stopped_jobs=stopped,
            config_file=str(config) if config.exists() else None,
        )

    @property
    def _rows(self) -> Path:
        return self._work("", ROWS)

    def _work(self, root: str, name: str) -> Path:
        return self._roots[root] / contents.WORK_FOLDER / self._run / name

    def _place_in(self, side: str, path: str) -> Path:
        first, _, rest = path.partition("/")
        return self._work(first, side) / rest if first in self._roots else self._work("", side) / path

    def _unpacked_place(self, name: str) -> Path:
        path = name.removeprefix(f"{HOME}/")
        if path == self._home.config_file.name:
            path = contents.RESTORED_CONFIG
        return self._rows if name == ROWS else self._place_in("new", path)

    def _save_present_rows(self, database: Database) -> None:
        names = set(table_names(database))
        if names and not names >= {"alembic_version", "jobs", "tenants"}:
            message = f"database_url: {database.name} holds another program's tables. Name an empty one."
            raise InvalidInput(message, field="database_url")
        if names:
            save_rows(self._place, self._work("", "replaced") / self._home.database_file.name)

    def _moves(self, keep: Collection[Path]) -> Iterator[tuple[Path, Path]]:
        home = self._home
        held = {path.name for path in home.path.iterdir() for file in keep if file.is_relative_to(path)}
        held |= {home.config_file.name, *self._roots}
        if not isinstance(self._place, Path):  # an old file that the server does not use
            held.update(contents.database_files(home))

        def stays(root: str, name: str) -> bool:
            return name in contents.NEVER_TOUCHED if root else name in held or contents.stays_in_place(home, name)

        for root, folder in self._roots.items():
            new = {name for name in os.listdir(self._work(root, "new")) if not stays(root, name)}
            old = {name for name in os.listdir(folder) if not stays(root, name)}
            if self._manifest.scope == "database":
                old &= set() if root else new | set(contents.database_files(home))
            yield from ((folder / name, self._work(root, "replaced") / name) for name in sorted(old))
            yield from ((self._work(root, "new") / name, folder / name) for name in sorted(new))
        if self._manifest.scope == "database":
            yield from self._files_without_rows()

    def _files_without_rows(self) -> Iterator[tuple[Path, Path]]:
        """The files stay when only the database goes back, but not all are safe there."""
        home = self._home
        # The server deletes those that no row names. A second name for each file costs no space.
        for part in filter(Path.is_dir, (home.models, home.images)):
            target, ignore = self._place_in("replaced", part.name), shutil.ignore_patterns(*contents.NEVER_TOUCHED)
            shutil.copytree(part, target, symlinks=True, ignore=ignore, copy_function=os.link, dirs_exist_ok=True)
        # The next user would be given a forgotten one's number, and so their folders.
        with open_rows(self._rows) as rows:
            known = {str(user_id) for user_id in rows.scalars(text("SELECT id FROM users"))}
        for folder in (*home.users.glob("[0-9]*"), *home.requirements.glob("[0-9]*")):
            if folder.name not in known:
                target = self._place_in("replaced", str(folder.relative_to(home.path)))
                target.parent.mkdir(exist_ok=True)
                yield folder, target

    def _outputs_to_carry_over(self) -> list[tuple[str, str]]:
        """Only those of jobs, whose ids are random. A user's number may be someone else's in this home."""
        home, entries = self._home, self._manifest.entries
        paths = (path for path in self._manifest.left_out if path.startswith(f"{home.jobs.name}/"))
        sound = (path for path in paths if f"{HOME}/{path.rpartition('/')[0]}" in entries)
        return [(str(self._place_in("replaced", path)), str(home.path / path)) for path in sound]

    def _tidy(self) -> None:
        self._rows.unlink(missing_ok=True)
        for root in self._roots:
            remove_tree(self._work(root, "new"))
            for folder in (self._work(root, "replaced"), self._work(root, ""), self._work(root, "").parent):
                with suppress(OSError):
                    folder.rmdir()
