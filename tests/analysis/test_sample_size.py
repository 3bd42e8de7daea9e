"""The planner's required sample size, and its messages when power is unavailable."""

import pytest

from tests.support import simulated_sessions
from tradeoff.analysis.simulation.run import simulate
from tradeoff.analysis.simulation.sample_size import find_sample_size

DELAY = {"cost_type": "delay", "trials": 8}


def simulate_blocks(*blocks, **options):
    return simulate(simulated_sessions.compile_study(*blocks).study, compared=0, **options)


@pytest.mark.parametrize("known_sizes", [(), (20, 40), (200, 300), (251,), (1000, 5000)])
@pytest.mark.parametrize(("step", "expected"), [(1, 250), (3, 252)])
def test_the_search_finds_the_smallest_size_from_any_known_sizes(known_sizes, step, expected):
    def compute_power(size):
        return 0.8 * (size // step * step / 250) ** 0.1

    known_powers = {size: compute_power(size) for size in known_sizes}
    assert find_sample_size(compute_power, known_powers, step).participants == expected


def test_the_search_stays_within_the_allowed_sizes():
    assert find_sample_size(lambda _: 0.05, {20: 0.05}) == (5000, 0.05)
    assert find_sample_size(lambda _: 1, {20: 1}, 2) == (6, 1)


def test_the_report_gives_the_size_at_which_power_crosses_the_target():
    options = {"participants": 40, "difference": 0.5}
    result = simulate_blocks(DELAY, **options, sample_sizes=[40, 2000])
    size = result.summary["sample_size"][0]["participants"]
    boundary_result = simulate_blocks(DELAY, **options, sample_sizes=[size - 2, size])
    assert (
        boundary_result.tables["power"]["power"][0]
        < 0.8
        <= boundary_result.tables["power"]["power"][1]
    )
    assert f"80% power with about {size:,} participants" in result.to_html()
    assert size in [row["participants"] for row in result.summary["cost"]["totals"]]


def test_the_size_for_influence_lies_between_the_tabulated_ones():
    block = DELAY | {"kind": "alignment", "other": {"kind": "different", "direction": "either"}}
    result = simulate_blocks(block, participants=30, influence=0.15, sample_sizes=[8, 400])
    (row,) = [row for row in result.summary["sample_size"] if row["test"] == "influence"]
    assert 8 < row["participants"] < 300
    assert 0.8 <= row["power"] < 0.86


@pytest.mark.parametrize(
    ("blocks", "options", "expected"),
    [
        ([{"kind": "items", "items": list("abcd")}], {}, "items: an items block gets no power"),
        ([DELAY], {"participants": 4}, "delay: power needs at least 10 simulated people"),
        (
            [DELAY, {"cost_type": "risk", "trials": 3}],
            {"difference": {"delay.log_alpha": 0.5}},
            "set difference.risk.log_alpha",
        ),
    ],
)
def test_a_block_without_power_gets_a_reason(blocks, options, expected):
    result = simulate_blocks(*blocks, **{"participants": 20, "sample_sizes": [100]} | options)
    assert expected in " ".join(result.warnings)
    assert expected in result.to_html().partition("<h2>Power</h2>")[2]


def test_costs_are_labelled_with_the_payout_currency():
    study = simulated_sessions.compile_study(
        DELAY, currency="JPY", bonus={"cap": 2, "currency": "GBP"}
    ).study
    assert "Bonus each (GBP)" in simulate(study, participants=1, compared=0).to_html()
