"""Alembic's entry point. `runner.upgrade` supplies the connection and owns the transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
