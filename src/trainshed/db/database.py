"""Opens the database and hands out transactions."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from sqlalchemy import Connection, Engine, text
from sqlalchemy.orm import Session, sessionmaker

from trainshed.db import postgresql, sqlite
from trainshed.db.job_writes import JobWrites
from trainshed.spec.errors import Conflict

#: A SQLite file, or a PostgreSQL address.
Place = Path | str
T = TypeVar("T")


def connect(place: Place) -> Engine:
    return sqlite.connect(place) if isinstance(place, Path) else postgresql.connect(place)


class Database:
    """For the one process that may write."""

    def __init__(self, place: Place) -> None:
        self.place, self.engine = place, connect(place)
        #: For messages: without a password.
        self.name = str(place) if isinstance(place, Path) else f"the database {self.engine.url.database!r}"
        self._writer = self.engine.execution_options(writing=True)
        self._write_sessions = sessionmaker(self._writer, expire_on_commit=False)
        self.job_writes = JobWrites(self._writer, self._write_sessions)
        self._claim = None if isinstance(place, Path) else postgresql.Claim(self.engine, self.job_writes.distrust)
        # One writer at a time, on either database, so that what a transaction has read still holds when it commits.
        # Queueing here is fair and quick; SQLite's own busy handler sleeps and polls.
        self._write_lock = threading.Lock()

    @contextmanager
    def read(self) -> Iterator[Session]:
        """One consistent view."""
        with Session(self.engine, info={"read": {}}) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Commits, durably, when the block ends. Keep it short: no back-end call and no transfer inside."""
        with self._write_lock, self.job_writes.noted(), self._write_sessions() as session, session.begin():
            if self._claim is not None:
                self._claim.renew()
            yield session
        for action in session.info.get("after_commit", ()):
            action()

    @contextmanager
    def reshape(self) -> Iterator[Connection]:
        """One transaction in which tables may be rebuilt."""
        begin = sqlite.rebuilding if isinstance(self.place, Path) else Connection.begin
        with self._write_lock, self._writer.connect() as connection, begin(connection):
            yield connection

    def check(self) -> None:
        """Raises unless the database answers, and is still this server's."""
        if self._claim is not None:
            self._claim.renew()
        with self.read() as session:
            session.execute(text("SELECT version_num FROM alembic_version"))

    @property
    def taken_over(self) -> Conflict | None:
        """Set if another server took the database while this one was cut off from it."""
        return None if self._claim is None else self._claim.refusal

    def reserve_room(self) -> None:
        if isinstance(self.place, Path):
            with self.write() as session:
                session.connection()
                sqlite.reserve_room(self.place)

    def close(self) -> None:
        if self._claim is not None:
            self._claim.close()
        self.engine.dispose()


def read_once(session: Session, read: Callable[[Session], T]) -> T:
    """A view does not change, so it keeps what `read` gave. A transaction that writes calls it each time."""
    known: dict[object, T] = session.info.get("read", {})
    if read not in known:
        known[read] = read(session)
    return known[read]


def after_commit(session: Session, action: Callable[[], None]) -> None:
    session.info.setdefault("after_commit", []).append(action)
