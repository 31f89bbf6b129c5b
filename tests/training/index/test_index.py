"""The index builder, on synthetic tables."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import matthews_corrcoef

from labcue.connectors.cohort.ledger import Ledger
from labcue.connectors.site import Site
from labcue.connectors.tables.columns import load_columns
from labcue.connectors.tables.row import Row
from labcue.connectors.tables.table import Table
from labcue.errors import InputError
from labcue.training.index import formula, grading, sensitivity
from labcue.training.index.importance import mcc
from tests.support.commands import run, scores, written


def built(shuffled=False, rows=400):
    """A high IL-6 raises the score, a high vitamin D lowers it, and a marker of the site's own does nothing."""
    rng = np.random.default_rng(0)
    il6, vitamin, own = rng.uniform(2, 20, rows), rng.uniform(10, 60, rows), rng.uniform(1, 9, rows)
    score = 10 * (rng.random(rows) < expit(0.25 * (il6 - 12) - 0.09 * (vitamin - 35)))
    columns = np.column_stack(
        [rng.integers(20, 80, rows), il6, vitamin, own, rng.permutation(score) if shuffled else score]
    )
    lines = [",".join(f"{value:.4g}" for value in row) for row in columns]
    table = written("\n".join(["age,il6 [pg/mL],vitamin_d_25oh [ng/mL],bdnf [ng/mL],phq9", *lines]))
    printed = run("index", table, "--outcome", "phq9", "--from", 10, "--evaluations", 200, "--out", "index").stdout
    return printed, json.loads(Path("index/metrics.json").read_text())


def test_a_planted_signal_is_found_and_the_printed_formula_is_the_bundle():
    printed, found = built()
    weights, powers, ranges = (found["index"][key] for key in ("weights", "powers", "ranges"))
    assert weights["vitamin_d_25oh"] < 0 < weights["il6"]
    assert found["auroc"] > 0.8 > 0.6 > found["index"]["auroc"]["age"]
    assert found["index"]["vote"]["mcc"] > 0.4
    assert found["observed_expected"] == pytest.approx(1, abs=0.1)

    values = {"il6": 15, "vitamin_d_25oh": 20, "bdnf": 5}
    scaled = {name: (values[name] - low) / (high - low) for name, (low, high) in ranges.items()}
    lines = [line.replace("^", "**") for line in printed.splitlines() if line.startswith(("index =", "risk ="))]
    exec("\n".join(lines), {"exp": np.exp}, scaled)
    # Vitamin D in another unit: 50 nmol/L is 20 ng/mL.
    table = written("patient,age,il6 [pg/mL],vitamin_d_25oh [nmol/L],bdnf [ng/mL]\n1,50,15,49.92,5", "one.csv")
    assert scores(table, model="index")[0]["risk"] == pytest.approx(scaled["risk"], abs=0.005)
    assert powers.keys() == values.keys()

    # The site's own marker has no known range, and may be negative. A code for "missing" is still no value.
    lines = [f"{n},50,15,20,{own}" for n, own in enumerate(["-2", "-99", "-999.0", "-9999", "-99.9"])]
    table = written("\n".join(["patient,age,il6 [pg/mL],vitamin_d_25oh [ng/mL],bdnf [ng/mL]", *lines]), "coded.csv")
    assert [row["risk"] is None for row in scores(table, model="index")] == [False, True, True, True, True]


def test_with_shuffled_labels_the_index_and_its_vote_score_at_chance():
    printed, found = built(shuffled=True)
    assert list(found["index"]["auroc"].values()) == pytest.approx([0.5] * 8, abs=0.09)
    assert found["index"]["vote"]["mcc"] == pytest.approx(0, abs=0.15)
    assert "cannot be put in use" in printed


def test_the_losses_of_known_errors():
    error = np.array([0.2, -0.4, 0.5, -2.0])
    parts = [formula.medad(error), formula.smae(error), formula.prmlse(error), formula.paper_loss(-error, np.zeros(4))]
    assert parts == pytest.approx([0.45, 0.436133, 2.851115, 1.245749], abs=1e-6)


def test_sobol_indices_of_a_line_go_by_the_squares_of_its_weights():
    index = formula.Index(np.zeros(3), np.ones(3), 0, np.array([1.0, 2, 3]), np.ones(3))
    assert sensitivity.sobol(index) == pytest.approx(np.array([1, 4, 9]) / 14)


def test_hoeffdings_d_sees_any_dependence():
    x, other = np.random.default_rng(0).uniform(-1, 1, (2, 500))
    assert [sensitivity.hoeffding(x, its) for its in (x**3, other)] == pytest.approx([1, 0], abs=0.01)
    assert sensitivity.hoeffding(x, x**2) == pytest.approx(0.25, abs=0.03)


def test_an_outlier_is_found_by_its_distance_from_the_other_rows():
    x = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 60)
    rests = [(row - (rest := np.delete(x, n, 0)).mean(0), np.cov(rest.T)) for n, row in enumerate(x)]
    expected = [away @ np.linalg.solve(spread, away) <= 5.991 for away, spread in rests]
    assert (formula.inliers(x).tolist(), all(expected)) == (expected, False)


def test_matthews_correlation_equals_scikit_learns():
    y, flagged, weights = np.random.default_rng(0).random((3, 50))
    expected = matthews_corrcoef(y > 0.5, flagged + y > 1, sample_weight=weights)
    assert mcc(1.0 * (y > 0.5), flagged + y > 1, weights) == pytest.approx(expected)


def graded(text, outcome, scheme):
    grade = grading.Dass(outcome, scheme)
    table = Table(Path(written(text)), load_columns(None), Site())
    grade.column(table)
    return [grade(Row(table, (0, line), cells)) for batch in list(table.batches(Ledger())) for _, line, cells in batch]


def test_dass_schemes_start_at_mild_and_at_moderate():
    sums = "patient,depression\n1,8\n2,10\n3,12\n4,14\n5,\n6,Extremely severe"
    assert graded(sums, "depression", "1x3") == [False, True, True, True, None, True]
    assert graded(sums, "depression", "2x2") == [False, False, False, True, None, True]
    # Items 2, 4, 7 and 9 are of anxiety, and the doubled sum of 8 is mild.
    items = ",".join(f"dass{n}" for n in range(1, 22)), ",".join(str(int(n in (2, 4, 7, 9))) for n in range(1, 22))
    assert [graded("patient,{}\n1,{}".format(*items), scale, "1x3") for scale in ("anxiety", "stress")] == [
        [True],
        [False],
    ]
    with pytest.raises(InputError, match="no doubled sum"):
        graded("patient,stress\n1,7", "stress", "1x3")
