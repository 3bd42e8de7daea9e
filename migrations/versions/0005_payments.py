"""Amounts in thousandths, holds on bonuses, canonical recruiter ids and backup directories."""

import secrets

import sqlalchemy as sa
from alembic import op

from tradeoff.server.sessions.identifiers import to_canonical_id

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    for table in ("bonuses", "bonus_batches"):
        op.execute(f"ALTER TABLE {table} RENAME COLUMN hundredths TO thousandths")
        op.execute(f"UPDATE {table} SET thousandths = 10 * thousandths")
    op.add_column("bonus_batches", sa.Column("recruiter_study", sa.Text()))
    op.add_column("bonus_batches", sa.Column("exchange_rate", sa.Double()))
    op.add_column("studies", sa.Column("hash_key", sa.Text(), nullable=False, server_default=""))
    op.add_column(
        "studies", sa.Column("restored", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.add_column(
        "identities", sa.Column("canonical_id", sa.Text(), nullable=False, server_default="")
    )
    session = sa.ForeignKey("sessions.id", ondelete="CASCADE")
    op.create_table(
        "bonus_holds",
        sa.Column("session_id", sa.Text(), session, primary_key=True),
        sa.Column("reason", sa.Text(), primary_key=True),
    )
    op.create_table(
        "paid_id_hashes",
        sa.Column("study_id", sa.Integer(), sa.ForeignKey("studies.id"), primary_key=True),
        sa.Column("hash", sa.Text(), primary_key=True),
        sqlite_with_rowid=False,
    )
    op.create_table("backup_directories", sa.Column("path", sa.Text(), primary_key=True))
    _fill_keys(op.get_bind())
    op.create_index("ix_identities_canonical_id", "identities", ["study_id", "canonical_id"])
    _hold_unpaid_bonuses()


def _fill_keys(connection: sa.Connection) -> None:
    for study_id in connection.scalars(sa.text("SELECT id FROM studies")).all():
        statement = sa.text("UPDATE studies SET hash_key = :key WHERE id = :id")
        connection.execute(statement, {"key": secrets.token_hex(32), "id": study_id})
    rows = connection.execute(sa.text("SELECT session_id, participant FROM identities"))
    values = [{"id": id, "canonical": to_canonical_id(participant)} for id, participant in rows]
    if values:
        statement = sa.text(
            "UPDATE identities SET canonical_id = :canonical WHERE session_id = :id"
        )
        connection.execute(statement, values)


def _hold_unpaid_bonuses() -> None:
    """Apply to stored sessions the checks that new ones get when they join or finish.
    Members of an unpaid batch are included, since cancelling it would make them due."""
    conditions = {
        "impossible_timing": "s.answered >= 5 AND s.ended_at - s.started_at < 0.15 * s.answered",
        # Of several sessions under one id, the one that is closest to being paid keeps its bonus.
        "duplicate": """s.id IN (
            SELECT id FROM (
                SELECT candidate.id, row_number() OVER (
                    PARTITION BY i.study_id, i.canonical_id
                    ORDER BY batch.paid_at IS NULL, batch.id IS NULL,
                        candidate.status = 'active', candidate.started_at, candidate.id
                ) AS priority
                FROM sessions candidate
                JOIN identities i ON i.session_id = candidate.id
                LEFT JOIN batched_bonuses member ON member.session_id = candidate.id
                LEFT JOIN bonus_batches batch ON batch.id = member.batch_id
                WHERE NOT candidate.pilot AND candidate.status IN ('active', 'finished')
            ) ranked WHERE priority > 1
        )""",
        "preview": """s.id IN (
            SELECT session_id FROM identities
            WHERE source = 'prolific' AND length(submission) BETWEEN 10 AND 13
        )""",
        # Release 0.1.0 never asked for the last trial's effort, so there the missing report
        # counts only against a participant who failed another effort.
        "effort_unreported": """EXISTS (
            SELECT 1 FROM bonuses b
            JOIN trials t ON t.session_id = b.session_id AND t.number = b.trial_number
            WHERE b.session_id = s.id AND t.performed
                AND CASE t.choice WHEN 'low' THEN t.cost_low ELSE t.cost_high END > 0
                AND NOT EXISTS (
                    SELECT 1 FROM events e WHERE e.session_id = s.id AND e.kind = 'effort'
                        AND replace(e.data, ':', '=') LIKE '%"index"=' || t.number || ',%'
                )
                AND (t.number < s.answered - 1 OR EXISTS (
                    SELECT 1 FROM events e WHERE e.session_id = s.id AND e.kind = 'effort'
                        AND replace(e.data, ':', '=') LIKE '%"reached"=false%'
                ))
        )""",
    }
    paid_ids = (
        "SELECT session_id FROM batched_bonuses JOIN bonus_batches ON bonus_batches.id = batch_id "
        "WHERE paid_at IS NOT NULL"
    )
    for reason, condition in conditions.items():
        op.execute(
            f"INSERT INTO bonus_holds SELECT s.id, '{reason}' FROM sessions s WHERE NOT s.pilot "
            f"AND s.id NOT IN ({paid_ids}) AND {condition}"
        )
