"""Admin routes that evaluate and simulate a diffusion model at specified parameters."""

from collections.abc import Callable

from fastapi import APIRouter, Response
from pydantic import BaseModel

from tradeoff.analysis.diffusion.requests import (
    PredictionRequest,
    Predictions,
    Simulation,
    SimulationRequest,
    predict,
    simulate_trials,
)
from tradeoff.server.access.guards import Experimenter
from tradeoff.server.context import AppContext, AppContextDependency
from tradeoff.server.fits.messages import MAX_JSON_BYTES
from tradeoff.server.subprocesses.pool import run_in_subprocess

router = APIRouter(prefix="/diffusion")


@router.post("/predictions", response_model=Predictions, max_body_size=MAX_JSON_BYTES)
def predict_diffusion(
    request: PredictionRequest, context: AppContextDependency, _: Experimenter
) -> Response:
    """Return each item's choice probabilities, mean response times and densities."""
    return Response(
        run_in_subprocess(context, _compute_json, predict, request), media_type="application/json"
    )


@router.post("/simulations", response_model=Simulation, max_body_size=MAX_JSON_BYTES)
def simulate_diffusion(
    request: SimulationRequest, context: AppContextDependency, _: Experimenter
) -> Response:
    """Return simulated trials, in the columns that a diffusion fit reads."""
    return Response(
        run_in_subprocess(context, _compute_json, simulate_trials, request),
        media_type="application/json",
    )


def _compute_json[Input](
    _: AppContext, compute: Callable[[Input], BaseModel], request: Input
) -> bytes:
    """Serialize in the subprocess too, since a large response would hold the server's GIL."""
    return compute(request).model_dump_json().encode()
