"""Add rules to pools. A null in one means that the pool behaves as in the first release."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("pools", sa.Column("default_model", sa.Text(), nullable=True))
