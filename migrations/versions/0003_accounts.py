"""Accounts, the audit log and bonus batches."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "accounts",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("name", sa.Text(), nullable=False, unique=True),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("password_hash", sa.Text()),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("last_login_at", sa.Double()),
        sqlite_autoincrement=True,
    )
    for name, optional in (("invitations", True), ("logins", False)):
        account = sa.ForeignKey("accounts.id", ondelete="CASCADE")
        op.create_table(
            name,
            sa.Column("hash", sa.Text(), primary_key=True),
            sa.Column("account_id", sa.Integer(), account, nullable=optional),
            sa.Column("expires_at", sa.Double(), nullable=False),
        )
    op.create_table(
        "login_attempts",
        sa.Column("name_hash", sa.Text(), primary_key=True),
        sa.Column("count", sa.Integer(), nullable=False),
        sa.Column("first_at", sa.Double(), nullable=False),
    )
    op.create_table(
        "logbook",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False, index=True),
        sa.Column("detail", sa.Text(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "bonus_batches",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column(
            "study_id", sa.Integer(), sa.ForeignKey("studies.id"), nullable=False, index=True
        ),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("currency", sa.Text(), nullable=False),
        sa.Column("people", sa.Integer(), nullable=False),
        sa.Column("hundredths", sa.BigInteger(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.Column("downloads", sa.Integer(), nullable=False),
        sa.Column("paid_at", sa.Double()),
        sqlite_autoincrement=True,
    )
    session = sa.ForeignKey("sessions.id", ondelete="CASCADE")
    op.create_table(
        "batched_bonuses",
        sa.Column("session_id", sa.Text(), session, primary_key=True),
        sa.Column(
            "batch_id", sa.Integer(), sa.ForeignKey("bonus_batches.id"), nullable=False, index=True
        ),
    )
