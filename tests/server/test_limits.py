"""Oversized input is rejected by a server whose memory limit is too low to buffer it."""

import gzip
import json
import sys
from contextlib import suppress

import httpx
import psutil
import pytest

from tests.support.fit_jobs import UPLOADS_PATH
from tests.support.servers import DELAY_BLOCK, Server
from tradeoff.models.choice.offers import OFFER_FIELDS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="prlimit requires Linux")

JSON_HEADERS = {"Content-Type": "application/json"}
MEGABYTE = 2**20


@pytest.fixture(scope="module")
def limited_server(tmp_path_factory):
    with Server(f"sqlite:///{tmp_path_factory.mktemp('capped')}/db") as server:
        process = server.list_processes()[0]
        process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + 700 * MEGABYTE,) * 2)
        yield server
        assert len(server.join(server.create_study()).finish_session()) == 4


@pytest.mark.parametrize(
    "path", ["/api/v1/studies", "/api/v1/studies/any/sessions", "/api/v1/fits"]
)
def test_an_oversized_streamed_body_is_rejected(limited_server, path):
    initial_rss = limited_server.list_processes()[0].memory_info().rss
    with suppress(httpx.WriteError, httpx.ReadError):
        body = (b" " * MEGABYTE for _ in range(1000))
        assert (
            limited_server.admin.post(path, content=body, headers=JSON_HEADERS).status_code == 413
        )
    assert limited_server.list_processes()[0].memory_info().rss < initial_rss + 50 * MEGABYTE


@pytest.mark.parametrize(
    "block",
    [
        json.dumps(DELAY_BLOCK | {"offers": dict.fromkeys(OFFER_FIELDS, tuple(range(2000)))}),
        json.dumps(DELAY_BLOCK | {"offers": [{}] * 1_500_000}),
        json.dumps(DELAY_BLOCK | {"trials": 10**12}),
        "[" * 1_000_000 + "]" * 1_000_000,
    ],
    ids=["grid", "offers", "trials", "nesting"],
)
def test_an_oversized_study_is_rejected(limited_server, block):
    body = f'{{"slug": "large", "blocks": [{block}]}}'
    assert limited_server.admin.post(
        "/api/v1/studies", content=body, headers=JSON_HEADERS
    ).status_code in (
        400,
        422,
    )


def test_an_upload_that_decompresses_past_the_limit_is_rejected(limited_server):
    compressed = gzip.compress(b"0" * 16 * MEGABYTE) * 128
    reply = limited_server.admin.post(UPLOADS_PATH, files={"files": ("trials.csv.gz", compressed)})
    assert reply.status_code == 422
    assert "512 MB" in reply.text
