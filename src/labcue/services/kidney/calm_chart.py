"""Our own reasons to offer no drug yet, or not this one. They are too weak to warn a clinician who has chosen it."""

from labcue.clinical import drugs
from labcue.clinical.drug_findings import QUARTER, YEAR
from labcue.clinical.drug_table import DRUGS
from labcue.clinical.history import History
from labcue.clinical.needs import Needs
from labcue.clinical.populations import unresolved
from labcue.clinical.snapshot import Snapshot
from labcue.services.kidney.egfr_trend import is_falling
from labcue.services.kidney.findings import HIGH_POTASSIUM, KidneyFindings, is_low, is_raised
from labcue.services.kidney.indications import Markers

NEEDS = Needs.results("egfr", within=2 * YEAR) | Needs.results("potassium", "sbp", within=QUARTER)

# In mmol/L and mmHg, at any time in the last 90 days.
LOW_POTASSIUM, RAISED_POTASSIUM, LOW_SBP = 2.5, 5.5, 90
VERY_OLD, OLD = 95, 85
ENDS_LIFE = ("end_of_life", "hospice", "severe_dementia", "fatal_nerve_disease", "end_stage_heart_failure")
# With one of these, or in old age, palliative care is taken for care at the end of life.
SERIOUS = ("cancer", "dementia", "heart_failure", "copd", "severe_liver", "ckd_stage_5")


def reason_to_wait(snapshot: Snapshot, findings: KidneyFindings) -> str | None:
    """Drugs are for CKD that is established or likely, in a patient who is steady and has the time to gain by them."""
    likely = (
        findings.risk_factors or snapshot.has("heart_failure") or (is_low(findings.egfr) and is_raised(findings.uacr))
    )
    has_had_injury = findings.after_aki or snapshot.may_have("acute_kidney_injury", ever=True, within=QUARTER)
    may_be_of_hospital = any(snapshot.may_be_in_hospital(r.time) for r in (findings.egfr, findings.ratio) if r)
    potassiums = History(snapshot, "potassium", QUARTER).values
    reasons = {
        "the patient is in hospital": snapshot.setting(snapshot.at),
        "kidney function is not steady after an acute injury or a steep fall": has_had_injury or findings.fell_from,
        "a recent creatinine could not be read": snapshot.has_unread("egfr", YEAR)
        or snapshot.has_garbled("egfr", YEAR),
        "the creatinine is rising": is_falling(snapshot),
        "an acute injury is not ruled out": findings.may_be_acute,
        "a recent potassium was dangerous": ((potassiums < LOW_POTASSIUM) | (potassiums >= HIGH_POTASSIUM)).any(),
        "a recent potassium could not be read": snapshot.has_garbled("potassium", QUARTER),
        "end-stage kidney disease is recorded": snapshot.may_have("end_stage_kidney"),
        "a diagnosis speaks of dialysis or a transplant": any(map(snapshot.hints, ("dialysis", "kidney_transplant"))),
        "the patient may be near the end of life": _may_be_at_end_of_life(snapshot),
        "CKD is not yet confirmed": not findings.chronic and (may_be_of_hospital or not likely),
        "the age is unknown": snapshot.age is None,
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


def doubts(snapshot: Snapshot, name: str, markers: Markers) -> list[str]:
    care, type1 = snapshot.care, snapshot.may_have("type1_diabetes", ever=True)
    has_diabetes = snapshot.may_have("diabetes", ever=True) or "insulin" in care.prescribed
    raising = set(drugs.ingredients(care.prescribed, ["potassium_raising"])) - {"sacubitril"}
    was_raised = (History(snapshot, "potassium", QUARTER).values > RAISED_POTASSIUM).any()
    limit = max((limit.value for limit in DRUGS[name].limits() if limit.measure == "egfr"), default=0)
    rules = (
        (
            "sglt2i",
            has_diabetes and not (type1 or snapshot.ever_had("type2_diabetes")),
            "the type of diabetes is not recorded",
        ),
        ("rasi finerenone", len(raising) > 1, "also on several drugs that raise potassium"),
        ("rasi finerenone", was_raised, f"a recent potassium was above {RAISED_POTASSIUM}"),
        (
            "rasi",
            any(r.is_below(LOW_SBP) for r in snapshot.results("sbp", QUARTER)),
            f"a recent pressure was below {LOW_SBP}",
        ),
        (name, 0 < markers.lowest_egfr <= limit < markers.highest_egfr, f"eGFR is not known to be above {limit:g}"),
    )
    return [reason for names, holds, reason in rules if holds and name in names.split()]


def _may_be_at_end_of_life(snapshot: Snapshot) -> bool:
    age = snapshot.age or 0
    is_ill = age >= OLD or any(map(snapshot.may_have, SERIOUS))
    if age >= VERY_OLD or (is_ill and snapshot.may_have("palliative_care")):
        return True
    spread = [e for e in unresolved(snapshot, "metastases") if "nodal_metastases" not in e.conditions]
    return bool(spread or snapshot.hints("metastases")) or any(map(snapshot.may_have, ENDS_LIFE))
