"""Every figure of a validation, as metrics.json has them. The report is drawn from these alone."""

from collections import Counter
from datetime import datetime
from math import inf

import msgspec
import numpy as np

from labcue.clinical.outcomes import BEFORE, TITLES, End
from labcue.connectors.cohort.ledger import Ledger
from labcue.json_object import Json
from labcue.training.validation import curves, inputs, statistics
from labcue.training.validation.baselines import baselines
from labcue.training.validation.flow import Step, published
from labcue.training.validation.leaks import leaks
from labcue.training.validation.question import KFRE_YEARS, Question
from labcue.training.validation.rows import Assessed
from labcue.training.validation.sample import Sample
from labcue.training.validation.small_cells import SMALLEST, is_small, outcome_cells, shown
from labcue.training.validation.subgroups import subgroups, tiers
from labcue.training.validation.thresholds import levels_in_use, threshold_table
from labcue.training.validation.transport import split_loss
from labcue.training.validation.verdict import verdict


# A resample without an event divides by zero, and its NaN is dealt with where it lands.
@np.errstate(all="ignore")
def measure(
    found: Assessed,
    sample: Sample,
    steps: list[Step],
    question: Question,
    ledger: Ledger,
    by_rule: bool,
    now: datetime,
    patient_column: str | None,
) -> Json:
    manifest, tallies = question.bundle.manifest, sample.tallies("risk")
    is_enough = min(outcome_cells(sample)) >= SMALLEST
    is_external = question.is_own_horizon and not (question.is_kfre or question.cross_validated or question.half)
    metrics: Json = {
        "model": _model(question),
        "made": f"{now:%Y-%m-%d}",
        "outcome": TITLES[question.outcome] if by_rule else f"the column {question.outcome}",
        "declared_outcome": question.declared,
        "patient_column": patient_column,
        "by_rule": question.outcome if by_rule else None,
        "horizon_hours": question.hours,
        "is_own_horizon": question.is_own_horizon,
        "at": "first" if question.first_only else question.at if isinstance(question.at, str) else "a fixed time",
        "only_cases": question.only_cases,
        "held_out": question.half == "held out",
        "cross_validated": question.cross_validated,
        "intervals": "patients" if sample.resampling.strata is None else "jackknife",
        "weighted": "weight" in question.design,
        "rows": len(found.rows),
        "scored": int((found.rows.status == "scored").sum()),
        "analysed": len(sample.rows),
        "patients": sample.patients(),
        "events": int(sample.is_event.sum()),
        "patients_with_event": sample.patients(sample.is_event),
        "patients_without_event": outcome_cells(sample)[1],
        **overall(sample, tallies),
        "flow": published(steps),
        "follow_up": _follow_up(sample, question, by_rule),
        "set_aside": _set_aside(ledger),
        "training_overlap": None
        if question.is_kfre or question.cross_validated
        else inputs.training_overlap(sample, manifest),
        "doubts": _doubts(found, sample, steps),
        "remarks": {name: shown(count) for name, count in found.remarks.items() if count},
        "drift": [] if question.is_kfre or question.cross_validated else inputs.drift(sample, manifest),
        "burden": _burden(found),
        "thresholds": threshold_table(sample, question) if is_enough else [],
        "baselines": baselines(sample, question) if is_enough else [],
        "subgroups": subgroups(sample, levels_in_use(sample, question)[:2]) if is_enough else {},
        "by_outcome": inputs.by_outcome(sample, manifest) if is_enough and not question.is_kfre else [],
        "leaks": leaks(sample, question) if is_enough else None,
        "transport": split_loss(sample, question.bundle) if is_enough and is_external else None,
        "tiers": tiers(sample) if is_enough and not question.is_kfre else None,
        "curves": _curves(sample, tallies) if is_enough else None,
    }
    if sample.patients() < SMALLEST:
        # The mean risk of one patient is their risk.
        metrics |= {
            key: None for key in metrics if key.startswith(("brier", "calibration", "ici", "observed", "expected"))
        }
    # JSON has no NaN, and this encoder writes null for it.
    metrics = msgspec.json.decode(msgspec.json.encode(metrics, enc_hook=float), type=dict[str, object])
    if metrics["training_overlap"]:
        metrics["transport"] = None
    return {"verdict": verdict(metrics)} | metrics


def overall(sample: Sample, tallies: tuple[statistics.Tally, statistics.Tally]) -> Json:
    score, events, others = tallies[1]
    return {
        **sample.stated("auroc", sample.figure(statistics.auroc, tallies)),
        **sample.stated("auprc", sample.figure(statistics.auprc, tallies)),
        **sample.stated("brier", sample.figure(statistics.brier, tallies)),
        **sample.stated("calibration_slope", sample.figure(statistics.calibration_slope, tallies), -inf, inf),
        **sample.stated("calibration_intercept", sample.figure(statistics.calibration_intercept, tallies), -inf, inf),
        "ici": statistics.ici(statistics.Tally(score, events[0], others[0])),
        **sample.stated("observed", sample.observed()),
        "expected": sample.expected().value,
        **sample.stated_ratio(),
    }


def _model(question: Question) -> Json:
    manifest = question.bundle.manifest
    if question.is_kfre:
        outcome = f"kidney failure within {KFRE_YEARS[question.horizon]} years"
        about = {"name": "kfre", "title": "Kidney Failure Risk Equation", "outcome": outcome}
        return about | {"version": "Tangri et al. 2016", "checksum": None, "auroc": None, "rules": None}
    auroc = manifest.auroc and manifest.auroc.value
    return manifest.model_dump(include={"name", "title", "outcome", "version", "checksum", "rules"}) | {"auroc": auroc}


def _doubts(found: Assessed, sample: Sample, steps: list[Step]) -> dict[str, float]:
    """Shares, to two digits."""
    rows = found.rows
    cases = rows[(rows.kind == End.EVENT) & ~(rows.hours > sample.horizon)]
    scored, abstained = (set(cases.patient[cases.status == status]) for status in ("scored", "abstained"))
    too_late = set(rows.patient[rows.unknown == BEFORE]) - set(rows.patient[rows.unknown == ""])
    unknown = sum(step.rows for step in steps if step.stage == "no outcome")
    shares = {
        "unmatched_outcomes": found.unmatched,
        "without_outcome": unknown / (unknown + len(sample.rows)),
        "unscored_cases": len(abstained - scored) / max(1, len(abstained | scored)),
        "cases_seen_too_late": len(too_late) / max(1, len(too_late | scored | abstained)),
        "repeated_rows": sample.rows.duplicated(["person", "at", "risk"]).mean(),
    }
    return {name: round(share, 2) or 0.01 * bool(share) for name, share in shares.items()}


def _follow_up(sample: Sample, question: Question, by_rule: bool) -> Json | None:
    if not sample.has_times:
        return None
    is_early = sample.column("hours") < sample.horizon
    masks = {kind.name.lower(): is_early & (sample.column("kind") == kind) for kind in (End.CENSORED, End.COMPETING)}
    counts: Json = {name: None if is_small(sample.patients(mask)) else int(mask.sum()) for name, mask in masks.items()}
    return counts | {"ends_at_last_contact": by_rule and question.outcome == "death" and question.until is None}


def _set_aside(ledger: Ledger) -> dict[str, int | None]:
    counts: Counter[str] = Counter()
    for loss, count in sorted(ledger.set_aside.items()):
        counts[str(loss.fault)] += count
    return {fault: shown(count) for fault, count in counts.most_common()}


def _burden(found: Assessed) -> Json | None:
    summary = found.burden.summary() if found.burden else None
    if summary is None or summary["patients_alerted"] < SMALLEST:
        return None
    if is_small(*summary["levels"].values(), summary["notifications"]["total"]):
        return summary | {"levels": None, "notifications": None}
    return summary


def _curves(sample: Sample, tallies: tuple[statistics.Tally, statistics.Tally]) -> Json:
    return {
        "ranking": curves.roc_and_pr(sample, tallies),
        "calibration": curves.calibration(sample),
        "decision": curves.decision_curve(sample, tallies[0]),
        "incidence": curves.incidence_by_band(sample),
    }
