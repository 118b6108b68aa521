"""Add asks and listings. What exists has no ask and no challenges, and publishes nothing."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("pools", sa.Column("default_ask", sa.BigInteger(), nullable=True))
    op.add_column(
        "pools", sa.Column("row_values", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.add_column(
        "pools", sa.Column("challenges", sa.BigInteger(), nullable=False, server_default="0")
    )
    op.add_column(
        "pools", sa.Column("most_work", sa.BigInteger(), nullable=False, server_default="0")
    )
    op.add_column("pools", sa.Column("description", sa.Text(), nullable=True))
    op.add_column("pools", sa.Column("column_notes", sa.JSON(none_as_null=True), nullable=True))
    op.add_column("pools", sa.Column("changed_at", sa.DateTime(timezone=True), nullable=True))
    op.add_column("pools", sa.Column("closed_at", sa.DateTime(timezone=True), nullable=True))
    op.add_column("nodes", sa.Column("ask", sa.BigInteger(), nullable=True))
    op.add_column("nodes", sa.Column("row_count", sa.BigInteger(), nullable=True))
    op.add_column("nodes", sa.Column("data_month", sa.Text(), nullable=True))
    op.add_column("valuations", sa.Column("rounds", sa.BigInteger(), nullable=True))
    op.add_column("valuations", sa.Column("planned_rounds", sa.BigInteger(), nullable=True))
    op.add_column("valuations", sa.Column("expected_at", sa.DateTime(timezone=True), nullable=True))
    op.add_column("leases", sa.Column("commitment_entry", sa.BigInteger(), nullable=True))
    op.add_column("leases", sa.Column("evidence", sa.LargeBinary(), nullable=True))
