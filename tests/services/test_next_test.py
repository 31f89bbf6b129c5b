import pytest

from labcue.model_store.explain import likely_values
from tests.support.resources import ago, ckd, condition, encounter, lab
from tests.support.scoring import background, bundles, cards, findings

NEAR_A_LIMIT = [ckd(55, 10, age=82), condition("I10")]


def test_the_quantiles_stand_for_everyone():
    assert likely_values({0.1: 1, 0.5: 2, 0.7: 3}) == [
        (1, pytest.approx(0.3)),
        (2, pytest.approx(0.3)),
        (3, pytest.approx(0.4)),
    ]


@pytest.mark.parametrize(("name", "resources"), [("uacr", ckd(55, None, age=76)), ("albumin", NEAR_A_LIMIT)])
def test_the_chance_is_how_often_the_real_result_would_change_the_tier(name, resources):
    before = findings("kidney", resources)
    values = likely_values(bundles()["kidney"].manifest.by_name[name].quantiles)
    changed = sum(
        share for value, share in values if findings("kidney", resources, lab(name, value))["tier"] != before["tier"]
    )
    assert before["next_tests"][name] == pytest.approx(changed, abs=1e-3)


def test_a_test_that_is_likely_to_change_the_tier_is_offered():
    [card] = cards("kidney", NEAR_A_LIMIT)
    likeliest = next(iter(findings("kidney", NEAR_A_LIMIT)["next_tests"]))
    assert f"order-{likeliest}" in [offer.name for offer in card.offers]
    assert "changes the tier is" in background("kidney", NEAR_A_LIMIT)


@pytest.mark.parametrize("resources", [ckd(20, 500), ckd(90, 5, age=85), [NEAR_A_LIMIT, encounter("IMP", ago(1))]])
def test_no_test_is_offered_at_the_top_tier_without_ckd_or_in_hospital(resources):
    assert findings("kidney", resources)["next_tests"] == {}
