"""Signs that the outcome has leaked into a cohort's rows, so that a model seems better than it is."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from labcue.clinical.inputs import INPUTS
from labcue.errors import InputError
from labcue.json_object import Json
from labcue.model_store.manifest import Manifest
from labcue.training.arrays import Floats, Mask
from labcue.training.validation.question import Question
from labcue.training.validation.sample import Sample
from labcue.training.validation.statistics import auroc

# The limits are our own. No test alone, nor its being there, tells an outcome with this AUROC.
GIVES_AWAY = 0.97
# A case's nearest row of another patient is compared with its rows of these ranks.
FARTHER, MOST_CASES, FEWEST_CASES = slice(20, 30), 1000, 20
YEAR_HOURS = 365 * 24


def leaks(sample: Sample, question: Question) -> Json:
    manifest, cases = question.bundle.manifest, sample.rows[sample.is_event]
    # A patient's one yes or no, on rows that lie too far apart for one event to follow them all within the horizon.
    times = sample.rows["at"].groupby(sample.rows.person)
    is_all_events = sample.rows.kind.groupby(sample.rows.person).min() == 1
    spans = (times.max() - times.min())[is_all_events] / 3600
    repeated = spans[spans > 0]
    is_by_patient = not sample.has_times and len(repeated) and (repeated > sample.horizon).mean() > 0.5
    return {
        "giving_away": [] if question.is_kfre else _giving_away(sample, manifest),
        "has_twins": not question.is_kfre
        and (_has_copies(sample, x := sample.inputs(manifest.columns)) or _has_twins(sample, x)),
        "at_the_event": round(float((cases.hours == 0).mean()), 2) if len(cases) else 0,
        "labelled_by_patient": round(len(repeated) / max(1, cases.person.nunique()), 2) if is_by_patient else 0,
    }


def require_own_follow_up(rows: pd.DataFrame) -> None:
    """A duration runs from its row's time. So two rows of one patient cannot be equally far from one event."""
    events = rows[(rows.kind > 0) & rows.hours.notna() & (rows.status == "scored")].groupby("patient")
    # Rounded to whole months, the durations from two visits of one month can be equal.
    step = np.diff(np.unique(rows.hours.dropna())).min(initial=YEAR_HOURS)
    is_repeated = events["at"].max() - events["at"].min() >= 3600 * max(24, step)
    if is_repeated.any() and (events.hours.nunique()[is_repeated] == 1).mean() > 0.5:
        raise InputError(
            "the follow-up time is the same on all of a patient's rows, so it runs from their enrolment and not from "
            "each row. Give the date at which follow-up ended, in a column without a unit, or use --at first"
        )


def _giving_away(sample: Sample, manifest: Manifest) -> list[str]:
    found = []
    for name in manifest.by_name:
        present = ~np.isnan(values := sample.column(f"input:{name}"))
        is_common = present.mean() > 0.5 and min(sample.y[present].sum(), (1 - sample.y[present]).sum()) >= FEWEST_CASES
        if is_common and _separates(sample.where(present), values[present]):
            found.append(INPUTS[name].label)
        elif 0 < present.mean() < 1 and (
            _separates(sample, present.astype(np.float64)) or _is_only_in_cases(sample, present)
        ):
            found.append(f"whether {INPUTS[name].label} was measured")
    return found


def _separates(sample: Sample, score: Floats) -> bool:
    return bool(abs(auroc(sample.scored(score).tally("risk")) - 0.5) >= GIVES_AWAY - 0.5)


def _is_only_in_cases(sample: Sample, present: Mask) -> bool:
    """Whether nearly everyone who has a test, or who lacks it, is a case, though most of the others are not."""
    return any(
        sample.patients(one & sample.is_event) >= FEWEST_CASES
        and sample.y[one].mean() >= GIVES_AWAY > 2 * sample.y[~one].mean()
        for one in (present, ~present)
    )


def _has_copies(sample: Sample, x: Floats) -> bool:
    """Whether most cases have exact copies under other ids, with none of the copies free of the outcome."""
    same = pd.util.hash_pandas_object(pd.DataFrame(x), index=False).to_numpy()
    rows = pd.DataFrame({"person": sample.rows.person.to_numpy(), "y": sample.y}).groupby(same)
    is_copied = (rows.person.transform("nunique") > 1) & (rows.y.transform("min") == 1)
    return bool(is_copied[sample.is_event].mean() > max(0.5, sample.y.mean()))


def _has_twins(sample: Sample, x: Floats) -> bool:
    """Whether one patient seems to be there under several ids.

    Then a case's nearest row of another id is nearer than chance would put it, and a case far more often than the next.
    """
    x = np.nan_to_num((x - np.nanmean(x, axis=0)) / np.nanstd(x, axis=0))
    people, y, cases = sample.rows.person.to_numpy(), sample.y, np.flatnonzero(sample.is_event)
    cases, count = cases[:: len(cases) // MOST_CASES + 1], 3 * FARTHER.stop
    if len(cases) < FEWEST_CASES or len(x) <= count:
        return False
    distances, near = KDTree(x).query(x[cases], count)
    order = np.argsort(people[near] == people[cases, None], axis=1, kind="stable")
    distances, near = (np.take_along_axis(its, order, axis=1) for its in (distances, near))
    nearest, farther = y[near[:, 0]].mean(), y[near[:, FARTHER]].mean()
    by_chance = (1 / FARTHER.start) ** (1 / x.shape[1]) * distances[:, FARTHER.start]
    is_close = np.median(distances[:, 0] / np.maximum(by_chance, 1e-12)) < 0.6
    return bool(is_close and nearest - farther > max(0.3 * (1 - farther), 4 * np.sqrt(0.25 / len(cases))))
