"""Copies all rows between a database, of either kind and any revision, and a SQLite file."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from trainshed.db.database import Database, Place, connect
from trainshed.db.faults import driver_words
from trainshed.db.upgrade import migrate
from trainshed.spec.errors import DATABASE_UNAVAILABLE, Unavailable

_BATCH_ROWS = 1000
_VERSION_TABLE = "alembic_version"
_PLAIN_TYPES = ((sa.Boolean, sa.Boolean), (sa.Integer, sa.Integer), (sa.Float, sa.Double), (sa.LargeBinary, sa.BLOB))


def save_rows(place: Place, file: Path) -> None:
    """As they were at one instant. Writers are not held up."""
    file.touch(mode=0o600)
    with _explained("read"):
        if isinstance(place, Path):
            with closing(sqlite3.connect(place, timeout=10)) as source, closing(sqlite3.connect(file)) as copy:
                source.backup(copy)
                copy.execute("PRAGMA journal_mode = DELETE")
                if (verdict := copy.execute("PRAGMA quick_check").fetchone()[0]) != "ok":
                    raise sqlite3.DatabaseError(f"it is damaged ({verdict})")
            return
        with _connection(connect(place)) as database, open_rows(file) as rows:
            for table in _tables(database):
                columns = (sa.Column(column.name, _plain_type(column)) for column in table.columns)
                sa.Table(table.name, sa.MetaData(), *columns).create(rows)
                _copy(database, table, rows, table)


def load_rows(file: Path, revision: str, database: Database) -> None:
    """Replaces all that the database holds, in one transaction."""
    with _explained("fill"), open_rows(file) as rows, database.reshape() as connection:
        for table in reversed(_tables(connection)):
            table.drop(connection)
        migrate(connection, revision)
        saved = {table.name: table for table in _tables(rows)}
        tables = [table for table in _tables(connection) if table.name != _VERSION_TABLE]
        for table in reversed(tables):  # a migration may have put rows in
            connection.execute(table.delete())
        for table in tables:
            if table.name not in saved or {*table.columns.keys()} != {*saved[table.name].columns.keys()}:
                raise Unavailable(f"The backup's table {table.name} is not that of its revision, {revision}.")
            _copy(rows, saved[table.name], connection, table)
            if connection.dialect.name == "postgresql" and (counter := table.autoincrement_column) is not None:
                sequence = sa.func.pg_get_serial_sequence(table.name, counter.name)
                connection.execute(sa.select(sa.func.setval(sequence, sa.func.max(counter))))


def table_names(database: Database) -> list[str]:
    with _explained("read"), database.read() as session:
        return sa.inspect(session.connection()).get_table_names()


@contextmanager
def open_rows(file: Path) -> Iterator[sa.Connection]:
    with _connection(sa.create_engine(sa.URL.create("sqlite", database=str(file)))) as connection:
        yield connection


@contextmanager
def _connection(engine: sa.Engine) -> Iterator[sa.Connection]:
    try:
        with engine.begin() as connection:
            yield connection
    finally:
        engine.dispose()


@contextmanager
def _explained(verb: str) -> Iterator[None]:
    try:
        yield
    except (DBAPIError, sqlite3.Error) as error:
        code = DATABASE_UNAVAILABLE if getattr(error, "connection_invalidated", False) else None
        raise Unavailable(f"Cannot {verb} the database: {driver_words(error)}.", code=code) from None


def _tables(connection: sa.Connection) -> list[sa.Table]:
    """Read from the database and not from this release's schema, since it may be an older or a newer one's."""
    metadata = sa.MetaData()
    metadata.reflect(connection)
    return metadata.sorted_tables


def _plain_type(column: sa.Column[Any]) -> sa.types.TypeEngine[Any]:
    return next((plain() for kind, plain in _PLAIN_TYPES if isinstance(column.type, kind)), sa.Text())


def _copy(source: sa.Connection, table: sa.Table, target: sa.Connection, into: sa.Table) -> None:
    # JSON travels as its text, which keeps the order of its keys, and its null apart from SQL's.
    columns = [sa.cast(c, sa.Text).label(c.name) if isinstance(c.type, sa.JSON) else c for c in table.columns]
    insert = sa.table(into.name, *(sa.column(column.name) for column in table.columns)).insert()
    result = source.execute(sa.select(*columns).execution_options(yield_per=_BATCH_ROWS)).mappings()
    own_keys = [key for key in into.foreign_keys if key.column.table is into]
    batches = ([dict(row) for row in batch] for batch in result.partitions())
    for batch in _parents_first([row for rows in batches for row in rows], own_keys) if own_keys else batches:
        target.execute(insert, batch)


def _parents_first(rows: list[dict[str, Any]], keys: list[sa.ForeignKey]) -> Iterator[list[dict[str, Any]]]:
    """For a table that refers to itself."""
    while rows:
        waiting = {key: {row[key.column.name] for row in rows} for key in keys}
        is_ready = [all(row[key.parent.name] not in waiting[key] for key in keys) for row in rows]
        if not any(is_ready):  # the database will say whether it takes them
            is_ready = [True] * len(rows)
        yield [row for row, ready in zip(rows, is_ready, strict=True) if ready]
        rows = [row for row, ready in zip(rows, is_ready, strict=True) if not ready]
