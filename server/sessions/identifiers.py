"""Recruiter ids: one canonical form for every spelling, and Prolific's preview ids."""

import hmac
import re
import unicodedata
from typing import NamedTuple

from tradeoff.models.errors import InputError
from tradeoff.server.sessions.schemas import Join, Source

PSEUDONYM_PATTERN = "s[0-9a-f]{14}"
# Real Prolific ids have 24 hexadecimal digits. Only the known mock format is matched, so that a
# change in the real format cannot turn participants into pilots.
_PREVIEW_SUBMISSION = re.compile(r"[0-9a-z]{10,13}")
# Default-ignorable code points that are not format characters (Cf), and the blank Braille cell.
_INVISIBLE = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)


class Identity(NamedTuple):
    """Columns of `identities`."""

    pilot: bool
    participant: str
    canonical_id: str
    source: Source
    recruiter_study: str | None
    submission: str | None


def to_canonical_id(identifier: str) -> str:
    """Return a form that ignores case, width, whitespace and invisible characters."""
    folded = unicodedata.normalize("NFKC", _remove_invisible(identifier)).casefold()
    return "".join(folded.split())


def hash_canonical_id(hash_key: str, canonical_id: str) -> str:
    return hmac.new(hash_key.encode(), canonical_id.encode(), "sha256").hexdigest()


def is_preview(request: Join) -> bool:
    submission = to_canonical_id(request.submission or "")
    return request.source == "prolific" and bool(_PREVIEW_SUBMISSION.fullmatch(submission))


def build_identity(request: Join) -> Identity:
    """Return the identity columns for a join request.

    Prolific ids are stored in canonical form, as Prolific issues them. Other ids keep their case,
    since they may be passed back in `redirect_url`.
    """
    canonical_id = to_canonical_id(request.participant)
    if not canonical_id:
        raise InputError("must contain a visible character", "participant")
    normalize = to_canonical_id if request.source == "prolific" else _remove_invisible
    participant = normalize(request.participant).strip()
    recruiter_study, submission = (
        normalize(identifier or "").strip() or None
        for identifier in (request.recruiter_study, request.submission)
    )
    if is_preview(request):
        # Previews may share a participant id, and each needs a separate session.
        participant = canonical_id = f"{canonical_id}-{submission}"
    pilot = request.pilot is not None or is_preview(request)
    return Identity(pilot, participant, canonical_id, request.source, recruiter_study, submission)


def find_pseudonyms(content: bytes) -> set[str]:
    """Return the substrings of `content` that match `PSEUDONYM_PATTERN`."""
    # Removing zero bytes makes UTF-16 text match the ASCII pattern.
    matches = re.findall(PSEUDONYM_PATTERN.encode(), content.replace(b"\0", b""))
    return {match.decode() for match in set(matches)}


def _remove_invisible(text: str) -> str:
    return "".join(
        character
        for character in _INVISIBLE.sub("", text)
        if unicodedata.category(character) not in ("Cf", "Cc")
    )
