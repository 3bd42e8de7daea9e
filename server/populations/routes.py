"""The admin route for a study's learned population."""

from fastapi import APIRouter

from tradeoff.design.study.fields import Name
from tradeoff.design.study.measurement import Gaussian
from tradeoff.server.access.guards import VIEWER
from tradeoff.server.context import AppContextDependency
from tradeoff.server.populations.service import get_study_populations

router = APIRouter(prefix="/api/v1/studies", tags=["studies"], dependencies=[VIEWER])


@router.get("/{slug}/population")
def read_population(slug: Name, context: AppContextDependency) -> dict[str, dict[str, Gaussian]]:
    """Return, by block, the prior under which the next participant's offers are selected.

    Each value can be the `population` of another study's block with the same utility and units.
    """
    return get_study_populations(context, slug)
