"""SQLite, the default."""

import sqlite3
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, create_engine, event


def connect(file: Path) -> Engine:
    # The file holds jobs' environments, and its journal takes its mode.
    file.touch(mode=0o600)
    engine = create_engine(URL.create("sqlite", database=str(file)), pool_size=8, max_overflow=-1)
    event.listen(engine, "connect", _configure)
    event.listen(engine, "begin", _begin)
    return engine


def _configure(connection: sqlite3.Connection, record: object) -> None:
    # The driver would begin transactions late, and not at all for reads and schema changes. `_begin` does it instead.
    connection.isolation_level = None
    for setting in ("busy_timeout = 10000", "journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {setting}")


def _begin(connection: Connection) -> None:
    connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writing") else "BEGIN")
