"""The bundled models against their targets, and against a new run from the raw files."""

import numpy as np
import pytest

from labcue.model_store.bundle import load_bundle
from labcue.training.datasets import sbc
from tests.support import outside
from tests.support.scoring import bundles


def figures(manifest):
    return {(e.name, metric): estimate.value for e in manifest.performance for metric, estimate in e.metrics.items()}


def test_the_sepsis_bundle_states_its_figures_with_intervals():
    manifest = bundles()["sepsis"].manifest
    assert figures(manifest)["cross_validated", "auroc"] >= 0.82
    assert ("greifswald", "auroc") in figures(manifest)
    estimates = [
        *(e.metrics["auroc"] for e in manifest.performance),
        *(f for t in manifest.thresholds for f in (t.sensitivity, t.ppv)),
    ]
    assert all(estimate.ci[0] < estimate.value < estimate.ci[1] for estimate in estimates)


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
    run = outside.labcue("train", "kidney", "--data", tmp_path, "--out", tmp_path / "new")
    assert (run.returncode, (tmp_path / "new").exists()) == (3, False)
    assert "DEMO.xpt" in run.stderr


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sepsis", "kidney", pytest.param("mortality", marks=pytest.mark.release)])
def test_the_same_command_and_seed_make_the_bundle_again(name, tmp_path):
    run = outside.labcue("train", name, "--data", outside.shared("data"), "--out", tmp_path / name)
    assert run.returncode == 0, run.stderr
    new, shipped = load_bundle(tmp_path / name), bundles()[name]
    # Another processor rounds an optimiser's last digits differently, so the graphs are compared by what they say.
    rows = np.array([vector.inputs for vector in shipped.manifest.test_vectors], dtype=float)
    assert new.graph.predict(rows) == pytest.approx(shipped.graph.predict(rows), rel=0.02)
    assert figures(new.manifest) == pytest.approx(figures(shipped.manifest), abs=0.003)
    assert new.manifest.training == shipped.manifest.training
