"""The form that plans a study by simulation."""

from tests.support.dashboard import ITEMS


def test_the_plan_of_an_items_study_explains_that_it_gives_no_power(server):
    html = server.admin.get(f"/admin/studies/{server.create_study(ITEMS)}/plan").text
    assert "An items block gets no power, because" in html
    assert "settings.difference" not in html


def test_the_plan_of_a_decision_study_asks_for_a_difference_but_no_influence(server):
    html = server.admin.get(f"/admin/studies/{server.create_study()}/plan").text
    assert ("settings.difference" in html, "settings.influence" in html) == (True, False)
