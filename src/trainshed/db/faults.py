"""Tells the faults that pass, a full disk or a database out of reach, from those of the program."""

import errno
import sqlite3

from sqlalchemy.exc import DBAPIError, OperationalError, TimeoutError

from trainshed.spec.errors import DATABASE_UNAVAILABLE, Unavailable

_SQLITE_OUT_OF_USE = (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_BUSY, sqlite3.SQLITE_READONLY)
_POSTGRESQL_DISK_FULL = "53100"


def disk_full() -> Unavailable:
    message = "The server's disk is full. Free some space and try again. Queued jobs wait until there is room."
    return Unavailable(message, code="disk_full")


def passing_fault(error: BaseException | None) -> Unavailable | None:
    """What to tell any caller, even one without a token: it names no host, user or path. None for other faults."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return disk_full()
    cause = error.orig if isinstance(error, DBAPIError) else None
    if isinstance(cause, sqlite3.Error):
        code = getattr(cause, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_FULL:
            return disk_full()
        return _unavailable(f"cannot use its database ({cause})") if code in _SQLITE_OUT_OF_USE else None
    if getattr(cause, "sqlstate", None) == _POSTGRESQL_DISK_FULL:
        return Unavailable("The disk of the server's database is full. Free some space there.", code="disk_full")
    is_cut_off = isinstance(error, DBAPIError) and error.connection_invalidated
    if is_cut_off or isinstance(error, OperationalError | TimeoutError):
        return _unavailable("cannot reach its database")
    return None


def driver_words(error: BaseException) -> str:
    """For an administrator. Without the statement and its values, which SQLAlchemy adds."""
    return " ".join(str(getattr(error, "orig", None) or error).split()).removesuffix(".")


def _unavailable(what: str) -> Unavailable:
    message = f"The server {what}, and keeps trying. Running jobs carry on. Try again shortly."
    return Unavailable(message, code=DATABASE_UNAVAILABLE)
