"""Each way in which a cohort can make a model seem better than it is. All tables are synthetic."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

import labcue
from labcue.clinical.conditions import COMORBIDITIES
from labcue.errors import InputError, SettingsError
from labcue.model_store.bundle import load_bundle
from tests.support.commands import run, synthetic_counts, validated, written
from tests.support.outside import shared
from tests.support.scoring import bundles

RECIPE = """
name = "own"
title = "Own"
outcome = "y"
horizon = "7d"
learners = ["xgboost"]
[inputs]
age = { required = true }
albumin = { required = true, max_age = "1y" }
platelets = { required = true, max_age = "1y" }
crp = { max_age = "1y" }
"""


def patients(count=600, seed=0):
    rng = np.random.default_rng(seed)
    age, albumin = rng.integers(20, 90, count), rng.normal(4, 0.5, count)
    y = rng.random(count) < expit((age - 55) / 15 - 2 * (albumin - 4) - 1)
    columns = {"age": age, "albumin [g/dL]": albumin.round(2), "platelets [10*9/L]": rng.normal(250, 60, count).round()}
    return pd.DataFrame({"patient": range(count), **columns, "y": y.astype(int)})


def saved(table):
    table.to_csv("table.csv", index=False)
    return "table.csv"


def trained(table, *options):
    run("train", written(RECIPE, "own.toml"), saved(table), "--outcome", "y", "--out", "own", *options)
    return json.loads(Path("own/metrics.json").read_text())


def said(found, topic):
    return [(one["tone"], one["text"]) for one in found["verdict"]["findings"] if one["topic"] == topic]


@pytest.mark.parametrize("ids", [{"patient": range(1200)}, {"encounter_id": range(1200)}])
def test_one_patient_under_several_ids_is_named(ids):
    rng, each = np.random.default_rng(1), patients(200).drop(columns="patient")
    table = each.assign(y=rng.permutation(each.y)).loc[each.index.repeat(6)].assign(**ids)
    found = trained(
        table.assign(**{"platelets [10*9/L]": table["platelets [10*9/L]"] + rng.normal(0, 3, 1200).round()})
    )
    assert (found["auroc"] > 0.7, said(found, "Repeated patients")[0][0], found["verdict"]["counts"]) == (
        True,
        "bad",
        False,
    )
    assert said(found, "One row each" if "patient" in ids else "Patients")


def test_an_honest_cohort_is_not_accused_and_its_rows_are_known_again_under_new_ids():
    found = trained(table := patients(), "--rows", "rows.csv")
    assert found["leaks"] == {"giving_away": [], "has_twins": False, "at_the_event": 0, "labelled_by_patient": 0}
    assert found["patient_column"] == "patient"
    rows = pd.read_csv("rows.csv")
    assert (sorted(rows.fold.unique()), roc_auc_score(rows.outcome, rows.risk)) == (
        [1, 2, 3, 4, 5],
        pytest.approx(found["auroc"]),
    )
    [inputs] = [section["rows"] for section in found["sections"] if section["title"] == "The model's inputs"]
    assert inputs[-1]["Input"] == "Platelets"

    again = validated(saved(table.assign(patient="new" + table.patient.astype(str))), model="own", outcome="y")
    assert "no validation" in again["verdict"]["headline"]
    assert validated(saved(patients(seed=1)), model="own", outcome="y")["training_overlap"] == 0
    with pytest.raises(SettingsError, match="holds a bundle"):
        run("validate", "table.csv", "--model", "own", "--outcome", "y", "--out", "own")


@pytest.mark.parametrize(
    ("crp", "named"), [(lambda y: 5 + 100 * y, "off CRP"), (lambda y: np.where(y, 20, np.nan), "whether CRP")]
)
def test_an_outcome_among_the_inputs_is_named(crp, named):
    table = patients()
    [(tone, text)] = said(
        trained(table.assign(**{"crp [mg/L]": crp(table.y)}), "--learner", "logistic"), "Outcome in the inputs"
    )
    assert (tone, named in text) == ("bad", True)


def test_results_from_the_time_of_the_event_or_after_it_are_named():
    by_patient = np.repeat(np.random.default_rng(0).random(750) < 0.2, 2).astype(int)
    table, _ = synthetic_counts(sepsis=by_patient, time=["2026-01-01T08:00Z", "2026-01-09T08:00Z"] * 750)
    assert said(validated(table), "After the event")[0][0] == "bad"
    table, _ = synthetic_counts(sepsis=by_patient, **{"follow_up [hours]": 6 - 6 * by_patient})
    assert said(validated(table), "After the event")[0][0] == "bad"


def test_one_follow_up_time_from_enrolment_on_each_visit_is_refused():
    arguments = shared("cohorts/followup-from-enrolment.csv"), "--horizon", "2y"
    with pytest.raises(InputError, match="from their enrolment"):
        validated(*arguments, model="kidney", outcome="dead")
    first = pd.read_csv(arguments[0]).drop_duplicates("patient")
    found = validated(*arguments, "--at", "first", model="kidney", outcome="dead")
    assert found["events"] == ((first.dead == 1) & (first["follow_up [days]"] <= 730)).sum()


def test_an_outcome_that_nobody_has_declared_earns_no_validation():
    verdict = validated(synthetic_counts()[0], declared=None)["verdict"]
    assert (verdict["answer"], verdict["counts"]) == ("not yet", False)
    with pytest.raises(InputError, match="does not count"):
        run("models", "attach", "report")


def test_a_model_that_is_right_for_its_patients_may_be_switched_on():
    table = pd.read_csv(synthetic_counts(4000)[0])
    risk = expit(logit(labcue.score(table, "sepsis").risk) + 5)
    table["sepsis"] = np.random.default_rng(0).random(4000) < risk
    flags = ["--flag", "elevated=60%", "--flag", "high=45%", "--outcome-is", "synthetic sepsis"]
    run("recalibrate", saved(table), "--model", "sepsis", "--outcome", "sepsis", *flags, "--out", "local")
    verdict = json.loads(Path("local/metrics.json").read_text())["verdict"]
    assert verdict["counts"]
    assert (verdict["answer"] == "yes") == all(one["tone"] in ("good", "plain") for one in verdict["findings"])


def test_a_subgroup_in_which_it_is_chance_or_finds_no_case_is_on_the_first_screen():
    table, rng = pd.read_csv(synthetic_counts(6000)[0]), np.random.default_rng(0)
    table.loc[table.sex == "F", "sepsis"] = rng.permutation(table.sepsis[table.sex == "F"])
    found = labcue.validate(
        table.assign(girth=rng.normal(80, 15, 6000).round(1)), "sepsis", "sepsis", by="girth"
    ).metrics
    assert (found["verdict"]["answer"], 'worse in "female"' in said(found, "Subgroups")[0][1]) == ("no", True)
    assert 'in "18 to 39"' in said(found, "Fairness")[0][1]
    assert len(found["subgroups"]["girth"]) == 4

    levels = labcue.score(table, "sepsis").level.notna()
    expected = levels[table.sepsis == 1].groupby(table.sex).mean()
    female, male = (group["levels"]["elevated"] for group in found["subgroups"]["sex"])
    assert (female["sensitivity"], male["sensitivity"]) == pytest.approx(tuple(expected), abs=0.02)
    other, reference = sorted([female, male], key=lambda one: "sensitivity_ratio" not in one)
    assert other["sensitivity_ratio"] == pytest.approx(other["sensitivity"] / reference["sensitivity"])


def test_a_level_that_is_right_no_more_often_than_the_base_rate_is_never_put_in_use():
    table = pd.read_csv(synthetic_counts(4000)[0])
    table.loc[labcue.score(table, "sepsis").risk.rank(pct=True) > 0.96, "sepsis"] = 0
    run(
        "recalibrate",
        saved(table),
        "--model",
        "sepsis",
        "--outcome",
        "sepsis",
        "--flag",
        "elevated=30%",
        "--flag",
        "high=2%",
        "--out",
        "local",
    )
    with pytest.raises(InputError, match=r"`high`.*base rate"):
        run("models", "promote", "local")


def test_a_model_card_withholds_what_its_report_withholds():
    found = trained(patients(400, seed=2), "--learner", "logistic")
    reported, high = found["thresholds"][1], load_bundle(Path("own")).manifest.threshold("high")
    assert (reported["suppressed"], high.sensitivity.ci, high.ppv.ci) == (True, None, None)
    assert re.search(r"\| high \|.*withheld \| withheld \|", Path("own/model-card.md").read_text())


def test_a_new_model_is_compared_with_the_one_in_use():
    table, sepsis = synthetic_counts()
    run("train", "sepsis", table, "--outcome", "sepsis", "--learner", "logistic", "--out", "new")
    found = json.loads(Path("new/metrics.json").read_text())
    [rival] = [one for one in found["baselines"] if one["name"] == "the model in use"]
    assert rival["auroc"] == pytest.approx(roc_auc_score(sepsis, labcue.score(table, "sepsis").risk), abs=1e-4)
    assert (bool(said(found, "Model in use")), found["declared_outcome"]) == (True, None)


def test_the_loss_to_missing_inputs_is_near_what_training_measured_without_them():
    manifest, rng = bundles()["mortality"].manifest, np.random.default_rng(0)
    age = rng.integers(40, 90, 1000)
    conditions = {f"condition:{name}": 0 for name in COMORBIDITIES}
    table = pd.DataFrame({"patient": range(1000), "age": age, "sex": "F", "admissions": 0, "visits": 2, **conditions})
    split = labcue.validate(table.assign(died=rng.random(1000) < age / 400), "mortality", "died").metrics["transport"]
    measured = {one.name: one.metrics["auroc"].value for one in manifest.performance}
    assert split["from_inputs"] == pytest.approx(measured["with_labs"] - measured["without_labs"], abs=0.012)
    assert split["from_inputs"] + split["from_patients"] == pytest.approx(split["loss"])
    assert split["lacking"][0]["name"] in ("Blood count", "Albumin")


def test_the_notebooks_functions_give_the_commands_figures_for_each_row_of_a_frame():
    name, _ = synthetic_counts()
    table = pd.read_csv(name).sample(frac=1, random_state=0).set_index("patient")
    found, scores = (
        labcue.validate(table, "sepsis", "sepsis", outcome_is="the synthetic outcome"),
        labcue.score(table, "sepsis"),
    )
    assert (found.metrics["auroc"], "switch this on" in repr(found)) == (validated(name)["auroc"], True)
    assert (scores.patient == table.index[scores.line]).all()
    assert (found.rows.outcome.to_numpy() == table.sepsis.iloc[found.rows.line].to_numpy()).all()


@pytest.mark.parametrize("times", [2, 40])
def test_exact_copies_of_a_few_patients_are_no_validation(times):
    table = pd.read_csv(synthetic_counts(150)[0]).loc[np.repeat(range(150), times)]
    found = validated(saved(table.assign(patient=range(len(table)))))
    assert (said(found, "Repeated patients")[0][0], found["verdict"]["counts"]) == ("bad", False)


def test_a_test_that_only_some_cases_and_no_controls_had_is_named():
    table = patients()
    crp = np.where((table.y == 1) & (table.index % 2 == 0), 3, np.nan)
    assert said(trained(table.assign(**{"crp [mg/L]": crp}), "--learner", "logistic"), "Outcome in the inputs")


def test_training_rows_are_known_again_a_year_older():
    trained(table := patients(), "--learner", "logistic")
    assert validated(saved(table.assign(age=table.age + 1)), model="own", outcome="y")["training_overlap"] > 0.9


def test_cases_that_were_assessed_only_after_their_event_are_named():
    table = pd.read_csv(synthetic_counts()[0]).assign(patient=range(1500), time="2026-01-01T08:00Z")
    ends = np.where(table.index % 3, "2026-01-01T11:00Z", "2026-01-01T06:00Z")
    found = validated(saved(table.assign(follow_up=np.where(table.sepsis, ends, "2026-01-02T08:00Z"))))
    assert said(found, "Late cases")


def test_follow_up_in_whole_months_may_be_equal_for_two_visits_of_one_week():
    table = pd.read_csv(synthetic_counts()[0]).assign(patient=range(1500), time="2026-01-01T08:00Z")
    table["follow_up [months]"] = np.where(table.sepsis, 3 + table.index % 2, 12)
    again = table[table.sepsis == 1][:1].assign(time="2026-01-03T08:00Z")
    assert validated(saved(pd.concat([table, again])), "--horizon", "180d")["events"] == table.sepsis.sum() + 1


def test_a_column_of_mostly_zeros_is_compared_as_zero_and_the_rest():
    table, _ = synthetic_counts(score=[n % 59 + 1 if n % 5 == 0 else 0 for n in range(1500)])
    assert [one["name"] for one in validated(table, "--by", "score")["subgroups"]["score"]] == [
        "1: below 1",
        "2: 1 and over",
    ]


def test_one_false_flag_of_a_group_cannot_be_worked_out_from_the_others():
    table = pd.read_csv(synthetic_counts(6000)[0]).assign(patient=range(6000)).set_index("patient", drop=False)
    is_flagged = labcue.score(table, "sepsis").level.notna().to_numpy()
    pools = {flag: iter(table.index[is_flagged == flag]) for flag in (True, False)}
    cells = {"A": (47, 30, 1, 640), "B": (18, 46, 45, 818), "C": (9, 49, 11, 335)}
    parts = [
        table.loc[[next(pools[flag]) for _ in range(count)]].assign(sepsis=y, site=site)
        for site, counts in cells.items()
        for count, (flag, y) in zip(counts, [(True, 1), (False, 1), (True, 0), (False, 0)], strict=True)
    ]
    groups = labcue.validate(pd.concat(parts), "sepsis", "sepsis", by="site").metrics["subgroups"]["site"]
    assert sum("flag_rate" in group["levels"]["elevated"] for group in groups) < 2


def test_an_error_in_a_data_frame_names_its_position():
    with pytest.raises(InputError, match="the DataFrame, position 0"):
        labcue.validate(pd.read_csv(synthetic_counts(50)[0]).assign(sepsis="perhaps"), "sepsis", "sepsis")
