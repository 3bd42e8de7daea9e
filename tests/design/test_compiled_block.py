"""A block's compiled form depends on its keys, and is shared between blocks with equal keys."""

import pytest

from tests.support import simulated_sessions


@pytest.fixture
def block():
    return simulated_sessions.compile_study({"cost_type": "delay"}).study.blocks[0]


def test_an_overridden_lapse_updates_the_model(block):
    assert block.compiled.model.lapse == 0.02
    assert block.model_copy(update={"lapse": 0.3}).compiled.model.lapse == 0.3


def test_overridden_rewards_update_the_offers(block):
    copy = block.model_copy(update={"offers": block.offers.model_copy(update={"reward_high": 500})})
    assert [version.compiled.offers.reward_high.max() for version in (block, copy)] == [100, 500]


def test_an_overridden_rule_shares_the_models(block):
    copy = block.model_copy(update={"selection": "random"})
    assert (block.compiled.rule.name, copy.compiled.rule.name) == ("a_optimal", "random")
    assert copy.compiled.models is block.compiled.models


def test_versions_of_a_study_share_one_copy_of_their_offers():
    offer = {"cost_low": 0, "reward_high": 100, "cost_high": 30}
    offers = [offer | {"reward_low": reward} for reward in range(10, 90)]
    first, second = (
        simulated_sessions.compile_study(
            {"cost_type": "delay", "offers": offers, "lapse": lapse}
        ).study.blocks[0]
        for lapse in (0.02, 0.1)
    )
    assert first.offers is second.offers
    assert first.compiled.offers is second.compiled.offers
    assert first.compiled.indifference_points is second.compiled.indifference_points
