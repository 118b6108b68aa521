"""Add rules to pools. Those that exist go on behaving as in the first release."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("pools", sa.Column("default_model", sa.Text(), nullable=True))
    op.add_column(
        "pools", sa.Column("payout_rule", sa.Text(), nullable=False, server_default="proportional")
    )
