"""The code, next step and link back to the recruiter for each way in which a session can end."""

from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from pydantic import BaseModel
from sqlalchemy import Connection, select

from tradeoff.design.study.participant_flow import Recruitment
from tradeoff.server.sessions.schemas import Exit, Source
from tradeoff.server.storage.database import AnyRow
from tradeoff.server.storage.tables import identities, protocols

PROLIFIC_SUBMISSIONS_URL = "https://app.prolific.com/submissions"
_PROLIFIC_COMPLETION_URL = f"{PROLIFIC_SUBMISSIONS_URL}/complete?cc="


class _RecruitmentOnly(BaseModel):
    """Parses one key of a stored study, without building its offers."""

    recruitment: Recruitment = Recruitment()


def get_current_recruitment(connection: Connection, study_id: int) -> Recruitment:
    """Read from the newest protocol, so that a corrected code or URL applies to every session."""
    query = select(protocols.c.given).where(protocols.c.study_id == study_id)
    study_json = connection.execute(query.order_by(protocols.c.id.desc()).limit(1)).scalar_one()
    return _RecruitmentOnly.model_validate_json(study_json).recruitment


def get_identity(connection: Connection, session_id: str) -> AnyRow:
    return connection.execute(select(identities).where(identities.c.session_id == session_id)).one()


def build_completion_exit(recruitment: Recruitment, identity: AnyRow, code: str) -> Exit:
    """Return a finished session's exit. Only this exit may hold a URL that grants pay or credit."""
    url = None
    if identity.source == "prolific" and (
        recruitment.codes.finished or not recruitment.redirect_url
    ):
        url = _PROLIFIC_COMPLETION_URL + code
    elif identity.source == "sona" and recruitment.sona_url:
        parts = urlsplit(recruitment.sona_url)
        query = dict(parse_qsl(parts.query)) | {"survey_code": identity.participant}
        url = parts._replace(query=urlencode(query)).geturl()
    elif recruitment.redirect_url:
        participant = quote(identity.participant, safe="")
        url = recruitment.redirect_url.replace("{code}", code).replace("{participant}", participant)
    return Exit(next_step="complete" if url else "keep_code", redirect_url=url)


def build_early_exit(recruitment: Recruitment, source: Source, code: str | None = None) -> Exit:
    """Return the exit for an unfinished session or a rejected join."""
    if source == "prolific":
        if code:
            return Exit(next_step="submit_code", redirect_url=_PROLIFIC_COMPLETION_URL + code)
        return Exit(next_step="return_submission", redirect_url=PROLIFIC_SUBMISSIONS_URL)
    url = recruitment.return_url
    if source == "sona":
        if not url and recruitment.sona_url:
            url = _get_home_url(recruitment.sona_url)
        return Exit(next_step="ask_about_credit", redirect_url=url)
    if url:
        return Exit(next_step="follow_link", redirect_url=url)
    return Exit(next_step="keep_code" if code else "close_page", redirect_url=None)


def _get_home_url(url: str) -> str:
    """Strip the path and query, which hold SONA's `credit_token`."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}/"
