"""Point to the entries that set and confirm payment details. The first release logged none."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "details_entries",
        sa.Column("entry", sa.BigInteger(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["entry"], ["log_entries.position"], name=op.f("fk_details_entries_entry")
        ),
        sa.PrimaryKeyConstraint("entry", name=op.f("pk_details_entries")),
    )
    op.create_index(op.f("ix_details_entries_sha256"), "details_entries", ["sha256"])
