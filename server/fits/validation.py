"""Validation of a fit request before it is queued."""

from collections.abc import Mapping, Sequence
from typing import Any

from tradeoff.analysis.diffusion.settings import DiffusionSettings
from tradeoff.analysis.kind_settings import get_settings_type, parse_settings
from tradeoff.analysis.setting_notation import use_formatter
from tradeoff.analysis.settings import FitSettings
from tradeoff.design.study.blocks import AlignmentBlock, Block, ChoiceBlock
from tradeoff.design.study.items import ItemsBlock
from tradeoff.models.errors import InputError
from tradeoff.server.fits.advice import FORMATTERS, Interface


def parse_request_settings(
    kind: str, settings: Mapping[str, Any], interface: Interface = "api"
) -> FitSettings:
    get_settings_type(kind)  # raises InputError for an unknown `kind`
    if settings.get("kind", kind) != kind:
        raise InputError(f"differs from the fit's kind, {kind}; leave it out", "settings.kind")
    try:
        with use_formatter(FORMATTERS[interface]):
            return parse_settings({**settings, "kind": kind})
    except InputError as error:
        raise InputError(str(error), get_request_field(error.field or "settings")) from None


def get_request_field(field: str) -> str:
    """Return the request path of an analysis's `field`. A request nests settings in `settings`."""
    return field if field in ("", "files", "settings") else f"settings.{field}"


def select_export_table(settings: FitSettings, blocks: Sequence[Block]) -> str:
    """Return the name of the export table that the fit reads from a study with `blocks`."""
    can_use_items = isinstance(settings, DiffusionSettings) and not settings.is_reward_cost
    if can_use_items and any(isinstance(block, ItemsBlock) for block in blocks):
        return "items"
    is_social = settings.kind in ("prediction", "alignment")
    usable_blocks = [
        b for b in blocks if isinstance(b, AlignmentBlock if is_social else ChoiceBlock)
    ]
    if not usable_blocks:
        requirement = "an alignment block" if is_social else "reward/cost choices"
        raise InputError(
            f"{settings.kind} fits need {requirement}, and this study has none", "kind"
        )
    cost_types = {block.cost_type for block in blocks if isinstance(block, ChoiceBlock)}
    if settings.cost_type and settings.cost_type not in cost_types:
        message = f"this study has no {settings.cost_type} trials; leave the cost type out"
        raise InputError(message, "settings.cost_type")
    return "trials"
