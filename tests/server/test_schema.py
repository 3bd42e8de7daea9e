"""Schemathesis against a real server: no 5xx, and no reply outside the schema."""

import os
import subprocess
import sys

from tests.support.servers import ADMIN_TOKEN, Server

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_headers_conformance,response_schema_conformance"
)
PARTICIPANT_OPERATIONS = (
    *("answer_trial", "read_session", "resume_session"),
    *("record_event", "leave_session", "read_presentation"),
)
# For a deeper run: TRADEOFF_FUZZ_EXAMPLES=200 pytest tests/server/test_schema.py
EXAMPLE_COUNT = os.environ.get("TRADEOFF_FUZZ_EXAMPLES", "4")


def test_generated_requests_get_replies_that_the_schema_describes(tmp_path, postgresql):
    with Server(postgresql.create_database()) as server:
        slug = server.create_study({"kind": "alignment"}, bonus={"cap": 5})
        finished, active, erasable = (server.join(slug) for _ in range(3))
        finished.finish_session()
        # Real ids and tokens, or nearly every request would end at the first 401 or 404.
        (tmp_path / "schemathesis.toml").write_text(f"""
            headers = {{ Authorization = "Bearer {ADMIN_TOKEN}" }}
            parameters = {{ "path.slug" = "{slug}" }}

            [[operations]]
            include-operation-id = {list(PARTICIPANT_OPERATIONS)}
            headers = {{ Authorization = "{active.headers["Authorization"]}" }}
            parameters = {{ "path.id" = "{active.id}" }}

            [[operations]]
            include-name = "DELETE /api/v1/sessions/{{id}}"
            parameters = {{ "path.id" = "{erasable.id}" }}

            [[operations]]
            include-path-regex = "^/api/v1/sessions/.*/(estimates|exclusion|fit|record|resume-link)"
            parameters = {{ "path.id" = "{finished.id}" }}
        """)
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
        command += [
            "--checks",
            CHECKS,
            "--max-examples",
            EXAMPLE_COUNT,
            "--seed",
            "1",
            "--no-color",
        ]
        command += ["--phases", "examples,fuzzing", "--suppress-health-check", "all"]
        command += ["--request-timeout", "120"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr + server.read_log()
        assert "Tested: " in result.stdout
        assert "Authentication failed" not in result.stdout
