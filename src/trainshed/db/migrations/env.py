"""Alembic runs this file, with the connection that `trainshed.db.upgrade` gives it."""

from alembic import context

from trainshed.db.schema import METADATA

context.configure(connection=context.config.attributes["connection"], target_metadata=METADATA, render_as_batch=True)
context.run_migrations()
