"""HTTP responses for a fit's result files."""

from pathlib import PurePosixPath

from fastapi.responses import StreamingResponse
from sqlalchemy import select

from tradeoff.server.context import AppContext
from tradeoff.server.errors import ApiError
from tradeoff.server.fits.files import read_file
from tradeoff.server.fits.service import get_fit
from tradeoff.server.fits.tables import files

MEDIA_TYPES = {".csv": "text/csv", ".json": "application/json", ".html": "text/html"}

# `sandbox` gives a report an opaque origin, with no access to cookies or to the dashboard.
# The report's embedded policy further restricts scripts to the two that it was built with.
_CONTENT_SECURITY_POLICY = (
    "sandbox allow-scripts allow-downloads; default-src 'none'; script-src 'unsafe-inline'; "
    "style-src 'unsafe-inline'; img-src data: blob:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'self'"
)


def stream_result_file(context: AppContext, fit_id: str, name: str) -> StreamingResponse:
    fit = get_fit(context, fit_id)
    if fit.status != "done":
        raise ApiError(409, "not_done", f"this fit is {fit.status}, so it has no files", "id")
    query = select(files).where(files.c.fit_id == fit_id, files.c.size.is_not(None))
    files_by_name = {file.name: file for file in context.database.fetch_all(query)}
    if name not in files_by_name:
        message = f"this fit has no file {name!r}; it has {', '.join(sorted(files_by_name))}"
        raise ApiError(404, "no_such_file", message, "name")
    suffix = PurePosixPath(name).suffix
    headers = {
        # Lets the client detect truncation if the file is erased during the download.
        "Content-Length": str(files_by_name[name].size),
        "Content-Disposition": f"{'inline' if suffix == '.html' else 'attachment'}; "
        f'filename="{name}"',
        "Content-Security-Policy": _CONTENT_SECURITY_POLICY,
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "no-referrer",
        "Cache-Control": "no-store",
    }
    content = read_file(context.database, files_by_name[name].id)
    return StreamingResponse(content, headers=headers, media_type=MEDIA_TYPES[suffix])
