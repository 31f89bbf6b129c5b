"""The bundled models against their targets, and against a new run from the raw files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from labcue.model_store.bundle import load_bundle
from labcue.training.datasets import sbc
from labcue.training.site.recipe import load_recipe
from tests.support import outside
from tests.support.commands import run
from tests.support.resources import NORMAL, count, patient
from tests.support.scoring import bundles, score


def figures(manifest):
    return {(e.name, metric): estimate.value for e in manifest.performance for metric, estimate in e.metrics.items()}


def test_the_sepsis_bundle_states_its_figures_with_intervals():
    manifest = bundles()["sepsis"].manifest
    assert figures(manifest)["cross_validated", "auroc"] >= 0.872
    assert ("greifswald", "auroc") in figures(manifest)
    estimates = [
        *(e.metrics["auroc"] for e in manifest.performance if "auroc" in e.metrics),
        *(f for t in manifest.thresholds for f in (t.sensitivity, t.ppv)),
    ]
    assert all(estimate.ci[0] < estimate.value < estimate.ci[1] for estimate in estimates)


@pytest.mark.parametrize("sex", ["female", "male"])
@pytest.mark.parametrize("age", [25, 50, 75, 99])
def test_a_very_low_or_very_high_wbc_scores_above_a_typical_count(age, sex):
    typical, low, high = (score("sepsis", patient(age, sex), count(NORMAL, wbc=wbc))["risk"] for wbc in (7, 2, 40))
    assert typical < low < high
    assert high > 10 * typical


def test_a_wbc_of_40_is_flagged_at_50_and_one_of_11_is_not_at_99():
    assert score("sepsis", patient(50, "male"), count(NORMAL, wbc=40))["level"]
    assert score("sepsis", patient(99, "male"), count(NORMAL, wbc=11.5))["level"] is None


def test_a_sites_sepsis_recipe_has_the_bundled_models_inputs_and_markers():
    manifest = bundles()["sepsis"].manifest
    assert load_recipe("sepsis").selection.inputs == [
        s.model_copy(update={"quantiles": {}, "present": None}) for s in manifest.inputs
    ]


@pytest.mark.slow
def test_the_full_file_gives_one_model_of_the_count_and_procalcitonin(tmp_path):
    """Its Leipzig is synthetic: only procalcitonin tells the cases."""
    head, rng = pd.read_csv(outside.shared("data/sbc") / sbc.GREIFSWALD_SAMPLE), np.random.default_rng(0)
    leipzig = head.dropna(subset=list(sbc.COUNT)).head(1500).reset_index(drop=True)
    is_septic = leipzig.index < 150
    leipzig = leipzig.assign(Id=leipzig.index, Center="Leipzig", Episode=1, Sender="ED", TargetIcu="MICU", SecToIcu=60)
    leipzig = leipzig.assign(Diagnosis=np.where(is_septic, "Sepsis", "Control"), PCT=rng.lognormal(3 * is_septic - 2))
    pd.concat([head, leipzig]).to_csv(tmp_path / sbc.FULL, index=False)
    run("train", "sepsis", "--data", tmp_path, "--out", "joint")
    manifest = load_bundle(Path("joint")).manifest
    assert ("procalcitonin" in manifest.columns, "Walke" in manifest.training.credit) == (True, False)
    assert figures(manifest)["joint", "auroc"] > 0.9


def test_the_kidney_bundle_is_calibrated_for_every_subset_of_labs():
    measured = figures(bundles()["kidney"].manifest)
    assert measured["all_labs", "auroc"] >= 0.89
    assert measured["egfr_uacr", "auroc"] >= 0.885
    for subset, within in (("all_labs", 0.1), ("egfr_uacr", 0.1), ("count_chemistry", 0.1), ("ckd", 0.15)):
        assert measured[subset, "calibration_slope"] == pytest.approx(1, abs=within)
        assert measured[subset, "observed_expected"] == pytest.approx(1, abs=within)


def test_the_mortality_bundle_holds_up_with_and_without_labs():
    measured = figures(bundles()["mortality"].manifest)
    for subset, least in (("with_labs", 0.895), ("without_labs", 0.865)):
        assert measured[subset, "auroc"] >= least
        assert measured[subset, "calibration_slope"] == pytest.approx(1, abs=0.15)
        assert (f"late_{subset}", "observed_expected") in measured


def test_the_next_best_test_finds_half_of_the_changed_tiers_in_a_tenth_of_patients():
    assert figures(bundles()["kidney"].manifest)["next_test", "in_top_tenth"] >= 0.5


def test_the_published_filters_leave_two_positives_in_the_head_of_the_full_file():
    table = sbc._read_full(outside.shared("data/sbc") / sbc.GREIFSWALD_SAMPLE)
    assert sbc.label_as_published(table).Label.sum() == 2


def test_training_names_the_file_that_it_lacks(tmp_path):
    done = outside.labcue("train", "kidney", "--data", tmp_path, "--out", tmp_path / "new")
    assert (done.returncode, (tmp_path / "new").exists()) == (3, False)
    assert "DEMO.xpt" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["sepsis", *(pytest.param(name, marks=pytest.mark.release) for name in ("kidney", "mortality"))]
)
def test_the_same_command_and_seed_make_the_bundle_again(name, tmp_path):
    done = outside.labcue("train", name, "--data", outside.shared("data"), "--out", tmp_path / name)
    assert done.returncode == 0, done.stderr
    new, shipped = load_bundle(tmp_path / name), bundles()[name]
    # Another processor rounds an optimiser's last digits differently, so the graphs are compared by what they say.
    rows = np.array([vector.inputs for vector in shipped.manifest.test_vectors], dtype=float)
    assert new.graph.predict(rows) == pytest.approx(shipped.graph.predict(rows), rel=0.02)
    assert figures(new.manifest) == pytest.approx(figures(shipped.manifest), abs=0.003)
    assert new.manifest.training == shipped.manifest.training
