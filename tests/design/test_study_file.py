"""Parsing a study file, and its error messages and warnings."""

import json

import pytest

from tradeoff.design.session.description import describe_study, list_study_warnings
from tradeoff.design.study.study import Study
from tradeoff.study_file import StudyError, check_study, parse_study

BLOCK = '[[blocks]]\nkind = "alignment"\ncost_type = "delay"\n'


def parse_toml(text):
    return parse_study(f'slug = "a"\n{text}'.encode(), "a.toml")


def test_a_currency_may_be_in_any_case():
    assert parse_toml(f'currency = "gbp"\n{BLOCK}').currency == "GBP"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (BLOCK.replace("[[blocks]]", "[blocks]"), {"blocks": "[[blocks]], with two"}),
        (BLOCK + "bonus = { cap = 4 }", {"blocks.0.bonus": "above [[blocks]]"}),
        (BLOCK + 'other = "diferent"', {"blocks.0.other": "'different'"}),
        (BLOCK + 'other = { kind = "diferent" }', {"blocks.0.other.kind": "'different'"}),
        (BLOCK + 'other = ["same", "diferent"]', {"blocks.0.other.1": "'different'"}),
        (
            BLOCK + "trails = 5\nlapse = 7\npause = 1",
            {
                "blocks.0.lapse": "at most",
                "blocks.0.trails": "'trials'",
                "blocks.0.pause": "pause_ms",
            },
        ),
    ],
)
def test_each_error_names_the_key_as_it_was_written(text, expected):
    with pytest.raises(StudyError) as error_info:
        parse_toml(text)
    messages = dict(error_info.value.problems)
    assert messages.keys() == expected.keys()
    assert all(fragment in messages[key] for key, fragment in expected.items())


def build_bonus_study(largest_reward=100, **bonus):
    offers = {
        "reward_low": [5, 6, 7],
        "cost_low": 0,
        "reward_high": largest_reward,
        "cost_high": 30,
    }
    block = {"kind": "decision", "cost_type": "delay", "offers": offers}
    return {"slug": "paid", "blocks": [block], "bonus": bonus}


@pytest.mark.parametrize(
    ("largest_reward", "cap", "terms"),
    [
        (100, 4, "0.20 to 4.00 USD, at 0.04 "),
        (95, 5, "0.26 to 4.94 USD, at 0.052 "),
        (100, 2.9, "0.14 to 2.90 USD, at 0.029 "),
        (10, 50, "5.00 to 10.00 USD, at 1 "),
    ],
)
def test_an_omitted_rate_is_derived_from_the_cap(largest_reward, cap, terms):
    study = check_study(build_bonus_study(largest_reward, cap=cap))
    assert terms in describe_study(study)[-1]
    assert describe_study(check_study(json.loads(study.to_resolved_json()))) == describe_study(
        study
    )
    assert study.model_dump(exclude_unset=True)["bonus"] == {"cap": cap}


def test_a_cap_below_the_largest_payout_is_rejected_with_valid_values():
    with pytest.raises(StudyError, match=r"bonus.cap: .* rate to 0.04, or raise the cap to 7$"):
        check_study(build_bonus_study(rate=0.07, cap=4))
    for corrected in (build_bonus_study(rate=0.04, cap=4), build_bonus_study(rate=0.07, cap=7)):
        assert check_study(corrected).bonus.rate == corrected["bonus"]["rate"]


def test_a_stored_study_with_too_low_a_cap_keeps_its_terms_and_gets_a_warning():
    study = Study.from_stored(json.dumps(build_bonus_study(rate=1, cap=4)))
    assert "4.00 to 4.00 USD" in describe_study(study)[-1]
    assert "every reward over 4 pays the same" in list_study_warnings(study)[0]
