"""Tables of accounts, logins and the audit log. None holds an IP address or a plaintext secret."""

from sqlalchemy import Column, Double, ForeignKey, Integer, Table, Text

from tradeoff.server.storage.tables import metadata

accounts = Table(
    "accounts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("role", Text, nullable=False),
    # Null until the invitation is accepted.
    Column("password_hash", Text),
    Column("created_at", Double, nullable=False),
    Column("last_login_at", Double),
    sqlite_autoincrement=True,
)

# Links that set a password. A row with a null `account_id` creates the first owner.
invitations = Table(
    "invitations",
    metadata,
    Column("hash", Text, primary_key=True),
    Column("account_id", Integer, ForeignKey("accounts.id", ondelete="CASCADE")),
    Column("expires_at", Double, nullable=False),
)

logins = Table(
    "logins",
    metadata,
    Column("hash", Text, primary_key=True),
    Column("account_id", Integer, ForeignKey("accounts.id", ondelete="CASCADE"), nullable=False),
    Column("expires_at", Double, nullable=False),
)

# Keyed by a hash of the submitted name, since users sometimes enter their password as the name.
login_attempts = Table(
    "login_attempts",
    metadata,
    Column("name_hash", Text, primary_key=True),
    Column("count", Integer, nullable=False),
    Column("first_at", Double, nullable=False),
)

audit_entries = Table(
    "logbook",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("at", Double, nullable=False),
    Column("actor", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("subject", Text, nullable=False, index=True),
    Column("detail", Text, nullable=False),
    sqlite_autoincrement=True,
)
