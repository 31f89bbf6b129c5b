"""An assessment as one JSON object: the public format of `labcue score --format jsonl`."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from labcue.clinical import charlson, kdigo
from labcue.clinical.inputs import INPUTS
from labcue.clinical.kidney import KidneyFindings
from labcue.clinical.mortality import MortalityFindings
from labcue.clinical.results import Fault, Result, SetAside, Standing
from labcue.clinical.sepsis import SepsisFindings
from labcue.model_store.assessment import Assessment

Json = dict[str, Any]

# The columns of CSV and Parquet, with their Arrow types.
_FINDINGS = {
    "egfr": "int64",
    "g": "str",
    "a": "str",
    "kfre_2y": "double",
    "kfre_5y": "double",
    "aki_stage": "int64",
    "tier": "int64",
}
FLAT = {
    "patient": "str",
    "line": "int64",
    **dict.fromkeys(("model", "version", "at", "status", "reason_code", "reason"), "str"),
    "risk": "double",
    "level": "str",
    **_FINDINGS,
    "suggestions": "str",
    "missing": "str",
    "set_aside": "int64",
}


def record(assessment: Assessment) -> Json:
    selected, score = assessment.selected, assessment.score
    return {
        "patient": assessment.patient,
        "model": assessment.manifest.name,
        "version": assessment.manifest.version,
        "at": instant(assessment.at),
        "status": assessment.status.value,
        "reason": selected.refusal.reason if selected.refusal else None,
        "reason_code": selected.refusal.code if selected.refusal else None,
        "risk": _risk(score.risk) if score else None,
        "level": assessment.level,
        "inputs": _inputs(assessment),
        "newer": {result.analyte: _result(result) for result in selected.newer},
        "missing": selected.missing,
        "unknown": assessment.unknown,
        "set_aside": [_set_aside(entry) for entry in assessment.set_aside],
        "why": [{"input": name, "typical": typical, "risk": _risk(risk)} for name, typical, risk in assessment.why],
        "findings": _findings(assessment) | {"suggestions": assessment.plan.suggestions},
    }


def flat_record(assessment: Assessment, line: int | None) -> list[Any]:
    """As a row under FLAT."""
    refusal, score, manifest = assessment.selected.refusal, assessment.score, assessment.manifest
    findings = _kidney(assessment.findings) if isinstance(assessment.findings, KidneyFindings) else {}
    return [
        *(assessment.patient, line, manifest.name, manifest.version, instant(assessment.at), assessment.status.value),
        *((refusal.code, refusal.reason) if refusal else (None, None)),
        *(score and _risk(score.risk), assessment.level),
        *map(findings.get, _FINDINGS),
        *(" ".join(assessment.plan.suggestions), " ".join(assessment.selected.missing), len(assessment.set_aside)),
    ]


@lru_cache(maxsize=256)
def instant(time: datetime) -> str:
    return time.astimezone(UTC).isoformat().replace("+00:00", "Z")


def _risk(risk: float | None) -> float | None:
    return None if risk is None else float(f"{risk:.6g}")


def _inputs(assessment: Assessment) -> Json:
    selected = assessment.selected
    inputs: Json = {}
    for name, value in selected.values.items():
        if result := selected.results.get(name):
            inputs[name] = _result(result)
            inputs |= {part.analyte: _result(part) for part in result.parts if part.analyte not in selected.results}
        else:
            inputs[name] = {"value": value, "unit": INPUTS[name].unit}
    return inputs


def _result(result: Result) -> Json:
    entry = {"value": result.value, "unit": result.unit, "time": instant(result.time), "source": result.source}
    extras = {
        "comparator": result.comparator,
        "preliminary": result.standing is Standing.PRELIMINARY,
        "from": [part.analyte for part in result.parts],
    }
    return entry | {key: value for key, value in extras.items() if value}


def _set_aside(entry: SetAside) -> Json:
    return {
        "source": entry.source,
        "reason": entry.reason,
        "reason_code": entry.fault.name.lower(),
        "analyte": entry.analyte,
        "time": instant(entry.time) if entry.time and entry.fault is not Fault.NO_TIME else None,
    }


def _findings(assessment: Assessment) -> Json:
    match findings := assessment.findings:
        case KidneyFindings():
            plan = assessment.plan
            return _kidney(findings) | {
                "withheld": dict(plan.withheld),
                "drugs_withheld": plan.no_drugs,
                "next_tests": {test.name: test.chance for test in assessment.next_tests},
            }
        case MortalityFindings():
            return {
                "charlson": None if findings.conditions is None else charlson.index(findings.conditions),
                "conditions": findings.conditions,
                "unmapped_codes": findings.unmapped_codes,
                "g": findings.g,
                "serious_illnesses": findings.serious_illnesses,
                "silent": findings.silent,
            }
        case SepsisFindings():
            score = assessment.score
            return {
                "adjusted_score": _risk(score.adjusted) if score else None,
                "raised_by": score.raised_by if score else [],
                "own_baseline": _risk(findings.own_baseline),
                "neutropenia": findings.neutropenia is not None,
            }
    return {}


def _kidney(findings: KidneyFindings) -> Json:
    egfr, tier, injury = findings.egfr, findings.tier, findings.injury
    return {
        "egfr": kdigo.whole(egfr.value) if egfr else None,
        "egfr_range": [kdigo.whole(end) for end in egfr.span] if egfr and egfr.span else None,
        "egfr_comparator": egfr.comparator if egfr else None,
        "egfr_slope": None if findings.slope is None else round(findings.slope, 1),
        "g": findings.g,
        "a": findings.a,
        "ckd": findings.ckd,
        "chronic": findings.chronic,
        "provisional": findings.after_aki or findings.in_hospital,
        "kfre_2y": _risk(findings.kfre_2y),
        "kfre_5y": _risk(findings.kfre_5y),
        "aki_stage": injury.stage if injury else None,
        "aki_possible": injury.possible if injury else None,
        "tier": tier.tier if tier else None,
        "tier_at_least": tier.at_least if tier else None,
        "kdigo_tier": tier.kdigo if tier else None,
        "model_tier": tier.model if tier else None,
        "silent": "hospice" if findings.hospice else findings.silent,
    }
