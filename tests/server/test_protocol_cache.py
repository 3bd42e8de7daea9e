"""Memory retained by the protocol cache as a study is edited."""

import gc
import tracemalloc

import pytest

from tradeoff.design.study.study import Study
from tradeoff.server.context import AppContext
from tradeoff.server.settings import read_settings
from tradeoff.server.storage.migrate import open_database
from tradeoff.server.studies.service import create_study, update_study


@pytest.fixture
def context(tmp_path):
    database = open_database(f"sqlite:///{tmp_path}/lab.db")
    yield AppContext(read_settings(), database)
    database.close()


def build_study(trials=10, reward_high=100):
    costs = range(1, 2001)
    offer = {"reward_low": 50, "cost_low": 0, "reward_high": reward_high}
    block = {"kind": "decision", "cost_type": "delay", "trials": trials}
    offers = [offer | {"cost_high": cost} for cost in costs]
    return Study.model_validate({"slug": "large", "blocks": [block | {"offers": offers}]})


def measure_retained_bytes(action):
    tracemalloc.start()
    try:
        _retained = action()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


def test_versions_in_use_share_their_offers(context):
    def edit_study():
        edits = (update_study(context, "large", build_study(trials)) for trials in range(11, 16))
        return [(stored.protocol, stored.protocol.scales) for stored in edits]

    study_bytes = measure_retained_bytes(build_study)
    create_study(context, build_study())
    assert measure_retained_bytes(edit_study) < study_bytes


def test_replaced_drafts_with_other_offers_are_released(context):
    def edit_study():
        for reward_high in range(101, 106):
            update_study(context, "large", build_study(reward_high=reward_high))

    study_bytes = measure_retained_bytes(build_study)
    create_study(context, build_study())
    assert measure_retained_bytes(edit_study) < 2 * study_bytes


def test_a_replaced_draft_can_still_be_loaded(context):
    draft_id = create_study(context, build_study()).protocol.id
    current = update_study(context, "large", build_study(reward_high=101)).protocol
    assert context.get_protocol(draft_id).study.blocks[0].offers[0].reward_high == 100
    assert context.get_protocol(draft_id).scales != current.scales
    assert context.get_protocol(current.id) is current
