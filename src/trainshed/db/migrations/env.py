"""Alembic runs this file, with the connection that `trainshed.db.upgrade` gives it."""

from alembic import context

from trainshed.db.tables import Base

context.configure(
    connection=context.config.attributes["connection"], target_metadata=Base.metadata, render_as_batch=True
)
context.run_migrations()
