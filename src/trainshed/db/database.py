"""Opens the database and hands out transactions."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, create_engine, event
from sqlalchemy.orm import Session


class Database:
    def __init__(self, file: Path) -> None:
        # The file holds jobs' environments, and its journal takes its mode.
        file.touch(mode=0o600)
        self.engine = create_engine(URL.create("sqlite", database=str(file)), pool_size=8, max_overflow=-1)
        event.listen(self.engine, "connect", _configure)
        event.listen(self.engine, "begin", _begin)
        self._writer = self.engine.execution_options(writing=True)
        # SQLite has one writer at a time. Queueing here is fair and quick; its own busy handler sleeps and polls.
        self._write_lock = threading.Lock()

    @contextmanager
    def read(self) -> Iterator[Session]:
        """One consistent view."""
        with Session(self.engine) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Commits, durably, when the block ends. Keep it short: no back-end call and no transfer inside."""
        with self._write_lock, Session(self._writer, expire_on_commit=False) as session, session.begin():
            yield session
        for action in session.info.get("after_commit", ()):
            action()

    def close(self) -> None:
        self.engine.dispose()


def after_commit(session: Session, action: Callable[[], None]) -> None:
    session.info.setdefault("after_commit", []).append(action)


def _configure(connection: sqlite3.Connection, record: object) -> None:
    # The driver would begin transactions late, and not at all for reads and schema changes. `_begin` does it instead.
    connection.isolation_level = None
    for setting in ("busy_timeout = 10000", "journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {setting}")


def _begin(connection: Connection) -> None:
    connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writing") else "BEGIN")
