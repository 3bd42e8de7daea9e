"""Each fit's inputs, failed estimates and submitting interface."""

import json
import zlib
from collections import Counter

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("fits", sa.Column("interface", sa.Text(), nullable=False, server_default="api"))
    op.add_column("fits", sa.Column("data_summary", sa.Text()))
    op.add_column("fits", sa.Column("failures", sa.Text()))
    connection = op.get_bind()
    records = sa.text(
        "SELECT id, fit_id FROM fit_files WHERE role = 'result' AND name = 'result.json' "
        "AND size IS NOT NULL"
    )
    parts = sa.text("SELECT deflated FROM fit_file_parts WHERE file_id = :id ORDER BY number")
    update = sa.text("UPDATE fits SET failures = :failures WHERE id = :id")
    for file_id, fit_id in connection.execute(records).all():
        content = b"".join(map(zlib.decompress, connection.scalars(parts, {"id": file_id})))
        rows = json.loads(content)["participants"]
        if failed := [row for row in rows if row.get("status") == "failed"]:
            failures = {
                "fit_count": len(rows),
                "failed_fit_count": len(failed),
                "participant_count": len({row["participant"] for row in failed}),
                "reasons": dict(Counter(row["flags"] for row in failed).most_common(10)),
            }
            connection.execute(update, {"failures": json.dumps(failures), "id": fit_id})
