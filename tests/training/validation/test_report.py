import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from benchmarks import real_cohorts
from labcue.training.validation.small_cells import too_small_to_judge, too_small_to_name
from tests.support.commands import scores, synthetic_counts, validated, written
from tests.support.outside import ROOT, shared
from tests.support.printing import lost_in_print

KEYS = {"rows", "scored", "events", "auroc", "auroc_ci", "auprc", "brier", "calibration_slope", "observed_expected"}


def test_the_figures_are_those_of_the_scores_and_every_row_is_accounted_for():
    table, sepsis = synthetic_counts(setting=["icu"] * 40 + ["ward"] * 1460)
    found = validated(table)
    assert found.keys() >= KEYS
    assert found["auroc"] == pytest.approx(
        roc_auc_score(sepsis[40:], [s["risk"] for s in scores(table)[40:]]), abs=1e-5
    )
    assert (found["rows"], found["scored"], found["events"]) == (1500, 1460, sepsis[40:].sum())
    assert [(step["reason"], step["rows"]) for step in found["flow"]] == [("the patient is in the ICU", 40)]
    assert found["training_overlap"] == 0
    assert "risks are too low" in found["verdict"]["headline"]


def test_a_model_that_is_no_better_than_chance_is_called_that():
    table, _ = synthetic_counts(sepsis=np.random.default_rng(5).integers(2, size=1500))
    verdict = validated(table)["verdict"]
    assert ("chance" in verdict["headline"], verdict["counts"]) == (True, False)


@pytest.mark.parametrize("events", [0, 5])
def test_too_few_events_are_no_good_news(events):
    table, _ = synthetic_counts(200, sepsis=[1] * events + [0] * (200 - events))
    found = validated(table)
    assert (found["verdict"]["headline"], found["verdict"]["counts"], found["events"]) == (
        "Too few events to tell.",
        False,
        events,
    )
    assert "AUROC" not in Path("report/report.html").read_text()


def test_few_who_were_followed_to_the_horizon_are_too_few():
    hours = [1] * 1496 + [6] * 4
    table, _ = synthetic_counts(sepsis=[1] * 300 + [0] * 1200, **{"follow_up [hours]": hours})
    assert validated(table)["verdict"]["headline"] == "Too few patients without the outcome to tell."


def test_abstaining_on_the_cases_spoils_the_report():
    table, _ = synthetic_counts(sepsis=[1] * 300 + [0] * 1200, **{"mcv [fL]": [""] * 150 + [90] * 1350})
    verdict = validated(table)["verdict"]
    assert ("unscored cases" in verdict["headline"], verdict["counts"]) == (True, False)


def test_the_headline_says_when_a_baseline_is_better():
    rng = np.random.default_rng(1)
    sepsis = (rng.random(1500) < 0.2).astype(int)
    table, _ = synthetic_counts(
        sepsis=sepsis,
        **{"mcv [fL]": rng.normal(89 - 7 * sepsis, 4).round(), "wbc [10*9/L]": rng.normal(9 + 2 * sepsis, 2).round(1)},
    )
    found = validated(table)
    verdict, [rival] = found["verdict"], [one for one in found["baselines"] if one["name"] == "MCV"]
    [added] = [one["text"] for one in verdict["findings"] if one["topic"] == "Added value"]
    assert ("worse than MCV alone" in verdict["headline"], verdict["answer"], verdict["counts"]) == (True, "no", False)
    assert f"against {rival['auroc']:.2f}" in added


def test_no_step_of_the_roc_curve_is_a_few_patients():
    found = validated(synthetic_counts()[0], "--at", "first")
    steps = np.diff([0, *found["curves"]["ranking"]["sensitivity"]]) * found["events"]
    assert all(step == 0 or step >= 11 for step in steps.round())


def test_a_unit_error_is_on_the_first_screen():
    table, _ = synthetic_counts(**{"hemoglobin [g/dL]": np.linspace(6, 8, 1500).round(1)})
    found = validated(table)
    assert "Hemoglobin" in found["verdict"]["findings"][0]["text"]
    assert (
        next(entry["suspicion"] for entry in found["drift"] if entry["name"] == "hemoglobin")
        == "it would fit if they are in mmol/l"
    )


def test_the_page_names_no_patient_keeps_text_as_text_and_needs_nothing_else(browser_page):
    site = ["Rare Clinic"] * 4 + ["<script>alert(1)</script>"] * 696 + ["South"] * 400 + ["North"] * 400
    table, _ = synthetic_counts(site=site)
    found = validated(table, "--by", "site", "--by", "patient", "--title", "<b>Ours</b>")
    for name in ("report.html", "metrics.json"):
        assert not re.search("id-0|Rare Clinic", Path("report", name).read_text())
    assert [group["name"] for group in found["subgroups"]["patient"]] == ["all others"]
    requests = []
    browser_page.on("request", lambda request: requests.append(request.url))
    browser_page.set_content(Path("report/report.html").read_text())
    assert (
        browser_page.get_by_text("<script>alert(1)</script>").count()
        > browser_page.get_by_text("<b>Ours</b>").count()
        == 1
    )
    assert (requests, browser_page.locator("figure svg").count()) == ([], 4)
    verdict = browser_page.locator(".findings").bounding_box()
    assert verdict["y"] + verdict["height"] < browser_page.viewport_size["height"]


def test_every_column_of_a_report_reaches_the_paper(browser_page):
    rng = np.random.default_rng(0)
    sepsis = synthetic_counts(4000)[1]
    more = {
        "follow_up [hours]": np.where(sepsis, rng.uniform(1, 6, 4000).round(1), 6),
        "site": ["Cardiothoracic surgery", "North"] * 2000,
    }
    validated(synthetic_counts(4000, **more)[0], "--by", "site")
    assert lost_in_print(browser_page, "report/report.html") == []
    assert browser_page.get_by_role("columnheader", name="Median lead time").count() == 1


def test_a_small_cell_cannot_be_worked_out_from_the_others():
    assert too_small_to_name({"a": 3, "b": 40, "c": 500}) == {"a", "b"}
    assert too_small_to_name({"a": 6, "b": 6, "c": 500}) == {"a", "b"}
    assert too_small_to_judge({"a": (3, 90), "b": (0, 50), "c": (30, 90), "d": (60, 90)}) == {"a", "c"}


def test_the_kidney_report_has_tiers_kfre_and_people_with_ckd():
    rng = np.random.default_rng(0)
    age, egfr, uacr = rng.integers(40, 90, 900), rng.integers(15, 110, 900), rng.lognormal(3, 1.5, 900).round(1)
    years = rng.exponential(np.exp(3 - (age - 65) / 15 + (egfr - 60) / 60)).round(2)
    rows = [f"{n},{age[n]},m,{egfr[n]},{uacr[n]},{int(years[n] < 12)},{min(years[n], 12)}" for n in range(900)]
    table = written("\n".join(["patient,age,sex,egfr [mL/min/1.73m2],uacr [mg/g],died,follow_up [years]", *rows]))
    found = validated(table, model="kidney", outcome="died")
    assert found["events"] == (years <= 10).sum()
    assert [baseline["name"] for baseline in found["baselines"]] == ["age", "KFRE", "the KDIGO tier"]
    assert sum(cell["rows"] for cell in found["tiers"]["card"].values()) == ((egfr < 60) | (uacr >= 30)).sum()
    assert "With CKD" in [finding["topic"] for finding in found["verdict"]["findings"]]


def test_greifswald_gives_the_auroc_of_the_model_card(tmp_path):
    found = validated(real_cohorts.greifswald(shared("data"), tmp_path / "a.csv"))
    assert (found["auroc"], found["training_overlap"]) == (pytest.approx(0.772, abs=0.001), 0)


def test_a_bundles_own_training_rows_are_flagged(tmp_path):
    lines = real_cohorts.leipzig(shared("data"), tmp_path / "a.csv").read_text().splitlines()
    found = validated(written("\n".join(lines[:2000])))
    assert (found["training_overlap"] > 0.9, found["verdict"]["counts"]) == (True, False)
    assert "no validation" in found["verdict"]["headline"]


@pytest.mark.slow
@pytest.mark.parametrize(("horizon", "auroc"), [("2y", 0.93), ("5y", 0.92)])
def test_kfre_on_the_leicester_cohort(horizon, auroc):
    options = ["--config", ROOT / "examples/leicester.toml", "--columns", ROOT / "examples/leicester-columns.toml"]
    found = validated(
        shared("data/kfre-leicester/kfre_data.csv.gz"), *options, "--horizon", horizon, model="kfre", outcome="rrt"
    )
    assert (found["analysed"], round(found["auroc"], 2)) == (29_745, auroc)
