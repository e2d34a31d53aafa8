from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import text

from tests.databases import SERVER_URL, new_database_url
from trainshed.db.database import Database
from trainshed.db.schema import METADATA
from trainshed.db.upgrade import upgrade
from trainshed.spec.errors import Unavailable

SQLITE_SETTINGS = {"PRAGMA journal_mode": "wal", "PRAGMA synchronous": 2, "PRAGMA foreign_keys": 1}


@pytest.fixture
def database(tmp_path):
    with closing(Database(new_database_url() or tmp_path / "odd %s?name.db")) as database:
        upgrade(database)
        yield database


def test_the_migrations_give_the_declared_tables(database):
    upgrade(database)
    with database.read() as session:
        assert compare_metadata(MigrationContext.configure(session.connection()), METADATA) == []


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
