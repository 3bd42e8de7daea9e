"""The tables of studies and sessions. Times are seconds since 1970, UTC."""

import secrets

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

metadata = MetaData()


def build_session_id_column() -> Column[str]:
    """Return a `session_id` key column. Deleting the session cascades to the row."""
    return Column(
        "session_id", Text, ForeignKey("sessions.id", ondelete="CASCADE"), primary_key=True
    )


studies = Table(
    "studies",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("slug", Text, nullable=False, unique=True),
    Column("status", Text, nullable=False),
    Column("pilot_key", Text, nullable=False),
    Column("simulated", Boolean, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("join_minute", BigInteger, nullable=False),
    Column("joins_in_minute", Integer, nullable=False),
    # The secret of `paid_id_hashes`, so that hashes cannot be matched between studies.
    Column("hash_key", Text, nullable=False, default=lambda: secrets.token_hex(32)),
    # True from a restore until an owner has reconciled the study's bonuses.
    Column("restored", Boolean, nullable=False, default=False),
    sqlite_autoincrement=True,
)

# Rows are immutable, so they can be cached. A study's newest row is its current protocol. Several
# rows share a version if it was edited before a non-pilot joined. `given` is the submitted study as
# JSON, and `written_out` is the same with defaults resolved.
protocols = Table(
    "protocols",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("study_id", Integer, ForeignKey("studies.id"), nullable=False, index=True),
    Column("version", Integer, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("given", Text, nullable=False),
    Column("written_out", Text, nullable=False),
    sqlite_autoincrement=True,
)

sessions = Table(
    "sessions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("study_id", Integer, ForeignKey("studies.id"), nullable=False),
    Column("protocol_id", Integer, ForeignKey("protocols.id"), nullable=False),
    Column("condition", Text, nullable=False),
    Column("block_order", Text, nullable=False),
    Column("seed", BigInteger, nullable=False),
    Column("pilot", Boolean, nullable=False),
    Column("status", Text, nullable=False),
    Column("exclusion", Text),
    Column("token_hash", Text, nullable=False),
    Column("resume_hash", Text),
    Column("consented", Boolean),
    Column("started_at", Double, nullable=False),
    Column("last_seen_at", Double, nullable=False),
    Column("expires_at", Double, nullable=False),
    Column("ended_at", Double),
    Column("answered", Integer, nullable=False),
    Column("populations", Text),
    Column("tally", Text, nullable=False),  # a `ResponseSummary`, as JSON
    Column("place", Text, nullable=False),  # a `SessionCursor`, as JSON
    # Last, so that SQLite can read the other columns without loading its overflow pages.
    Column("posterior", LargeBinary),
    Index("ix_sessions_cells", "study_id", "pilot", "status", "condition", "block_order"),
)

# `people` is the participant count. `prior` is null while that is too small to fit a prior.
populations = Table(
    "populations",
    metadata,
    Column("protocol_id", Integer, ForeignKey("protocols.id"), primary_key=True),
    Column("block", Text, primary_key=True),
    Column("people", Integer, nullable=False),
    Column("prior", Text),
)

# The only table that holds recruiter ids.
identities = Table(
    "identities",
    metadata,
    build_session_id_column(),
    Column("study_id", Integer, ForeignKey("studies.id"), nullable=False),
    Column("pilot", Boolean, nullable=False),
    Column("participant", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("recruiter_study", Text),
    Column("submission", Text),
    # Unique among sessions that began under schema 0005 or later.
    Column("canonical_id", Text, nullable=False),
    UniqueConstraint("study_id", "pilot", "participant", name="uq_identities_participant"),
    Index("ix_identities_canonical_id", "study_id", "canonical_id"),
)

# HMACs of recruiter ids that earned a bonus and have no session. They cannot join again.
paid_id_hashes = Table(
    "paid_id_hashes",
    metadata,
    Column("study_id", Integer, ForeignKey("studies.id"), primary_key=True),
    Column("hash", Text, primary_key=True),
    sqlite_with_rowid=False,
)

trials = Table(
    "trials",
    metadata,
    build_session_id_column(),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("block", Text, nullable=False),
    Column("phase", Text, nullable=False),
    Column("position", Integer, nullable=False),
    Column("reward_low", Double),
    Column("cost_low", Double),
    Column("reward_high", Double),
    Column("cost_high", Double),
    Column("low_side", Text),
    Column("catch", Boolean, nullable=False),
    Column("paid", Boolean, nullable=False),
    Column("performed", Boolean, nullable=False),
    Column("other_choice", Text),
    Column("other_log_alpha", Double),
    Column("other_log_beta", Double),
    Column("item", Text),
    Column("attribute", Text),
    Column("ratings", Text),
    Column("choice", Text),
    Column("rating", Integer),
    Column("rt_ms", Double),
    Column("lost_focus", Boolean, nullable=False),
    Column("answered_at", Double, nullable=False),
    Column("server_ms", Double, nullable=False),
    Column("previous_request_ms", Double),
    Column("mean_log_alpha", Double),
    Column("sd_log_alpha", Double),
    Column("mean_log_beta", Double),
    Column("sd_log_beta", Double),
    sqlite_with_rowid=False,
)

events = Table(
    "events",
    metadata,
    build_session_id_column(),
    Column("key", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("at", Double, nullable=False),
    Column("data", Text, nullable=False),
    sqlite_with_rowid=False,
)

bonuses = Table(
    "bonuses",
    metadata,
    build_session_id_column(),
    Column("trial_number", Integer, nullable=False),
    Column("thousandths", BigInteger, nullable=False),
    Column("due_at", Double, nullable=False),
)

# A bonus with a row here is excluded from batches. `reason` is a `HoldReason`.
bonus_holds = Table(
    "bonus_holds", metadata, build_session_id_column(), Column("reason", Text, primary_key=True)
)

# `people` and `thousandths` are fixed at creation, so that an erasure does not change totals.
bonus_batches = Table(
    "bonus_batches",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("study_id", Integer, ForeignKey("studies.id"), nullable=False, index=True),
    Column("channel", Text, nullable=False),
    Column("currency", Text, nullable=False),
    Column("people", Integer, nullable=False),
    Column("thousandths", BigInteger, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("created_by", Text, nullable=False),
    Column("downloads", Integer, nullable=False),
    Column("paid_at", Double),
    Column("recruiter_study", Text),
    Column("exchange_rate", Double),
    sqlite_autoincrement=True,
)

# The primary key limits a session to one batch.
batched_bonuses = Table(
    "batched_bonuses",
    metadata,
    build_session_id_column(),
    Column("batch_id", Integer, ForeignKey("bonus_batches.id"), nullable=False, index=True),
)

backup_directories = Table("backup_directories", metadata, Column("path", Text, primary_key=True))

tokens = Table(
    "tokens",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("hash", Text, nullable=False, unique=True),
    Column("created_at", Double, nullable=False),
    Column("revoked_at", Double),
    sqlite_autoincrement=True,
)
