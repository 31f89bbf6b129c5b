"""One row for each assessment, with its inputs, its outcome and what it can be grouped by."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from math import nan
from typing import Any

import pandas as pd

from labcue.clinical.chart import ENCOUNTERS
from labcue.clinical.outcomes import RULES, End, Ending
from labcue.clinical.results import ALWAYS
from labcue.connectors.cohort.cohort import Cohort
from labcue.connectors.cohort.subjects import Reading, Subject
from labcue.connectors.tables.table import Table
from labcue.errors import InputError
from labcue.json_object import Json
from labcue.model_store.levels import RANK
from labcue.services.assessment import ModelAssessment
from labcue.services.burden import Burden, add_chart, empty_burdens
from labcue.services.registry import service_for
from labcue.services.service import Setup
from labcue.training.validation.labels import EMPTY, Labels, Result, read_outcomes, result_of, since
from labcue.training.validation.leaks import require_own_follow_up
from labcue.training.validation.question import KFRE_YEARS, Question
from labcue.training.validation.sample import IN_USE, SHIFTS

WORDS = ("patient", "status", "reason", "unknown", "unit", "stratum", "psu")
# Each column that a service's findings fill, with its key among the service's figures.
FIGURES = {
    "ckd": "ckd",
    "kdigo": "kdigo_tier",
    "model_tier": "model_tier",
    "tier": "tier",
    "kfre": "kfre_5y",
    "charlson": "charlson",
}


@dataclass
class Assessed:
    rows: pd.DataFrame
    burden: Burden | None
    # What the reader must be warned of.
    remarks: Counter[str]
    # The share of an outcome table's patients who are not in the input.
    unmatched: float = 0


def half_of(patient: str) -> str:
    return ("fitted", "held out")[hashlib.sha256(patient.encode(errors="replace")).digest()[0] % 2]


def assessed(cohort: Cohort, question: Question, labels: tuple[Labels, Labels], outcomes: Table | None) -> Assessed:
    told = read_outcomes(outcomes, labels[1]) if outcomes else None
    work = partial(_shard, question=question, labels=labels[0], reading=cohort.source.reading, by_rule=not outcomes)
    parts = list(cohort.map(work, "Scoring"))
    rows = pd.concat([part.rows for part in parts], ignore_index=True).sort_values(["patient", "at"], kind="stable")
    whole = Assessed(rows.reset_index(drop=True), parts[0].burden, sum((part.remarks for part in parts), Counter()))
    for part in parts[1:]:
        if whole.burden and part.burden:
            whole.burden.absorb(part.burden)
    if told is not None:
        _join(whole, told, labels[1], question)
    elif labels[0].hours_each and not question.first_only:
        require_own_follow_up(whole.rows)
    return whole


def _join(whole: Assessed, told: dict[str, Any], labels: Labels, question: Question) -> None:
    rows = whole.rows
    spared = Ending(End.CENSORED, labels.until) if labels.follow_up else Result(End.CENSORED, nan)
    unlisted = [spared if question.only_cases else "the outcome table does not list the patient"]
    if labels.hours_each and not question.first_only and rows.patient[rows.status == "scored"].duplicated().any():
        raise InputError("one follow-up time cannot hold for a patient's several scores; give dates, or --at first")
    results = [
        result_of(told[patient][0] if patient in told else unlisted, datetime.fromtimestamp(at, UTC))
        for patient, at in zip(rows.patient, rows["at"], strict=True)
    ]
    rows[["kind", "hours", "unknown"]] = pd.DataFrame(map(_cells, results), index=rows.index)
    for key in labels.extras:
        rows[key] = rows.patient.map({patient: labels.extra(key, row) for patient, (_, row) in told.items()})
    listed = {patient for patient in told if question.half in (None, half_of(patient))}
    whole.unmatched = len(listed - set(rows.patient)) / max(1, len(listed))


def _shard(
    subjects: Iterator[Subject], question: Question, labels: Labels, reading: Reading, by_rule: bool
) -> Assessed:
    manifest, zone = question.bundle.manifest, reading.site.timezone or UTC
    service = service_for(question.bundle, Setup(reading.site))
    burdens = empty_burdens(service) if question.replays else []
    remarks: Counter[str] = Counter()
    rule = RULES[question.outcome] if by_rule and not labels.outcome else None

    def asked() -> Iterator[Any]:
        for subject in (s for s in subjects if question.half in (None, question.half and half_of(s.chart.patient))):
            if burdens:
                add_chart(burdens, [service], subject.chart, all_levels=question.all_levels)
            if subject.chart.person.died == ALWAYS:
                remarks["undated_deaths"] += 1
            if not subject.at:
                parts = Counter(
                    time
                    for name in manifest.same_draw
                    for time in {r.time for r in subject.chart.results.get(name, ())}
                )
                remarks["partial_draws"] += sum(
                    len(manifest.same_draw) / 2 < n < len(manifest.same_draw) for n in parts.values()
                )
            fate = rule and rule(subject.chart, question.until, reading.now)
            yield (subject, fate), subject.chart, subject.at or question.at

    rows, names, for_the_rival = [], list(manifest.by_name), []
    for (subject, fate), assessment in service.assess_each(asked(), now=reading.now, explain=False):
        at, chart, figures = assessment.at, subject.chart, service.figures(assessment)
        if fate:
            result = since(fate(at), at)
        elif labels.outcome and (row := subject.row_with(labels.outcome, at)):
            result = result_of([labels.told(row)], at)
        else:
            result = EMPTY
        if question.in_use:
            for_the_rival.append((None, chart, at))
        is_dated = not subject.at or subject.rows[0].time
        local = at.astimezone(zone)
        setting = None if ENCOUNTERS in chart.unknown else chart.whereabouts.at(at).name
        rows.append(
            (
                chart.patient,
                at.timestamp(),
                subject.rows[0].place[1] if subject.at else nan,
                local.year * 12 + local.month - 1 if is_dated else nan,
                (subject.unit and subject.unit(at)) or (setting and ("ICU" if setting == "ICU" else setting.lower())),
                chart.person.age(at),
                chart.person.sex and chart.person.sex == "male",
                *_score(assessment, figures, question),
                *_cells(result),
                *map(figures.get, FIGURES.values()),
                *assessment.selected.row(names),
                *(labels.extra(key, subject.row_with(name, at)) for key, (name, _) in labels.extras.items()),
            )
        )
    columns = [
        "patient",
        "at",
        "line",
        "month",
        "setting",
        "age",
        "sex",
        "status",
        "reason",
        "risk",
        "level",
        "level_with_rules",
        *SHIFTS,
        "kind",
        "hours",
        "unknown",
    ]
    columns += [
        *FIGURES,
        *(f"input:{n}" for n in names),
        *labels.extras,
    ]
    frame = pd.DataFrame(rows, columns=columns)
    if question.in_use:
        rival = service_for(question.in_use, Setup(reading.site)).assess_each(
            for_the_rival, now=reading.now, explain=False
        )
        frame[IN_USE] = [assessment.score.risk if assessment.score else nan for _, assessment in rival]
    frame["unit"] = frame.pop("unit") if "unit" in frame else frame.setting
    numbers = [name for name in frame if name not in (*WORDS, "setting") and not str(name).startswith("by:")]
    return Assessed(
        frame.drop(columns="setting").astype(dict.fromkeys(numbers, float)), next(iter(burdens), None), remarks
    )


def _score(
    assessment: ModelAssessment, figures: Json, question: Question
) -> tuple[str, str, float, int, int, float, float]:
    refusal, no_level = assessment.selected.refusal, (0, 0, 0.0, 0.0)
    if question.is_kfre:
        risk = figures[f"kfre_{KFRE_YEARS[question.horizon]}y"]
        return (
            ("scored", "", risk, *no_level)
            if risk is not None
            else ("abstained", figures["why_no_kfre"], nan, *no_level)
        )
    if refusal or not assessment.score:
        return assessment.status.value, refusal.code if refusal else "", nan, *no_level
    return (
        "scored",
        "",
        assessment.score.risk,
        RANK[assessment.model_level],
        RANK[assessment.level],
        *assessment.score.shifts,
    )


def _cells(result: Result | str) -> tuple[float, float, str]:
    return (nan, nan, result) if isinstance(result, str) else (float(result.kind), result.hours, "")
