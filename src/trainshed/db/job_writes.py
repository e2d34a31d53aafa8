"""Tells whoever keeps jobs in memory which of them to read again.

It listens to the one writer that there is, below the services, so that none of them has anything to remember.
"""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

from sqlalchemy import Connection, Engine, event
from sqlalchemy.orm import Session, SessionTransaction, SessionTransactionOrigin, sessionmaker

from trainshed.db.jobs import AttemptRow, JobRow

#: Serials, or None for all jobs.
Stale = set[int] | None

_MAY_WRITE_JOBS = re.compile(rf"(?is)(?!SELECT\b).*\b({JobRow.__tablename__}|{AttemptRow.__tablename__})\b")
_MOST_SERIALS = 500
#: For what no writer of ours did, such as a row that was changed by hand.
_TRUSTED_SECONDS = 600.0


class StaleJobs:
    """For one reader."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stale: Stale = None
        self._all_read_at = time.monotonic()

    def add(self, serials: Stale) -> None:
        with self._lock:
            if self._stale is None or serials is None or len(self._stale) + len(serials) > _MOST_SERIALS:
                self._stale = None
            else:
                self._stale |= serials

    @contextmanager
    def taken(self) -> Iterator[Stale]:
        """Read them inside the block, in a transaction that begins there. If that fails, all jobs are stale."""
        with self._lock:
            stale, self._stale = self._stale, set()
        if stale is None or time.monotonic() > self._all_read_at + _TRUSTED_SECONDS:
            stale, self._all_read_at = None, time.monotonic()
        try:
            yield stale
        except BaseException:
            self.add(None)
            raise


class JobWrites:
    """A flush names its jobs and attempts. Any other statement that may write to either table makes all jobs stale."""

    def __init__(self, writer: Engine, sessions: sessionmaker[Session]) -> None:
        self._readers: list[StaleJobs] = []
        self._flushed: set[int] = set()
        self._is_flushing = self._is_unknown = False
        event.listen(sessions, "after_transaction_create", self._transaction_began)
        event.listen(sessions, "after_flush", self._after_flush)
        event.listen(writer, "before_cursor_execute", self._before_execute)

    def watch(self) -> StaleJobs:
        self._readers.append(reader := StaleJobs())
        return reader

    def distrust(self) -> None:
        """For when the database may have changed behind this server's back."""
        for reader in self._readers:
            reader.add(None)

    @contextmanager
    def noted(self) -> Iterator[None]:
        """Around a transaction. One that fails counts too, since a commit can fail after it has taken effect."""
        self._flushed, self._is_flushing, self._is_unknown = set(), False, False
        try:
            yield
        finally:
            for reader in self._readers:
                reader.add(None if self._is_unknown else self._flushed)

    def _transaction_began(self, _: Session, transaction: SessionTransaction) -> None:
        # Not `before_flush`: a flush that then finds nothing to write would never be seen to end.
        self._is_flushing = transaction.origin is SessionTransactionOrigin.SUBTRANSACTION

    def _after_flush(self, session: Session, _: object) -> None:
        self._is_flushing = False
        for row in chain(session.new, session.dirty, session.deleted):
            if isinstance(row, JobRow | AttemptRow):
                self._flushed.add(row.serial if isinstance(row, JobRow) else row.job_serial)

    def _before_execute(self, _: Connection, __: object, statement: str, *___: object) -> None:
        if not self._is_flushing and _MAY_WRITE_JOBS.match(statement):
            self._is_unknown = True
