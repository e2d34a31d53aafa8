"""Opens the database and hands out transactions."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy.orm import Session

from trainshed.db import postgresql, sqlite


class Database:
    def __init__(self, place: Path | str) -> None:
        """`place` is a SQLite file or a PostgreSQL address."""
        self.engine = sqlite.connect(place) if isinstance(place, Path) else postgresql.connect(place)
        #: For messages: without a password.
        self.name = str(place) if isinstance(place, Path) else f"the database {self.engine.url.database!r}"
        self._writer = self.engine.execution_options(writing=True)
        # One writer at a time, on either database, so that what a transaction has read still holds when it commits.
        # Queueing here is fair and quick; SQLite's own busy handler sleeps and polls.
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
