"""Validate a simulation request. This imports no heavy library, so the server can call it."""

from tradeoff.analysis.simulation.participants import build_generating_distributions
from tradeoff.analysis.simulation.settings import MAX_TRIALS, SimulationSettings
from tradeoff.design.session.plan import CompiledStudy
from tradeoff.design.study.study import Study
from tradeoff.models.errors import InputError

NO_ITEMS_POWER_MESSAGE = (
    "an items block gets no power, because its diffusion fit compares models and has no test of "
    "an effect size. To see how well its trials tell the models apart, fit the simulated or pilot "
    "items with the diffusion analysis and the setting recovery=40."
)


def check_simulation(study: Study, settings: SimulationSettings) -> None:
    """Raise InputError for an unknown parameter, or for more than `MAX_TRIALS` trials."""
    blocks = [
        distribution.block for distribution in build_generating_distributions(study, settings)
    ]
    # An upper bound: the block's rule adds one arm with a population prior and one without.
    arm_count = len({*settings.rules}) + 2
    comparison_trial_count = arm_count * sum(block.trial_count for block in blocks)
    trial_count = (
        settings.participants * CompiledStudy(study).max_trial_count
        + min(settings.compared, settings.participants) * comparison_trial_count
    )
    if trial_count > MAX_TRIALS:
        raise InputError(
            f"participants={settings.participants} and compared={settings.compared} need "
            f"{trial_count:,} trials, but a simulation may have {MAX_TRIALS:,}; reduce either "
            "(power is still estimated at every sample size)",
            "participants",
        )
