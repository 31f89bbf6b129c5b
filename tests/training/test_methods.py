"""The parts of training that an honest figure rests on, on synthetic rows."""

import numpy as np
import pytest
from scipy.special import expit

from labcue.model_store.levels import RANK, level_of
from labcue.training.additive import fit_additive
from labcue.training.blanking import with_blanked_copies
from labcue.training.cuts import Cut, limits_of
from labcue.training.folds import folds_by_patient
from labcue.training.public import markers
from labcue.training.public.next_test import in_top_tenth
from labcue.training.validation.evaluations import RANKING, evaluation
from labcue.training.validation.sample import Sample


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_a_patients_rows_stay_in_one_fold_and_events_are_dealt_evenly(rng):
    patients = np.repeat(np.arange(100), 3)
    y = (patients < 10).astype(float)
    fold = folds_by_patient(patients, y, 5, rng)
    assert all(len(set(fold[patients == patient])) == 1 for patient in range(100))
    assert np.bincount(fold, weights=y).tolist() == [6] * 5


def test_a_panel_is_blanked_whole_and_as_often_as_asked(rng):
    copies = with_blanked_copies(np.ones((5000, 3)), ["age", "a", "b"], {("a", "b"): 0.6}, 2, rng)
    blank = np.isnan(copies)
    assert not blank[:5000].any()
    assert not blank[:, 0].any()
    assert (blank[:, 1] == blank[:, 2]).all()
    assert blank[5000:, 1].mean() == pytest.approx(0.6, abs=0.02)


def test_a_constrained_curve_never_runs_the_wrong_way(rng):
    x = rng.uniform(-2, 2, (3000, 1))
    y = (rng.random(3000) < expit(x[:, 0] ** 2 - 2)).astype(float)
    grid = np.linspace(-3, 3, 50)[:, None]
    assert np.diff(fit_additive(x, y, np.ones(3000), directions=[0], penalty=1).logit(grid)).min() < 0
    assert np.diff(fit_additive(x, y, np.ones(3000), directions=[1], penalty=1).logit(grid)).min() >= 0


def test_an_overconfident_score_has_a_slope_of_one_half(rng):
    logit = rng.normal(-1, 1.5, 50_000)
    sample = Sample.of((rng.random(50_000) < expit(logit)).astype(float), np.arange(50_000) // 500)
    steep, low = (evaluation("", "", sample.scored(risk)).metrics for risk in (expit(2 * logit), expit(logit) / 2))
    assert steep["calibration_slope"].value == pytest.approx(0.5, abs=0.02)
    assert low["observed_expected"].value == pytest.approx(2, abs=0.05)


def test_repeating_a_patients_rows_does_not_narrow_the_interval(rng):
    y = (rng.random(200) < 0.3).astype(float)
    score, patients = y + rng.normal(size=200), np.arange(200)
    once, tenfold = (
        evaluation("", "", Sample.of(y.repeat(n), patients.repeat(n)).scored(score.repeat(n)), RANKING) for n in (1, 10)
    )
    assert tenfold.metrics == once.metrics


def test_a_markers_coefficient_is_recovered_and_never_negative(rng):
    term, offset = rng.exponential(size=20_000), rng.normal(size=20_000)
    assert markers.fit_beta(offset, term, rng.random(20_000) < expit(offset - 2 + 0.8 * term)) == pytest.approx(
        0.8, abs=0.06
    )
    assert markers.fit_beta(offset, term, rng.random(20_000) < expit(offset - 0.8 * term)) == 0


def test_ties_at_the_edge_of_the_first_tenth_count_by_their_share():
    y, score = np.zeros(100), np.zeros(100)
    y[[0, 1, 10, 99]], score[:5], score[5:15] = 1, 2, 1
    assert in_top_tenth(Sample.of(y, np.arange(100)).scored(score).tally("risk")) == pytest.approx((2 + 0.5) / 4)


def test_a_marker_is_kept_only_as_far_as_the_flags_that_it_adds_are_as_good_as_the_others():
    # Half of the four flags without it are right. Its highest two values are of cases, and the next twenty are not.
    offset = np.array([1.0] * 4 + [-1.0] * 22)
    term, y = np.array([0] * 4 + [2.0] * 2 + [1.0] * 20), np.array([1.0, 1, 0, 0, 1, 1] + [0] * 20)
    assert markers.useful_part(1, offset, term, y, limit=0) == 0.75
    assert markers.useful_part(1, offset, term, np.where(term > 0, 0, y), limit=0) == 0


@pytest.mark.parametrize("raised", [[0.2, 0.2], [0.6, 0]])
def test_thresholds_flag_the_shares_that_were_asked_for_with_the_markers_terms(rng, raised):
    risk, shifts = (
        expit(rng.normal(-6, 1, 20_000)),
        rng.exponential(2, (20_000, 2)) * (rng.random((20_000, 2)) < raised),
    )
    cuts = {"elevated": Cut(top="5%"), "high": Cut(top="1%")}
    limits = limits_of(cuts, risk, np.zeros(20_000), np.ones(20_000), shifts)
    served = np.array(
        [RANK[level_of(*row, limits.by_level)] for row in zip(risk, shifts * [limits.capped_part, 1], strict=True)]
    )
    assert [(served >= rank).mean() for rank in (1, 2)] == pytest.approx([0.05, 0.01], abs=0.0002)
    assert (limits.ranks(risk, shifts) == served).all()


def test_a_score_that_most_rows_share_does_not_flag_them_all():
    risk = np.array([0.01] * 990 + [0.2] * 10)
    assert limits_of({"elevated": Cut(top="2%")}, risk, np.zeros(1000), np.ones(1000)).ranks(risk).sum() == 10
