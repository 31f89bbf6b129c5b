from datetime import timedelta

import pytest

from labcue.clinical import outcomes
from labcue.clinical.outcomes import End
from labcue.errors import InputError, SettingsError
from tests.support.commands import COUNT, ndjson, scores, validated, written
from tests.support.resources import NOW, SEPTIC, ago, condition, count, encounter, icu_stay, lab, patient
from tests.support.scoring import chart

ASSESSED = NOW - timedelta(days=9, hours=4)
STAY = encounter("IMP", ago(10), ago(2))
AT_DISCHARGE = {"recordedDate": None, "encounter": {"reference": f"Encounter/{STAY['id']}"}}


def fate(rule, *resources, until=None):
    ending = outcomes.RULES[rule](chart(*resources), until, NOW)(ASSESSED)
    return ending if isinstance(ending, str) else (ending.kind, (min(ending.time, NOW) - ASSESSED) / timedelta(hours=1))


@pytest.mark.parametrize(
    ("resources", "kind"),
    [
        ([icu_stay(ago(9), ago(5)), condition("A41.9", **AT_DISCHARGE)], End.EVENT),
        ([icu_stay(ago(9), ago(5)), condition("R65.21", days=8)], End.EVENT),
        ([icu_stay(ago(9), ago(5)), condition("R65.10", **AT_DISCHARGE)], End.CENSORED),
        ([icu_stay(ago(9), ago(5)), condition("I21.9", **AT_DISCHARGE), condition("A41.9", days=300)], End.CENSORED),
        ([icu_stay(ago(9), ago(5)), condition("I21.9", **AT_DISCHARGE), condition("A41.9", days=1)], End.EVENT),
        ([condition("A41.9", **AT_DISCHARGE)], End.CENSORED),
        ([patient(deceasedDateTime=ago(9))], End.COMPETING),
    ],
)
def test_sepsis_is_an_icu_admission_in_a_stay_with_its_diagnosis(resources, kind):
    assert fate("sepsis", STAY, resources) == (kind, 4 if kind else 220)


def test_an_icu_stay_that_is_not_coded_yet_is_no_control():
    assert "no diagnosis yet" in fate("sepsis", STAY, icu_stay(ago(9)))


def test_the_living_are_followed_to_their_last_contact_unless_deaths_are_known_for_longer():
    assert fate("death", lab("wbc", 7, days=8, hours=4)) == (End.CENSORED, 24)
    assert fate("death", lab("wbc", 7, days=8, hours=4), until=timedelta(days=1)) == (End.CENSORED, 48)
    late = [patient(deceasedDateTime=ago(1, 4)), lab("wbc", 7, days=8, hours=4)]
    assert fate("death", late, until=timedelta(days=1)) == (End.CENSORED, 48)
    assert fate("death", patient(deceasedDateTime=ago(1, 4))) == (End.EVENT, 192)
    assert fate("death", patient(deceasedDateTime=ago(1, 4)), until=ASSESSED + timedelta(hours=5)) == (End.CENSORED, 5)


@pytest.mark.parametrize("model", ["sepsis", "kidney", "mortality"])
def test_a_later_result_and_a_discharge_diagnosis_change_no_earlier_score(model):
    stay = encounter("IMP", ago(10), ago(2))
    before = [
        patient(74),
        count(SEPTIC, days=60),
        lab("creatinine", 1.6, days=60),
        condition("I10"),
        stay,
        count(days=9),
    ]
    planted = [
        lab("procalcitonin", 30, days=9, issued=ago(1)),
        lab("uacr", 900, days=61, issued=ago(1)),
        count(SEPTIC),
        *(
            condition(code, recordedDate=None, encounter={"reference": f"Encounter/{stay['id']}"})
            for code in ("C91.10", "I50.9", "Z99.2")
        ),
    ]
    for at in (ago(59), ago(9)):
        assert scores(ndjson(before, planted), "--at", at, model=model) == scores(
            ndjson(before), "--at", at, model=model
        )
    assert scores(ndjson(before, planted), "--at", ago(0), model=model) != scores(
        ndjson(before), "--at", ago(0), model=model
    )


def cohort(size=6):
    return ndjson([[patient(id=f"p{n}"), count(wbc=5 + n, days=10, subject=f"p{n}")] for n in range(size)])


def test_an_outcome_table_with_dates_gives_events_censoring_and_the_unknown():
    rows = [f"p0,1,{ago(10, -1)}", f"p1,1,{ago(5)}", f"p2,0,{ago(10)}", f"p3,1,{ago(20)}", "p4,0,", "p9,0,"]
    table = written("\n".join(["patient,septic,onset", *rows]))
    found = validated(cohort(), "--outcomes", table, "--follow-up", "onset", outcome="septic")
    assert (found["rows"], found["analysed"], found["events"]) == (6, 4, 1)
    # Of so few, the figures would be a patient's own.
    assert (found["follow_up"]["censored"], found["observed"]) == (None, None)
    assert found["doubts"]["unmatched_outcomes"] == 0.17


def test_a_list_of_cases_makes_the_others_controls():
    found = validated(cohort(), "--outcomes", written("patient,sepsis\np5,yes"), "--only-cases")
    assert (found["analysed"], found["events"]) == (6, 1)


def test_the_end_of_follow_up_holds_for_those_who_are_not_listed():
    table = written(f"patient,onset\np0,{ago(10, -1)}")
    with pytest.raises(InputError, match="6 no outcome"):
        validated(
            cohort(), "--outcomes", table, "--only-cases", "--follow-up", "onset", "--until", ago(11), outcome="onset"
        )


def test_a_bare_date_cannot_time_an_outcome_within_hours():
    with pytest.raises(InputError, match="no time of day"):
        validated(
            cohort(), "--outcomes", written("patient,onset\np0,2026-02-19"), "--follow-up", "onset", outcome="onset"
        )


def test_an_export_without_diagnoses_has_no_sepsis_outcome():
    with pytest.raises(InputError, match="no diagnoses or no encounters"):
        validated(cohort())


@pytest.mark.parametrize(
    ("header", "cells", "cause"),
    [
        ("septic", "1", "--outcome sepsis: the columns are"),
        ("sepsis", "maybe", "line 2, column 'sepsis': 'maybe' is not one of 0, 1"),
        ("sepsis,follow_up", "0,3", "duration with its unit"),
        ("sepsis,follow_up [hours]", "0,3", "nobody was followed to the horizon"),
    ],
)
def test_an_outcome_that_cannot_be_used_is_refused(header, cells, cause):
    with pytest.raises((InputError, SettingsError), match=cause):
        validated(written(f"patient,age,{COUNT},{header}\np,74,10.4,96,88,3.4,24.6,{cells}"))
