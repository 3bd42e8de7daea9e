"""Simulated participants, run through the real session code without a server."""

from tests.support import oracle
from tradeoff.design.session.plan import CompiledStudy
from tradeoff.design.session.state import Session
from tradeoff.design.study.study import Study
from tradeoff.design.trial import TrialAnswer


def compile_study(*blocks, **study_fields):
    """Compile a study from its resolved JSON, as the server does."""
    block_fields = [{"kind": "decision"} | block for block in blocks]
    study = Study.model_validate({"slug": "study", "blocks": block_fields, **study_fields})
    return CompiledStudy(Study.model_validate_json(study.to_resolved_json()))


def build_softmax_chooser(block, theta, rng, lapse=None):
    lapse = block.lapse if lapse is None else lapse
    return lambda offer: rng.random() < oracle.compute_p_low(block.utility, offer, *theta, lapse)


def iterate_steps(protocol, chooser, seed=0, cell=0):
    """Yield (the session before a trial, whether low was chosen, the session after it)."""
    session = Session.start(protocol.build_plan(protocol.cells[cell], seed))
    while session.trial:
        chose_low = chooser(session.trial.offer)
        after, _ = session.apply_answer(
            TrialAnswer(None if chose_low is None else "low" if chose_low else "high")
        )
        yield session, chose_low, after
        session = after


def simulate_trials(protocol, chooser, seed=0, cell=0):
    return [before.trial for before, _, _ in iterate_steps(protocol, chooser, seed, cell)]


def build_default_offers(cost_type):
    return compile_study({"cost_type": cost_type}).study.blocks[0].compiled.offers
