"""What the kidney rules find in a chart. They run whether or not a model scored it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import timedelta

from labcue.clinical import aki, kdigo, trend
from labcue.clinical.derived import estimate_gfr
from labcue.clinical.kfre import Region, kfre
from labcue.clinical.populations import is_child, is_on_dialysis, is_pregnant
from labcue.clinical.results import Result
from labcue.clinical.snapshot import Snapshot

YEAR = timedelta(days=365)
STAGING_AGE = 2 * YEAR
CHRONIC = timedelta(days=90)
# KDIGO 2024: repeat within a day from the first, act at once from the second (mmol/L).
HIGH_POTASSIUM, URGENT_POTASSIUM = 6.0, 6.5
# Our own limits, below which a tablet is no answer (mmol/L, g/dL).
TOO_LOW = {"bicarbonate": 12, "hemoglobin": 7}

# What the rules read, and how far back.
ANALYTES = ("creatinine", "egfr_reported", "cystatin_c", "uacr", "urine_albumin", "urine_creatinine")
HISTORY = 5 * YEAR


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


@dataclass(frozen=True, slots=True)
class KidneyFindings:
    egfr: Result | None = None
    uacr: Result | None = None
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
    end_stage: bool = False
    tier: Tier | None = None
    kfre_2y: float | None = None
    kfre_5y: float | None = None
    kfre_region: Region | None = None
    # Conditions that call for yearly tests even without CKD.
    risk_factors: tuple[str, ...] = ()
    # Of eGFR, per year.
    slope: float | None = None
    urgent: tuple[Result, ...] = ()
    # Hospice care silences every suggestion.
    hospice: bool = False
    # Why nothing is advised at all.
    silent: str | None = None


def silenced_by(chart: Snapshot) -> str | None:
    """Why not even an acute injury is looked for."""
    return "died" if chart.has_died else "child" if is_child(chart) else "dialysis" if is_on_dialysis(chart) else None


def kidney_findings(chart: Snapshot, risk: float | None, region: Region) -> KidneyFindings:
    if silent := silenced_by(chart):
        return KidneyFindings(silent=silent)
    egfr, uacr = _staging_egfr(chart), chart.latest("uacr", STAGING_AGE)
    hospice = chart.has("hospice")
    if injury := aki.current_injury(chart):
        end_stage = chart.has("end_stage_kidney")
        return KidneyFindings(
            egfr, uacr, injury=injury, end_stage=end_stage, urgent=_urgent(chart, ckd=False), hospice=hospice
        )
    if chart.ever_had("kidney_transplant"):
        return KidneyFindings(egfr, uacr, silent="transplant")
    if is_pregnant(chart):
        return KidneyFindings(egfr, uacr, silent="pregnant")

    injuries = aki.recent_injuries(chart)
    gs, as_ = kdigo.g_stages(egfr), kdigo.a_stages(uacr)
    diagnosed = chart.has("ckd")
    ckd = diagnosed or is_low(egfr) or is_raised(uacr)
    risk_factors = tuple(filter(chart.has, ("diabetes", "hypertension")))
    tier = None
    if ckd and (egfr or uacr):
        (best, checks), (worst, _) = kdigo.heat_map(gs[0], as_[0]), kdigo.heat_map(gs[-1], as_[-1])
        tier = Tier(best, None if risk is None else kdigo.model_tier(risk), best < worst, checks)
    stays_low = _persists(chart.results("egfr", HISTORY), is_low)
    fell_from = trend.steep_fall(chart, HISTORY) if is_low(egfr) else None
    uncompared = bool(egfr and is_low(egfr) and not (diagnosed or stays_low or aki.has_baseline(chart, egfr.time)))
    in_hospital = any(result and chart.setting(result.time) for result in (egfr, uacr))
    # KFRE is for a stable eGFR.
    unstable = injuries or (uncompared and in_hospital) or (egfr and fell_from and egfr.time - fell_from.time <= YEAR)
    kfre_2y, kfre_5y = (None, None) if unstable else _kidney_failure_risk(chart, egfr, uacr, region)
    return KidneyFindings(
        egfr,
        uacr,
        g=gs[0] if len(gs) == 1 else None,
        a=as_[0] if len(as_) == 1 else None,
        ckd=ckd,
        diagnosed=diagnosed,
        chronic=diagnosed or stays_low or _persists(chart.results("uacr", HISTORY), is_raised),
        may_be_acute=uncompared or fell_from is not None,
        fell_from=fell_from,
        after_aki=bool(injuries),
        in_hospital=in_hospital,
        tier=tier,
        kfre_2y=kfre_2y,
        kfre_5y=kfre_5y,
        kfre_region=region if kfre_5y is not None else None,
        risk_factors=risk_factors,
        slope=trend.slope(chart),
        urgent=_urgent(chart, ckd=ckd),
        hospice=hospice,
    )


def _staging_egfr(chart: Snapshot) -> Result | None:
    """KDIGO stages by creatinine and cystatin C together where both were measured."""
    egfr = chart.latest("egfr", STAGING_AGE)
    if egfr is None or (creatinine := egfr.parts[0]).analyte != "creatinine":
        return egfr
    for cystatin in chart.results("cystatin_c", STAGING_AGE):
        if abs(cystatin.time - creatinine.time) <= timedelta(days=1) and cystatin.comparator is None:
            return estimate_gfr(chart.chart.person, creatinine, cystatin)
    return egfr


def _urgent(chart: Snapshot, *, ckd: bool) -> tuple[Result, ...]:
    """Of the last week. Acidosis and anemia only where the card would otherwise treat them as routine."""
    if chart.has("hospice"):
        return ()
    potassium = chart.latest("potassium", aki.WEEK)
    high = (
        [potassium]
        if potassium and potassium.value >= HIGH_POTASSIUM and potassium.comparator not in ("<", "<=")
        else []
    )
    low = [r for name, limit in TOO_LOW.items() if ckd and (r := chart.latest(name, aki.WEEK)) and r.is_below(limit)]
    return (*high, *low)


def is_low(egfr: Result | None) -> bool:
    return kdigo.g_stages(egfr)[0] not in ("G1", "G2")


def is_raised(uacr: Result | None) -> bool:
    return kdigo.a_stages(uacr)[0] != "A1"


def _persists(newest_first: Iterable[Result], is_abnormal: Callable[[Result], bool]) -> bool:
    """Two abnormal results at least 90 days apart, with no other kind between or since."""
    newest = None
    for result in newest_first:
        if not is_abnormal(result):
            return False
        newest = newest or result
        if newest.time - result.time >= CHRONIC:
            return True
    return False


def _kidney_failure_risk(
    chart: Snapshot, egfr: Result | None, uacr: Result | None, region: Region
) -> tuple[float, float] | tuple[None, None]:
    if not (egfr and uacr and chart.age and chart.sex and is_low(egfr)):
        return None, None
    if egfr.comparator or uacr.comparator or uacr.value == 0:
        return None, None
    patient = (chart.age, chart.sex, egfr.value, uacr.value)
    return kfre(*patient, years=2, region=region), kfre(*patient, years=5, region=region)
