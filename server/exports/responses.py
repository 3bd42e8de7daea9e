"""HTTP responses for file downloads."""

from collections.abc import Mapping
from functools import partial

from fastapi import Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from starlette.types import Send

from tradeoff.models.errors import TradeoffError
from tradeoff.server.context import AppContext
from tradeoff.server.errors import ApiError
from tradeoff.server.subprocesses.streaming import StreamingTask, start_streaming_process

_CHUNK_BYTES = 2**20
_MAX_CONCURRENT_EXPORTS = 4


class CsvResponse(Response):
    media_type = "text/csv"


def build_attachment_headers(filename: str) -> dict[str, str]:
    """`filename` is not escaped, so it must consist of slugs and string literals."""
    return {"Content-Disposition": f'attachment; filename="{filename}"'}


class SubprocessResponse(StreamingResponse):
    """Streams the output of `task` from a subprocess, with backpressure. If the subprocess fails,
    the connection is aborted, so that the client cannot mistake a truncated body for a whole one.
    """

    active_count = 0

    def __init__[Argument](
        self,
        context: AppContext,
        task: StreamingTask[Argument],
        argument: Argument,
        media_type: str,
        headers: Mapping[str, str],
    ) -> None:
        super().__init__((), media_type=media_type, headers=headers)
        self._start_process = partial(
            start_streaming_process, context.settings.database_url, task, argument
        )

    async def stream_response(self, send: Send) -> None:
        if SubprocessResponse.active_count >= _MAX_CONCURRENT_EXPORTS:
            message = f"{_MAX_CONCURRENT_EXPORTS} exports are running; retry when one has finished"
            raise ApiError(429, "too_many_exports", message)
        SubprocessResponse.active_count += 1
        try:
            with await run_in_threadpool(self._start_process) as process:
                assert process.stdout is not None
                try:
                    head = {"status": self.status_code, "headers": self.raw_headers}
                    await send({"type": "http.response.start", **head})
                    while chunk := await run_in_threadpool(process.stdout.read, _CHUNK_BYTES):
                        await send({"type": "http.response.body", "body": chunk, "more_body": True})
                    if exit_code := await run_in_threadpool(process.wait):
                        raise TradeoffError(f"the export subprocess exited with code {exit_code}")
                finally:
                    process.kill()
        finally:
            SubprocessResponse.active_count -= 1
        await send({"type": "http.response.body", "body": b""})
