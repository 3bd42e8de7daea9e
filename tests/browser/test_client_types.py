"""The client's declaration file, compared with the API's schemas."""

import re

from tests.support.paths import ROOT

INTERFACE = re.compile(r"^export interface (\w+).*?\{$(.*?)^\}", re.MULTILINE | re.DOTALL)
FIELD = re.compile(r"^  (\w+)\??:", re.MULTILINE)


def test_every_declared_message_field_is_in_the_openapi_schema(server):
    schemas = server.client.get("/openapi.json").json()["components"]["schemas"]
    source = (ROOT / "server" / "task" / "client" / "types.d.ts").read_text(encoding="utf-8")
    declared_fields = {
        (name, field) for name, body in INTERFACE.findall(source) for field in FIELD.findall(body)
    }
    # A model that is in both a request and a response can have the suffixes -Input and -Output.
    schema_fields = {
        (name.partition("-")[0], field)
        for name, schema in schemas.items()
        for field in schema.get("properties", ())
    }
    assert ("TrialView", "offer") in declared_fields
    assert declared_fields - schema_fields == set()
