"""Each statistic against an independent implementation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from dcurves import dca
from lifelines import AalenJohansenFitter, KaplanMeierFitter
from scipy import stats
from scipy.special import expit, logit
from sklearn import metrics

from labcue.training.validation import statistics, survival
from labcue.training.validation.measure import overall
from labcue.training.validation.resampling import Resampling
from labcue.training.validation.sample import Sample
from labcue.training.validation.statistics import Tally, calibration_slope
from labcue.training.validation.thresholds import flag_figures

N, HORIZON = 1500, 5
RNG = np.random.default_rng(1)
RISK = expit(RNG.normal(-2, 1.2, N)).round(3).clip(0.001)
Y = (RNG.random(N) < expit(0.4 + 0.8 * logit(RISK))).astype(int)
WEIGHT = RNG.lognormal(0, 0.5, N)
# The event, a competing event and censoring each have a time, and the first is seen.
TIMES = np.array([RNG.exponential(12, N), RNG.exponential(1.5 / RISK), RNG.exponential(20, N)])
KIND, HOURS = TIMES.argmin(0), TIMES.min(0)


def sample(resampling=None, **columns):
    rows = pd.DataFrame(
        {"risk": RISK, "kind": Y, "hours": np.nan, "weight": 1.0, "person": np.arange(N), "at": 0} | columns
    )
    resampling = resampling or Resampling.of_patients(rows.person.to_numpy())
    return Sample(rows.assign(part=resampling.units), HORIZON, resampling)


def figures(of):
    return overall(of, of.tallies("risk"))


@pytest.mark.parametrize("weight", [np.ones(N), WEIGHT])
def test_ranking_and_calibration_equal_scikit_learn_and_statsmodels(weight):
    options = {"family": sm.families.Binomial(), "var_weights": weight}
    expected = {
        "auroc": metrics.roc_auc_score(Y, RISK, sample_weight=weight),
        "auprc": metrics.average_precision_score(Y, RISK, sample_weight=weight),
        "brier": metrics.brier_score_loss(Y, RISK, sample_weight=weight),
        "calibration_slope": sm.GLM(Y, sm.add_constant(logit(RISK)), **options).fit().params[1],
        "calibration_intercept": sm.GLM(Y, np.ones(N), offset=logit(RISK), **options).fit().params[0],
        "observed_expected": weight @ Y / (weight @ RISK),
    }
    found = figures(sample(weight=weight))
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-6)


def test_ici_equals_the_distance_to_statsmodels_lowess():
    smooth = sm.nonparametric.lowess(Y, RISK, frac=0.75, it=0, return_sorted=False)
    assert figures(sample())["ici"] == pytest.approx(abs(smooth - RISK).mean(), rel=2e-3)


def test_the_decision_curve_equals_dcurves():
    thresholds = np.array([0.0505, 0.1005, 0.3005, 0.6005])
    theirs = dca(pd.DataFrame({"y": Y, "risk": RISK}), "y", ["risk"], thresholds=list(thresholds))
    model, everyone = statistics.net_benefit(sample().tallies("risk")[0], thresholds)
    assert model == pytest.approx(theirs[theirs.model == "risk"].net_benefit.to_numpy(float))
    assert everyone == pytest.approx(theirs[theirs.model == "all"].net_benefit.to_numpy(float))


def test_a_thresholds_figures_equal_scikit_learn():
    found = flag_figures(sample(person=np.arange(N) // 3), flagged := RISK >= 0.3)
    assert found["sensitivity"] == pytest.approx(metrics.recall_score(Y, flagged))
    assert found["specificity"] == pytest.approx(metrics.recall_score(Y, flagged, pos_label=0))
    assert found["number_needed_to_evaluate"] == pytest.approx(1 / metrics.precision_score(Y, flagged))
    assert found["alerts_per_100_patients"] == pytest.approx(100 * flagged.sum() / (N / 3))
    assert found["patients_flagged_per_100"] == pytest.approx(100 * flagged.reshape(-1, 3).any(1).mean())


def test_lead_time_runs_from_the_first_flag_before_each_event():
    # Each patient's rows are 4, 3 and 2 hours before their event, and the first is not flagged.
    step = np.arange(N) % 3
    rows = sample(person=np.arange(N) // 3, at=3600 * step, hours=4 - step, kind=(np.arange(N) // 3) % 2)
    rows.horizon = 4
    assert flag_figures(rows, step > 0)["lead_hours"] == [3, 3, 3]


def test_incidence_equals_lifelines_with_and_without_competing_events():
    grid = np.array([1.0, 3.0, HORIZON])
    theirs = AalenJohansenFitter(calculate_variance=False).fit(HOURS, KIND, 1).predict(grid).to_numpy()
    assert survival.incidence(KIND, HOURS, np.ones(N), grid) == pytest.approx(theirs)
    assert sample(kind=KIND, hours=HOURS).observed().value == pytest.approx(theirs[-1])

    tied, is_event = HOURS.round(), (KIND == 1).astype(int)
    alive = KaplanMeierFitter().fit(tied, is_event).predict(grid).to_numpy()
    assert survival.incidence(is_event, tied, np.ones(N), grid) == pytest.approx(1 - alive)
    assert sample(kind=is_event, hours=tied).observed().value == pytest.approx(1 - alive[-1])


def test_censored_rows_pass_their_weight_on():
    staying = KaplanMeierFitter().fit(HOURS, KIND == 0).predict(np.minimum(HOURS, HORIZON) - 1e-9).to_numpy()
    weight, y = ((KIND != 0) | (HOURS >= HORIZON)) / staying, (KIND == 1) & (HOURS <= HORIZON)
    found = figures(sample(kind=KIND, hours=HOURS))
    assert found["auroc"] == pytest.approx(metrics.roc_auc_score(y, RISK, sample_weight=weight))
    assert found["brier"] == pytest.approx(metrics.brier_score_loss(y, RISK, sample_weight=weight))


def test_an_interval_agrees_with_scipys_bootstrap_and_does_not_shrink_when_rows_are_repeated():
    def auroc(y, risk):
        return stats.mannwhitneyu(risk[y == 1], risk[y == 0]).statistic / (y.sum() * (1 - y).sum())

    theirs = stats.bootstrap((Y, RISK), auroc, paired=True, n_resamples=1000, method="percentile", rng=0)
    once = sample()
    assert figures(once)["auroc_ci"] == pytest.approx(list(theirs.confidence_interval), abs=0.004)
    fivefold = Sample(pd.concat([once.rows] * 5), HORIZON, once.resampling)
    assert figures(fivefold)["auroc_ci"] == pytest.approx(figures(once)["auroc_ci"])


def test_the_paired_test_agrees_with_delongs():
    other = RISK * np.random.default_rng(2).lognormal(0, 0.35, N)
    wins = [
        (score[Y == 1][:, None] > score[Y == 0]) + (score[Y == 1][:, None] == score[Y == 0]) / 2
        for score in (RISK, other)
    ]
    gain = wins[0] - wins[1]
    error = np.sqrt(gain.mean(1).var(ddof=1) / Y.sum() + gain.mean(0).var(ddof=1) / (1 - Y).sum())
    rows = sample(other=other)
    ours, theirs = rows.auroc(), rows.auroc("other")
    p = rows.resampling.p_value(ours.value - theirs.value, ours.replicates - theirs.replicates)
    assert stats.norm.isf(p / 2) == pytest.approx(abs(gain.mean()) / error, rel=0.08)


def test_the_jackknife_drops_each_sampling_unit_once():
    stratum, psu = np.arange(N) % 6, np.arange(N) // 6 % 3
    variance = 0
    for h in range(6):
        kept = [WEIGHT * np.where(stratum == h, 1.5 * (psu != dropped), 1) for dropped in range(3)]
        variance += 2 * np.var([metrics.roc_auc_score(Y, RISK, sample_weight=weight) for weight in kept])
    found = figures(sample(Resampling.of_survey(pd.Series(stratum), pd.Series(psu)), weight=WEIGHT))
    assert found["auroc_ci"][1] - found["auroc"] == pytest.approx(stats.t.ppf(0.975, 18 - 6) * np.sqrt(variance))


@pytest.mark.parametrize("seed", range(20))
def test_a_score_that_parts_events_from_others_has_no_calibration_slope(seed):
    risk, is_event = np.sort(np.random.default_rng(seed).beta(1, 8, 300)), np.arange(300) >= 295 - 10 * seed
    with np.errstate(all="ignore"):
        assert np.isnan(calibration_slope(Tally(risk, 1.0 * is_event, 1.0 * ~is_event)))
