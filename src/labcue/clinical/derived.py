"""Results that are computed from others: eGFR, the urine ratios, neutrophils, NLR, TSAT, BMI."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timedelta
from operator import add, attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from labcue.clinical import egfr
from labcue.clinical.analytes import ANALYTES
from labcue.clinical.person import ADULT, Person, Sex
from labcue.clinical.results import NEVER, Comparator, Result

Series = Mapping[str, list[Result]]

by_time = attrgetter("time")
DAY = timedelta(days=1)
OPPOSITE: dict[Comparator | None, Comparator | None] = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", None: None}


class Formula(NamedTuple):
    analyte: str
    first: str
    second: str
    compute: Callable[[float, float], float]
    divides: bool = True
    # How long before and after the first part the second may date. Zero means one specimen.
    reach: tuple[timedelta, timedelta] = (timedelta(0), timedelta(0))


def _count(share: float, wbc: float) -> float:
    return share * wbc / 100


# A manual differential reports segmented neutrophils and bands apart. Unlike FORMULAS, each of these may use the last.
DIFFERENTIAL = (
    Formula("bands_abs", "bands_pct", "wbc", _count, divides=False),
    Formula("neutrophils_abs", "segmented_abs", "bands_abs", add, divides=False),
    Formula("neutrophils_pct", "segmented_pct", "bands_pct", add, divides=False),
)
# Labs leave out the bands when they see none. So the segmented cells stand for all neutrophils, unless the draw also
# has one of these, which would show that they are only a part.
SEGMENTED_ALONE = {
    "neutrophils_abs": ("segmented_abs", ("neutrophils_abs", "neutrophils_pct", "bands_abs", "bands_pct")),
    "neutrophils_pct": ("segmented_pct", ("neutrophils_pct", "bands_abs", "bands_pct")),
}
# What else is read to complete a count.
STAND_INS = {
    "wbc": ("wbc_as_morphology",),
    "neutrophils_abs": ("segmented_abs", "bands_abs", "bands_pct"),
    "neutrophils_pct": ("segmented_pct", "bands_abs", "bands_pct"),
}

# A formula fills in only where no measured result, and no formula above it, covers the same draw.
FORMULAS = (
    Formula("uacr", "urine_albumin", "urine_creatinine", lambda albumin, creatinine: 100 * albumin / creatinine),
    Formula("upcr", "urine_protein", "urine_creatinine", lambda protein, creatinine: 100 * protein / creatinine),
    Formula("nlr", "neutrophils_abs", "lymphocytes_abs", lambda neutrophils, lymph: neutrophils / lymph),
    Formula("nlr", "neutrophils_pct", "lymphocytes_pct", lambda neutrophils, lymph: neutrophils / lymph),
    Formula("neutrophils_abs", "neutrophils_pct", "wbc", _count, divides=False),
    Formula("transferrin_saturation", "iron", "tibc", lambda iron, tibc: 100 * iron / tibc),
    Formula("bmi", "weight", "height", lambda kg, cm: kg / (cm / 100) ** 2, reach=(3 * 365 * DAY, DAY)),
)


def sources(analyte: str) -> tuple[str, ...]:
    """The measured analytes that can give this one."""
    if analyte == "egfr":
        return ("creatinine", "egfr_reported")
    own = [analyte] if ANALYTES[analyte].loinc else []
    direct = (*own, *(part for f in FORMULAS if f.analyte == analyte for part in (f.first, f.second)))
    return tuple(dict.fromkeys((*direct, *(other for name in direct for other in STAND_INS.get(name, ())))))


def history_of_sources(analyte: str, within: timedelta) -> dict[str, timedelta]:
    """How far back each source is read to give the analyte `within` a time. A height may be older than its weight."""
    older = {formula.second: formula.reach[0] for formula in FORMULAS if formula.analyte == analyte}
    return {name: within + older.get(name, timedelta(0)) for name in sources(analyte) or (analyte,)}


def is_main_source(analyte: str) -> bool:
    """A urine creatinine or a height is measured for many reasons, so on its own it implies no derived input.

    Nor does a remark on the morphology of white cells.
    """
    return analyte not in STAND_INS["wbc"] and not any(analyte == f.second and f.divides for f in FORMULAS)


def with_derived(measured: Series, person: Person) -> dict[str, list[Result]]:
    measured = _with_complete_counts(measured)
    series = dict(measured)
    for formula in FORMULAS:
        if formula.first in measured and formula.second in measured:
            existing = series.get(formula.analyte, [])
            series[formula.analyte] = _fill_in(existing, list(_apply(formula, measured)), timedelta(0))
    computed = [value for r in measured.get("creatinine", ()) if (value := estimate_gfr(person, r))]
    reported = [replace(r, analyte="egfr", parts=(r,)) for r in measured.get("egfr_reported", ())]
    series["egfr"] = _fill_in(computed, reported, DAY)
    return series


def _with_complete_counts(measured: Series) -> Series:
    series = dict(measured)

    def stand_in(analyte: str, other: str, rivals: tuple[str, ...]) -> None:
        if other in series:
            results = [_from_parts(analyte, r.value, r.comparator, (r,)) for r in series[other]]
            for rival in rivals:
                results = _until_known(series.get(rival, []), results, timedelta(0))
            series[analyte] = sorted([*series.get(analyte, []), *results], key=by_time)

    stand_in("wbc", "wbc_as_morphology", ("wbc",))
    if "segmented_abs" in series or "segmented_pct" in series:
        for formula in DIFFERENTIAL:
            if formula.first in series and formula.second in series:
                existing = series.get(formula.analyte, [])
                series[formula.analyte] = _fill_in(existing, list(_apply(formula, series)), timedelta(0))
        for analyte, (segmented, rivals) in SEGMENTED_ALONE.items():
            stand_in(analyte, segmented, rivals)
    return series


def estimate_gfr(person: Person, creatinine: Result, cystatin: Result | None = None) -> Result | None:
    """Without a sex the result is a span, and its value the middle."""
    age = person.age(creatinine.time)
    if age is None or age < ADULT:
        return None
    sexes: tuple[Sex, ...] = (person.sex,) if person.sex else ("female", "male")
    ends = sorted(
        egfr.from_creatinine_and_cystatin(creatinine.value, cystatin.value, age, sex)
        if cystatin
        else egfr.from_creatinine(creatinine.value, age, sex)
        for sex in sexes
    )
    parts = (creatinine, cystatin) if cystatin else (creatinine,)
    result = _from_parts("egfr", sum(ends) / len(ends), OPPOSITE[creatinine.comparator], parts)
    return result if person.sex else replace(result, span=(ends[0], ends[1]))


def between(results: list[Result], first: datetime, last: datetime) -> list[Result]:
    """The results drawn from `first` to `last`, of a list in order of time."""
    return results[bisect_left(results, first, key=by_time) : bisect_right(results, last, key=by_time)]


def _apply(formula: Formula, measured: Series) -> Iterator[Result]:
    before, after = formula.reach
    for first in measured[formula.first]:
        seconds = between(measured[formula.second], first.time - before, first.time + after)
        for second in seconds[-1:] if before else seconds:
            if not before and first.specimen and second.specimen and first.specimen != second.specimen:
                continue
            if formula.divides and second.value == 0:
                continue
            bounds = {first.comparator, OPPOSITE[second.comparator] if formula.divides else second.comparator}
            bounds.discard(None)
            value = float(f"{formula.compute(first.value, second.value):.9g}")
            # Two bounds that pull in opposite directions say nothing.
            if len(bounds) < 2 and ANALYTES[formula.analyte].is_possible(value):
                yield _from_parts(formula.analyte, value, next(iter(bounds), None), (first, second))


def _from_parts(
    analyte: str, value: float, bound: Comparator | None, parts: tuple[Result] | tuple[Result, Result]
) -> Result:
    """A result that is computed from one or two others."""
    first, last = parts[0], parts[-1]
    return Result(
        analyte,
        value,
        time=first.time,
        known=max(first.known, last.known),
        source=first.source,
        comparator=bound,
        standing=min(first.standing, last.standing),
        replaced=min(first.replaced, last.replaced),
        parts=(first.parts or (first,)) + (() if last is first else last.parts or (last,)),
    )


def _fill_in(preferred: list[Result], fallbacks: list[Result], same_draw: timedelta) -> list[Result]:
    return sorted([*preferred, *_until_known(preferred, fallbacks, same_draw)], key=by_time)


def _until_known(preferred: list[Result], fallbacks: list[Result], same_draw: timedelta) -> list[Result]:
    """Returns the fallbacks, each replaced as soon as a preferred result of the same draw is known."""
    kept = []
    for result in fallbacks:
        rivals = between(preferred, result.time - same_draw, result.time + same_draw)
        replaced = min(result.replaced, min((rival.known for rival in rivals), default=NEVER))
        if replaced > result.known:
            kept.append(replace(result, replaced=replaced))
    return kept
