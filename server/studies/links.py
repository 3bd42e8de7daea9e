"""A study's recruitment and pilot links."""

from pydantic import BaseModel, Field

from tradeoff.server.studies.service import StoredStudy

_PROLIFIC = "PROLIFIC_PID={{%PROLIFIC_PID%}}&STUDY_ID={{%STUDY_ID%}}&SESSION_ID={{%SESSION_ID%}}"


class Links(BaseModel):
    plain: str = Field(description="Add ?participant=ID to identify the participant")
    prolific: str
    sona: str
    pilot: str | None = Field(description="Works in any status. Not shown to viewers")


def build_study_links(base_url: str, study: StoredStudy, *, with_pilot: bool = True) -> Links:
    page_url = f"{base_url}/s/{study.slug}"
    return Links(
        plain=page_url,
        prolific=f"{page_url}?{_PROLIFIC}",
        sona=f"{page_url}?id=%SURVEY_CODE%",
        pilot=f"{page_url}?pilot={study.pilot_key}" if with_pilot else None,
    )
