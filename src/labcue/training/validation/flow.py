"""From every assessment to those that can be judged, with each of the others accounted for."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from labcue.clinical.outcomes import End
from labcue.clinical.populations import EXCLUSIONS
from labcue.errors import InputError
from labcue.json_object import Json
from labcue.training.validation.labels import EMPTY
from labcue.training.validation.question import Question
from labcue.training.validation.resampling import Resampling
from labcue.training.validation.sample import Sample
from labcue.training.validation.small_cells import too_small_to_name

NEARLY = 0.998
HISTORY = "history"
REASONS = {
    **{name: exclusion.reason for name, exclusion in EXCLUSIONS.items()},
    "missing": "a required input is missing",
    "stale": "a required result is too old",
    "set_aside": "a required result was set aside",
    "incomplete": "no one draw has the whole count",
    "in_hospital": "the results were drawn in hospital",
    "transplant": "the patient has a kidney transplant",
    "zero_or_bound": "UACR is zero, or a value is only a bound",
    "not_g3_to_g5": "eGFR is 60 or more",
    "unstable": "kidney function is not stable, or the age or the sex is unknown",
}


class Step(NamedTuple):
    stage: str
    reason: str
    rows: int
    patients: int


def analysed(rows: pd.DataFrame, question: Question) -> tuple[Sample, list[Step]]:
    rows = rows.assign(person=pd.factorize(rows.patient, sort=True)[0])
    rows["weight"] = rows.get("weight", 1.0)
    # 365 days are a year.
    is_nearly = (rows.kind == End.CENSORED) & rows.hours.between(NEARLY * question.hours, question.hours)
    rows["hours"] = rows.hours.mask(is_nearly, question.hours)
    stage, reason = rows.status.str.replace("_", " "), rows.reason.map(REASONS).fillna(rows.reason)

    def leave_out(mask: "pd.Series[bool]", why: "str | pd.Series[str]", name: str = "left out") -> None:
        mask = mask & (stage == "scored")
        reason[mask], stage[mask] = why, name

    if question.first_only:
        leave_out(rows.person.where(stage == "scored").duplicated(), "a later assessment of the same patient")
    if question.bundle.manifest.trends:
        last_told = rows["at"].where(rows.unknown == "").groupby(rows.person).transform("max")
        is_history = (rows.unknown == EMPTY) & (rows["at"] < last_told)
        leave_out(is_history, "it only gives a later row its trends", HISTORY)
    leave_out(rows.unknown != "", rows.unknown, "no outcome")
    design = [name for name in ("stratum", "psu") if name in rows]
    in_survey = (rows.weight > 0) & rows[design].notna().all(axis=1)
    leave_out(~in_survey, "its survey weight is zero, or a part of its design is empty")

    groups = rows.person[stage != "scored"].groupby([stage, reason]).agg(["size", "nunique"])
    steps = [Step(key[0], key[1], int(size), int(count)) for key, size, count in groups.itertuples()]
    if not (kept := stage == "scored").any():
        counts = "; ".join(f"{step.rows:,} {step.stage} ({step.reason})" for step in steps)
        raise InputError(
            f"no assessment has both a risk and an outcome: {counts}. `labcue check` shows what is lacking"
        )
    if "psu" in rows:
        # A sampling unit counts even if none of its rows was scored.
        survey = rows[in_survey]
        resampling = Resampling.of_survey(survey.get("stratum", survey.psu.str[:0]), survey.psu)
        parts = resampling.units[kept[in_survey]]
    else:
        parts = (resampling := Resampling.of_patients(rows.person[kept].to_numpy())).units
    sample = Sample(rows[kept].assign(part=parts), question.hours, resampling)
    if not sample.is_followed:
        days = np.nanmax(sample.column("hours")) / 24
        raise InputError(
            f"nobody was followed to the horizon of {question.hours / 24:,.0f} days: the longest is {days:,.0f}"
        )
    return sample, steps


def published(steps: list[Step]) -> list[Json]:
    """The reasons that few patients share are not named."""
    pooled = too_small_to_name({f"{step.stage} {step.reason}": step.patients for step in steps})
    named = [step._asdict() for step in steps if f"{step.stage} {step.reason}" not in pooled]
    rest = sum(step.rows for step in steps) - sum(step["rows"] for step in named)
    others = {"stage": "left out", "reason": "reasons that are pooled, as one is rare", "rows": rest, "patients": None}
    return [*sorted(named, key=lambda step: -step["rows"]), *([others] if rest else [])]
