"""Brings a database to this release's schema."""

from collections.abc import Callable
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection
from sqlalchemy.exc import DatabaseError

from trainshed.db.database import Database
from trainshed.db.faults import driver_words
from trainshed.spec.errors import Unavailable

MIGRATIONS = Path(__file__).with_name("migrations")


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
            migrate(connection, "head")
    except DatabaseError as error:
        message = f"Cannot upgrade {database.name}: {driver_words(error)}. It was left as it was."
        raise Unavailable(message, code="upgrade_failed") from None


def migrate(connection: Connection, revision: str) -> None:
    command.upgrade(_config(connection), revision)


def revision_of(connection: Connection) -> str | None:
    """None for an empty database."""
    return MigrationContext.configure(connection).get_current_revision()


def known_revisions() -> list[str]:
    """Newest first."""
    return [script.revision for script in ScriptDirectory.from_config(_config(None)).walk_revisions()]


def _config(connection: Connection | None) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config
