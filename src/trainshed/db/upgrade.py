"""Brings a database to this release's schema."""

from collections.abc import Callable
from pathlib import Path

from sqlalchemy import Column, Connection, MetaData, PrimaryKeyConstraint, String, Table, inspect, select
from sqlalchemy.exc import DatabaseError
from sqlalchemy.schema import CreateTable

from trainshed.db.database import Database
from trainshed.db.faults import driver_words
from trainshed.db.schema import METADATA
from trainshed.spec.errors import Unavailable

MIGRATIONS = Path(__file__).with_name("migrations")
#: Alembic's own table.
_VERSION = Table(
    "alembic_version",
    MetaData(),
    Column("version_num", String(32)),
    PrimaryKeyConstraint("version_num", name="alembic_version_pkc"),
)


def upgrade(database: Database, back_up: Callable[[str], object] | None = None) -> None:
    """In one transaction, so an upgrade that is cut short leaves the database as it was.

    `back_up` is called first, with the present revision, if there is anything to migrate and anything to lose.
    """
    try:
        with database.read() as session:
            revision = revision_of(session.connection())
    except DatabaseError as error:
        advice = "Free disk space, or restore a backup with `trainshed server restore`"
        raise Unavailable(f"Cannot open {database.name}: {driver_words(error)}. {advice}.") from None
    known = known_revisions()
    if revision == known[0]:
        return
    if revision is not None and revision not in known:
        raise Unavailable(
            f"A newer Trainshed has written {database.name}. Upgrade this installation. Or go back, with "
            "`trainshed server restore`, to the copy that the newer one left in the home's backups folder.",
            code="newer_database",
        )
    if revision is not None and back_up is not None:
        back_up(revision)
    try:
        with database.reshape() as connection:
            (_create if revision is None else migrate)(connection, known[0])
    except DatabaseError as error:
        message = f"Cannot upgrade {database.name}: {driver_words(error)}. It was left as it was."
        raise Unavailable(message, code="upgrade_failed") from None


def migrate(connection: Connection, revision: str) -> None:
    # Imported late: with its templates and all dialects it takes 10 MiB, and most starts migrate nothing.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, revision)


def revision_of(connection: Connection) -> str | None:
    """None for an empty database."""
    return connection.scalar(select(_VERSION.c.version_num)) if inspect(connection).has_table(_VERSION.name) else None


def known_revisions() -> list[str]:
    """Newest first. A migration's file is named by its revision, which is a number, as in 0001_first_tables.py."""
    return sorted((file.name.partition("_")[0] for file in Path(MIGRATIONS).glob("versions/[0-9]*.py")), reverse=True)


def _create(connection: Connection, revision: str) -> None:
    """The tables as all migrations would leave them."""
    for table in METADATA.sorted_tables:
        connection.execute(CreateTable(table))
        # `create_all` would make them in any order, by which SQLite chooses between two that seem equally good.
        for index in sorted(table.indexes, key=lambda index: str(index.name)):
            index.create(connection)
    _VERSION.create(connection, checkfirst=True)
    connection.execute(_VERSION.insert().values(version_num=revision))
