"""Alembic runs this file, with the connection that `configure` gave it."""

from alembic import context

from fedworth_marketplace.db.records import Record

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Record.metadata,
    # SQLite alters a table only by copying it.
    render_as_batch=True,
)
with context.begin_transaction():
    context.run_migrations()
