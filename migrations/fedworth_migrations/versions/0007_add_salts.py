"""Add the salts of what entries commit to. What exists has none, and no entry commits to it."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    for table in ("payment_details", "payments", "valuations"):
        op.add_column(table, sa.Column("salt", sa.Text(), nullable=True))
