import json
from contextlib import closing
from functools import partial

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import inspect, text

from tests.databases import SERVER_URL, new_database_url
from trainshed.db.database import Database
from trainshed.db.schema import METADATA
from trainshed.db.upgrade import MIGRATIONS, known_revisions, migrate, revision_of, upgrade
from trainshed.spec.errors import Unavailable

SQLITE_SETTINGS = {"PRAGMA journal_mode": "wal", "PRAGMA synchronous": 2, "PRAGMA foreign_keys": 1}


@pytest.fixture
def database(tmp_path):
    with closing(Database(new_database_url() or tmp_path / "odd %s?name.db")) as database:
        upgrade(database)
        yield database


def described(connection):
    found = inspect(connection)
    kinds = ("columns", "pk_constraint", "foreign_keys", "unique_constraints", "check_constraints", "indexes")
    tables = {kind: getattr(found, f"get_multi_{kind}")() for kind in kinds}
    if connection.dialect.name == "sqlite":  # whose reflection leaves this out
        counting = connection.scalars(text("SELECT name FROM sqlite_master WHERE sql LIKE '%AUTOINCREMENT%'"))
        kinds, tables["counter"] = (*kinds, "counter"), {table: [] for table in counting}
    # A partial index's condition is an object without a repr.
    text_of = partial(json.dumps, default=str, sort_keys=True)
    return {(kind, table): sorted(map(text_of, each)) for kind in kinds for table, each in tables[kind].items()}


def test_the_migrations_give_the_tables_that_a_new_database_is_made_with(database, tmp_path):
    upgrade(database)
    with closing(Database(new_database_url() or tmp_path / "migrated.db")) as migrated:
        with migrated.reshape() as connection:
            migrate(connection, "head")
        with database.read() as new, migrated.read() as old:
            assert compare_metadata(MigrationContext.configure(old.connection()), METADATA) == []
            assert described(new.connection()) == described(old.connection())
            assert revision_of(new.connection()) == revision_of(old.connection()) is not None


@pytest.mark.skipif(bool(SERVER_URL), reason="PostgreSQL's sequences never go back")
def test_no_migration_lets_a_purged_jobs_serial_be_given_again(database):
    """Searches need that. Alembic drops AUTOINCREMENT when it rebuilds a table, unless `table_kwargs` has it."""
    with database.reshape() as connection:
        migrate(connection, "head")
        assert "AUTOINCREMENT" in connection.scalar(text("SELECT sql FROM sqlite_master WHERE name = 'jobs'"))


@pytest.mark.skipif(bool(SERVER_URL), reason="only SQLite's plans depend on it")
def test_every_new_database_has_its_indexes_in_the_same_order(database):
    upgrade(database)
    with database.read() as session:
        query = "SELECT name FROM sqlite_master WHERE tbl_name = 'jobs' AND name LIKE 'ix%' ORDER BY rowid"
        names = session.scalars(text(query)).all()
    assert len(names) > 5
    assert names == sorted(names)


def test_each_migration_is_named_by_its_revision():
    assert known_revisions() == [script.revision for script in ScriptDirectory(MIGRATIONS).walk_revisions()]


def test_commits_are_durable(database):
    with database.read() as session:
        expected = {"SHOW synchronous_commit": "on"} if SERVER_URL else SQLITE_SETTINGS
        assert {query: session.scalar(text(query)) for query in expected} == expected


def test_a_newer_database_is_refused(database):
    with database.write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(Unavailable, match="newer Trainshed"):
        upgrade(database)


def test_a_damaged_database_is_named_and_left_alone(tmp_path):
    (tmp_path / "db").write_text("not a database " * 100)
    with closing(Database(tmp_path / "db")) as database, pytest.raises(Unavailable, match="not a database"):
        upgrade(database)
    assert (tmp_path / "db").read_text() == "not a database " * 100
