"""What the kidney rules find in a chart. They run whether or not a model scored it."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

from labcue.clinical import aki, kdigo
from labcue.clinical.derived import estimate_gfr
from labcue.clinical.history import History
from labcue.clinical.kfre import Region, kfre
from labcue.clinical.needs import Needs
from labcue.clinical.populations import PREGNANCY_NEEDS, is_child, is_on_dialysis, is_pregnant
from labcue.clinical.results import Result
from labcue.clinical.snapshot import Snapshot
from labcue.services.kidney import egfr_trend, follow_up

YEAR = timedelta(days=365)
STAGING_AGE = 2 * YEAR
CHRONIC = timedelta(days=90)
# KDIGO 2024, in mmol/L: repeat within a day from the first limit, and act at once from the second.
HIGH_POTASSIUM, URGENT_POTASSIUM = 6.0, 6.5
# Our own limits, below which oral treatment is not enough (mmol/L, g/dL).
TOO_LOW = {"bicarbonate": 12, "hemoglobin": 7}

LOWEST_EGFR_OF = {"ckd_stage_5": 0, "ckd_stage_4": kdigo.G_STAGES["G4"]}

HISTORY = 5 * YEAR
STAGING_EGFR_NEEDS = Needs.results("egfr", "cystatin_c", within=STAGING_AGE)
NEEDS = (
    (Needs.results("egfr", "uacr", within=HISTORY) | STAGING_EGFR_NEEDS).as_essential()
    | Needs.results("potassium", *TOO_LOW, within=aki.WEEK)
    | Needs.results("upcr", within=HISTORY)
    | follow_up.NEEDS
    | aki.CURRENT_INJURY_NEEDS
    | egfr_trend.NEEDS
    | PREGNANCY_NEEDS
)


@dataclass(frozen=True, slots=True)
class Tier:
    kdigo: int
    model: int | None
    # eGFR or UACR is missing or a bound, and its true value could put the patient higher.
    at_least: bool
    kdigo_checks: int

    @property
    def tier(self) -> int:
        return kdigo.combined_tier(self.kdigo, self.model)

    @property
    def checks_a_year(self) -> int:
        return min(4, self.kdigo_checks + self.tier - self.kdigo)


class NextTest(NamedTuple):
    name: str
    # How likely its result is to change the tier.
    chance: float


@dataclass(frozen=True, slots=True)
class KidneyFindings:
    egfr: Result | None = None
    uacr: Result | None = None
    # A protein-creatinine ratio that sets the A stage: there is no UACR, or only an older and better one.
    upcr: Result | None = None
    g: str | None = None
    a: str | None = None
    # A marker (eGFR below 60, UACR from 30 mg/g) or a diagnosis.
    ckd: bool = False
    diagnosed: bool = False
    chronic: bool = False
    # A low eGFR that has nothing to compare with, or is far below the one that it fell from.
    may_be_acute: bool = False
    fell_from: Result | None = None
    after_aki: bool = False
    in_hospital: bool = False
    injury: aki.Injury | None = None
    tier: Tier | None = None
    kfre_2y: float | None = None
    kfre_5y: float | None = None
    kfre_region: Region | None = None
    # Conditions that call for yearly tests even without CKD.
    risk_factors: tuple[str, ...] = ()
    # The change in eGFR in a year.
    slope: float | None = None
    urgent: tuple[Result, ...] = ()
    # A positive dipstick that no ratio has followed, and an injury that no creatinine has.
    dipstick: Result | None = None
    unchecked_injury: aki.Injury | None = None
    # Hospice care silences every suggestion.
    hospice: bool = False
    # Why nothing is advised at all.
    silent: str | None = None
    # The missing tests that could change the tier, likeliest first.
    next_tests: tuple[NextTest, ...] = ()

    @property
    def ratio(self) -> Result | None:
        """The urine result that sets the A stage."""
        return self.upcr or self.uacr


def silenced_by(snapshot: Snapshot) -> str | None:
    """Returns the reason, if any, why the patient is not even checked for an acute injury."""
    return (
        "died"
        if snapshot.has_died
        else "child"
        if is_child(snapshot)
        else "dialysis"
        if is_on_dialysis(snapshot)
        else None
    )


def kidney_findings(snapshot: Snapshot, risk: float | None, region: Region) -> KidneyFindings:
    if silent := silenced_by(snapshot):
        return KidneyFindings(silent=silent, urgent=_urgent(snapshot, ckd=True) if silent == "dialysis" else ())
    egfr, uacr = staging_egfr(snapshot), snapshot.latest("uacr", STAGING_AGE)
    hospice = snapshot.has("hospice")
    if injury := aki.current_injury(snapshot):
        return KidneyFindings(egfr, uacr, injury=injury, urgent=_urgent(snapshot, ckd=True), hospice=hospice)
    if snapshot.ever_had("kidney_transplant"):
        return KidneyFindings(egfr, uacr, silent="transplant", urgent=_urgent(snapshot, ckd=True), hospice=hospice)
    if is_pregnant(snapshot):
        return KidneyFindings(egfr, uacr, silent="pregnant", urgent=_urgent(snapshot, ckd=False), hospice=hospice)

    injuries = aki.recent_injuries(snapshot)
    upcr = staging_upcr(snapshot, uacr)
    ratio = upcr or uacr
    gs, as_ = kdigo.g_stages(egfr), kdigo.a_stages(ratio)
    diagnosed = snapshot.has("ckd")
    ckd = diagnosed or is_low(egfr) or is_raised(ratio)
    risk_factors = tuple(filter(snapshot.has, ("diabetes", "hypertension")))
    tier = None
    if ckd and (egfr or ratio):
        (best, checks), (worst, _) = kdigo.heat_map(gs[0], as_[0]), kdigo.heat_map(gs[-1], as_[-1])
        tier = Tier(best, None if risk is None else kdigo.model_tier(risk), best < worst, checks)
    stays_low = _persists(snapshot, "egfr", is_low)
    fell_from = egfr_trend.steep_fall(snapshot, HISTORY) if is_low(egfr) else None
    is_explained = stays_low or (diagnosed and _fits_the_diagnosis(snapshot, egfr))
    uncompared = bool(egfr and is_low(egfr) and not (is_explained or aki.has_baseline(snapshot, egfr.time)))
    in_hospital = any(result and snapshot.setting(result.time) for result in (egfr, ratio))
    # KFRE is for a stable eGFR.
    unstable = injuries or (uncompared and in_hospital) or (egfr and fell_from and egfr.time - fell_from.time <= YEAR)
    kfre_2y, kfre_5y = (None, None) if unstable else _kidney_failure_risk(snapshot, egfr, uacr, region)
    return KidneyFindings(
        egfr,
        uacr,
        upcr,
        g=gs[0] if len(gs) == 1 else None,
        a=as_[0] if len(as_) == 1 else None,
        ckd=ckd,
        diagnosed=diagnosed,
        chronic=diagnosed or stays_low or _persists(snapshot, "upcr" if upcr else "uacr", is_raised),
        may_be_acute=uncompared or fell_from is not None,
        fell_from=fell_from,
        after_aki=bool(injuries),
        in_hospital=in_hospital,
        tier=tier,
        kfre_2y=kfre_2y,
        kfre_5y=kfre_5y,
        kfre_region=region if kfre_5y is not None else None,
        risk_factors=risk_factors,
        slope=egfr_trend.slope(snapshot),
        urgent=_urgent(snapshot, ckd=ckd),
        dipstick=follow_up.unconfirmed_dipstick(snapshot),
        unchecked_injury=follow_up.unchecked_injury(snapshot),
        hospice=hospice,
    )


def staging_egfr(snapshot: Snapshot) -> Result | None:
    """KDIGO stages by creatinine and cystatin C together where both were measured."""
    egfr = snapshot.latest("egfr", STAGING_AGE)
    if egfr is None or (creatinine := egfr.parts[0]).analyte != "creatinine":
        return egfr
    for cystatin in snapshot.results("cystatin_c", STAGING_AGE):
        if abs(cystatin.time - creatinine.time) <= timedelta(days=1) and cystatin.comparator is None:
            return estimate_gfr(snapshot.person, creatinine, cystatin)
    return egfr


def staging_upcr(snapshot: Snapshot, uacr: Result | None) -> Result | None:
    upcr = snapshot.latest("upcr", STAGING_AGE)
    if upcr is None or uacr is None:
        return upcr
    return upcr if upcr.time - uacr.time > aki.WEEK and kdigo.a_stages(upcr)[0] > kdigo.a_stages(uacr)[0] else None


def _fits_the_diagnosis(snapshot: Snapshot, egfr: Result | None) -> bool:
    """Whether the recorded stage of CKD explains an eGFR that has nothing to compare with."""
    lowest = next((limit for name, limit in LOWEST_EGFR_OF.items() if snapshot.has(name)), kdigo.G_STAGES["G3b"])
    return kdigo.egfr_ends(egfr)[1] >= lowest


def _urgent(snapshot: Snapshot, *, ckd: bool) -> tuple[Result, ...]:
    """The last week's results that cannot wait. Acidosis and anemia count where CKD care would call them routine."""
    if snapshot.has("hospice"):
        return ()
    potassium = snapshot.latest("potassium", aki.WEEK)
    high = [potassium] if potassium and potassium.is_at_least(HIGH_POTASSIUM) else []
    low = [r for name, limit in TOO_LOW.items() if ckd and (r := snapshot.latest(name, aki.WEEK)) and r.is_below(limit)]
    return (*high, *low)


def is_low(egfr: Result | None) -> bool:
    return kdigo.egfr_ends(egfr)[1] < kdigo.G_STAGES["G2"]


def is_raised(uacr: Result | None) -> bool:
    return kdigo.a_stages(uacr)[0] != "A1"


def _persists(snapshot: Snapshot, analyte: str, is_abnormal: Callable[[Result], bool]) -> bool:
    """Whether there are two abnormal results at least 90 days apart, with no normal one between or since."""
    if not ((newest := snapshot.latest(analyte, HISTORY)) and is_abnormal(newest)):
        return False
    history = History(snapshot, analyte, HISTORY)
    abnormal = history.where(is_abnormal)
    since = 0 if abnormal.all() else len(abnormal) - int(abnormal[::-1].argmin())
    return newest.time - history[since].time >= CHRONIC


def _kidney_failure_risk(
    snapshot: Snapshot, egfr: Result | None, uacr: Result | None, region: Region
) -> tuple[float, float] | tuple[None, None]:
    if not (egfr and uacr and snapshot.age and snapshot.sex and is_low(egfr)):
        return None, None
    if egfr.comparator or uacr.comparator or uacr.value == 0:
        return None, None
    patient = (snapshot.age, snapshot.sex, egfr.value, uacr.value)
    return kfre(*patient, years=2, region=region), kfre(*patient, years=5, region=region)
