import pytest

from labcue.clinical import kdigo
from tests.support.resources import lab
from tests.support.scoring import findings


@pytest.mark.parametrize(
    ("egfr", "stage"),
    [
        (90, "G1"),
        (89, "G2"),
        (59.5, "G2"),
        (59, "G3a"),
        (45, "G3a"),
        (44, "G3b"),
        (30, "G3b"),
        (29, "G4"),
        (14.87, "G4"),
        (14, "G5"),
    ],
)
def test_egfr_is_staged_as_the_whole_number_that_is_shown(egfr, stage):
    assert kdigo.g_stage(egfr) == stage


@pytest.mark.parametrize(
    ("value", "unit", "stage"),
    [
        (29.9, "mg/g", "A1"),
        (30, "mg/g", "A2"),
        (300, "mg/g", "A2"),
        (301, "mg/g", "A3"),
        (2.9, "mg/mmol", "A1"),
        (3, "mg/mmol", "A2"),
        (30.5, "mg/mmol", "A3"),
    ],
)
def test_uacr_is_staged_in_the_unit_that_was_reported(value, unit, stage):
    assert findings("kidney", lab("uacr", value, unit))["a"] == stage


@pytest.mark.parametrize(
    ("text", "stage"), [("<14.", "A1"), ("<30", "A1"), ("<40", None), (">300", "A3"), (">99", None)]
)
def test_a_bound_that_spans_a_stage_limit_gives_no_stage(text, stage):
    assert findings("kidney", lab("uacr", text))["a"] == stage


def test_a_reported_egfr_above_59_is_no_ckd_and_no_stage():
    found = findings("kidney", lab("egfr_reported", 59, comparator=">"))
    assert (found["g"], found["ckd"]) == (None, False)


def test_the_heat_map_is_kdigos():
    risks = {g: [kdigo.heat_map(g, a)[0] for a in ("A1", "A2", "A3")] for g in kdigo.G_STAGES}
    assert risks == {
        "G1": [1, 2, 3],
        "G2": [1, 2, 3],
        "G3a": [2, 3, 4],
        "G3b": [3, 4, 4],
        "G4": [4, 4, 4],
        "G5": [4, 4, 4],
    }


def test_the_model_tiers_start_at_10_25_and_50_percent():
    assert [kdigo.model_tier(risk) for risk in (0.099, 0.10, 0.249, 0.25, 0.5, 0.51)] == [1, 2, 2, 3, 3, 4]


@pytest.mark.parametrize(("guideline", "model", "tier"), [(2, 4, 3), (2, 3, 3), (2, 2, 2), (4, 1, 4), (3, None, 3)])
def test_the_model_raises_the_tier_by_one_at_most_and_never_lowers_it(guideline, model, tier):
    assert kdigo.combined_tier(guideline, model) == tier
