"""The settings of alignment fits."""

from typing import Literal

from pydantic import field_validator

from tradeoff.analysis.social.prediction.settings import SocialSettings
from tradeoff.models.alignment import ALIGNMENT_MODELS


class AlignmentSettings(SocialSettings):
    available_models = tuple(ALIGNMENT_MODELS)

    kind: Literal["alignment"] = "alignment"
    method: Literal["exact", "laplace"] = "exact"

    @field_validator("method", mode="before")
    @classmethod
    def _reject_maximum_likelihood(cls, method: object) -> object:
        if method == "ml":
            raise ValueError(
                "the alignment models have no single maximum of the likelihood, because l1 to l4 "
                "are not jointly identifiable; use exact or laplace"
            )
        return method
