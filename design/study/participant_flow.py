"""The study file's `comprehension` and `recruitment` tables."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from tradeoff.design.study.fields import Count, HttpUrlString, Line, Name, StrictModel
from tradeoff.models.errors import InputError


class Question(StrictModel):
    question: Line
    options: Annotated[list[Line], Field(min_length=2, max_length=8)]
    answer: Line
    """The text of the correct option."""

    @model_validator(mode="after")
    def _validate_answer(self) -> Self:
        if self.answer not in self.options:
            raise InputError("must be one of the options, written the same way", "answer")
        return self


class Comprehension(StrictModel):
    """Questions after the instructions. A wrong answer leads back to the instructions."""

    questions: Annotated[list[Question], Field(max_length=10)] = []
    standard: bool = True
    """Also ask the standard question about each kind of block, after its instructions."""
    attempts: Annotated[Count, Field(ge=2, le=10)] | None = None
    """After this many failures at the check before the first trial, the participant is screened
    out. By default, never. A later check repeats until it is passed."""


class Codes(StrictModel):
    """The code for each way in which a session can end."""

    finished: Name | None = None
    """By default each participant gets a unique code."""
    declined: Name | None = None
    withdrawn: Name | None = None
    screened_out: Name | None = None


class Recruitment(StrictModel):
    codes: Codes = Codes()
    """The completion codes. A participant from Prolific is redirected there with the code."""
    sona_url: HttpUrlString | None = None
    """SONA's client-side completion URL. Its survey_code is filled in."""
    redirect_url: HttpUrlString | None = None
    """The redirect for other participants who finish; {participant} and {code} are filled in."""
    return_url: HttpUrlString | None = None
    """The redirect for participants not from Prolific who do not finish. It is public, so it must
    grant no credit. For SONA participants, the default is the home page of `sona_url`."""
