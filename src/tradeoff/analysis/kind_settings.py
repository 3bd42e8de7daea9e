"""Select and parse the settings of an analysis by its `kind`, without loading the analysis."""

from collections.abc import Callable, Mapping
from typing import Any

from tradeoff.analysis.settings import KINDS, FitSettings, validate_settings
from tradeoff.models.errors import InputError
lazy from tradeoff.analysis.choice.settings import ChoiceSettings
lazy from tradeoff.analysis.diffusion.settings import DiffusionSettings
lazy from tradeoff.analysis.social.alignment.settings import AlignmentSettings
lazy from tradeoff.analysis.social.prediction.settings import PredictionSettings

# Lambdas defer each lazy import until its kind is used.
_SETTINGS_TYPES: dict[object, Callable[[], type[FitSettings]]] = {
    "choice": lambda: ChoiceSettings,
    "prediction": lambda: PredictionSettings,
    "alignment": lambda: AlignmentSettings,
    "diffusion": lambda: DiffusionSettings,
}


def get_settings_type(kind: object) -> type[FitSettings]:
    if kind not in KINDS:
        raise InputError(f"{kind!r} is not a kind of fit; use one of {', '.join(KINDS)}", "kind")
    return _SETTINGS_TYPES[kind]()


def parse_settings(values: Mapping[str, Any]) -> FitSettings:
    """Validate `values` as the settings of the analysis `values["kind"]`."""
    kind = values.get("kind")
    return validate_settings(get_settings_type(kind), values, f"{kind} fits")
