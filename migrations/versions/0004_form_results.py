"""The results of the dashboard's forms."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "form_results",
        sa.Column("key_hash", sa.Text(), primary_key=True),
        sa.Column("ciphertext", sa.LargeBinary()),
        sa.Column("session_id", sa.Text(), sa.ForeignKey("sessions.id", ondelete="CASCADE")),
        sa.Column("expires_at", sa.Double(), nullable=False),
    )
