"""SQLite, the default."""

import json
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic_core import from_json
from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.exc import IntegrityError

#: Some hundreds of transactions. It is also about what the log's index holds before that must grow.
_RESERVE_BYTES = 16 * 2**20


def connect(file: Path) -> Engine:
    # The file holds jobs' environments, and its journal takes its mode.
    if not file.exists():
        file.touch(mode=0o600)
    url = URL.create("sqlite", database=str(file))
    # The connection that was used last has the warmest caches.
    engine = create_engine(url, pool_size=8, pool_use_lifo=True, max_overflow=-1, json_deserializer=_parse_json)
    event.listen(engine, "connect", _configure)
    event.listen(engine, "begin", _begin)
    return engine


def _parse_json(text: str) -> Any:
    try:
        return from_json(text)
    except ValueError:  # the quick parser refuses lone surrogates and deep nesting
        return json.loads(text)


def _configure(connection: sqlite3.Connection, record: object) -> None:
    # The driver would begin transactions late, and not at all for reads and schema changes. `_begin` does it instead.
    connection.isolation_level = None
    for setting in ("busy_timeout = 10000", "journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {setting}")


def _begin(connection: Connection) -> None:
    if connection.get_execution_options().get("writing"):
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    elif (driver := connection.connection.driver_connection) is not None:
        driver.execute("BEGIN")  # which touches no file and cannot fail, so it is spared the way through SQLAlchemy


def reserve_room(file: Path) -> None:
    """Grows the write-ahead log ahead of need, so that jobs can be ended, stopped and removed on a full disk.

    SQLite reads the log only as far as it is valid, and keeps its size while a connection is open.
    """
    with suppress(OSError), open(f"{file.resolve()}-wal", "r+b") as log:
        os.posix_fallocate(log.fileno(), 0, min(_RESERVE_BYTES, shutil.disk_usage(file).free // 4))


@contextmanager
def rebuilding(connection: Connection) -> Iterator[None]:
    """A transaction whose foreign keys are checked only at its end.

    SQLite changes a table by dropping it for a copy. With keys enforced, that would delete the rows that hang on it.
    """
    driver = connection.connection.driver_connection
    assert driver is not None
    driver.execute("PRAGMA foreign_keys = OFF")  # which does nothing inside a transaction
    try:
        with connection.begin():
            yield
            if (row := connection.exec_driver_sql("PRAGMA foreign_key_check").first()) is not None:
                raise IntegrityError(None, None, Exception(f"a row of {row[0]} refers to a missing one of {row[2]}"))
    finally:
        driver.execute("PRAGMA foreign_keys = ON")
