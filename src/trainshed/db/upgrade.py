"""Brings a database to this release's schema."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection
from sqlalchemy.exc import DatabaseError

from trainshed.db.database import Database
from trainshed.spec.errors import Unavailable


def upgrade(database: Database) -> None:
    """In one transaction, so an upgrade that is cut short leaves the database as it was."""
    try:
        with database.write() as session:
            config = alembic_config(session.connection())
            known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
            if MigrationContext.configure(session.connection()).get_current_revision() not in {None, *known}:
                raise Unavailable(f"A newer Trainshed has written {database.name}. Upgrade this installation.")
            command.upgrade(config, "head")
    except DatabaseError as error:
        raise Unavailable(
            f"Cannot open {database.name}: {error.orig}. Free disk space, or restore it from a copy."
        ) from None


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    return config
