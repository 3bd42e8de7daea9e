"""The tables of fits and their files. Times are seconds since 1970, UTC."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
)

from tradeoff.server.storage.tables import build_session_id_column, metadata, sessions

# Foreign keys to `sessions` do not cascade here. A session's row therefore cannot be deleted
# until `erase_from_fits` has removed the results that were computed from it.

fits = Table(
    "fits",
    metadata,
    Column("id", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("settings", Text, nullable=False),
    Column("study_id", Integer, ForeignKey("studies.id"), index=True),
    Column("session_id", Text, ForeignKey("sessions.id"), index=True),
    Column("protocol_id", Integer, ForeignKey("protocols.id")),  # set only for a simulation
    Column("export_table", Text),
    Column("with_excluded", Boolean, nullable=False),
    Column("started_by", Text, nullable=False),
    Column("request_key", Text, unique=True),
    Column("request_hash", Text, nullable=False),
    Column("status", Text, nullable=False, index=True),
    Column("created_at", Double, nullable=False, index=True),
    Column("started_at", Double),
    Column("ended_at", Double),
    Column("worker", Text),
    Column("lease", Text),
    Column("lease_until", Double),
    Column("attempts", Integer, nullable=False),
    Column("erasures", Integer, nullable=False),
    Column("progress", Text),
    Column("versions", Text),
    Column("participants", Integer),
    Column("warnings", Text),
    Column("error", Text),
    Column("interface", Text, nullable=False, server_default="api"),  # a key of FORMATTERS
    Column("data_summary", Text),
    Column("failures", Text),
)

# `role` is upload, snapshot, result or discarded. An upload's `fit_id` is null.
# `size` is null until the file is complete.
files = Table(
    "fit_files",
    metadata,
    Column("id", Text, primary_key=True),
    Column("fit_id", Text, ForeignKey("fits.id", ondelete="CASCADE"), index=True),
    Column("role", Text, nullable=False, index=True),
    Column("name", Text, nullable=False),
    Column("size", BigInteger),
    Column("digest", Text, index=True),
    Column("stored_at", Double, nullable=False),
)

# Files are stored in small parts, so that no write holds SQLite's lock for long. A snapshot has
# one part per session, so erasing a participant from it deletes one row.
parts = Table(
    "fit_file_parts",
    metadata,
    Column("file_id", Text, ForeignKey("fit_files.id", ondelete="CASCADE"), primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("session_id", Text, ForeignKey("sessions.id"), index=True),
    Column("size", Integer, nullable=False),
    Column("deflated", LargeBinary, nullable=False),
)

fit_uploads = Table(
    "fit_uploads",
    metadata,
    Column("fit_id", Text, ForeignKey("fits.id", ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("file_id", Text, ForeignKey("fit_files.id"), nullable=False, index=True),
)

# Uploads that contain a session's pseudonym, such as an export that was edited and uploaded.
mentions = Table(
    "upload_mentions",
    metadata,
    Column("session_id", Text, ForeignKey("sessions.id"), primary_key=True),
    Column(
        "file_id",
        Text,
        ForeignKey("fit_files.id", ondelete="CASCADE"),
        primary_key=True,
        index=True,
    ),
)

session_fits = Table(
    "session_fits",
    metadata,
    build_session_id_column(),
    Column("fitted_at", Double, nullable=False),
    Column("outcome", Text, nullable=False),
)

# Workers find recently finished sessions by this index. Only a session's last answer updates it.
Index("ix_sessions_ended_at", sessions.c.ended_at)
