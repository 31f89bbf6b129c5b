"""The Observations that tell of a pregnancy, each as the Condition that it amounts to."""

import re
from datetime import UTC, timedelta

from labcue.clinical.populations import LONGEST_PREGNANCY
from labcue.connectors.fhir import times
from labcue.connectors.fhir.views import Condition, Named, NamedCoding, Observation
from labcue.connectors.site import SNOMED

STATUSES = ("82810-3", "11449-6")
DUE_DATES = ("11778-8", "11779-6", "11780-4")
HCG_TESTS = (
    *("2106-3", "2110-5", "2112-1", "2116-2", "2118-8", "80384-1", "80385-8", "20994-0"),
    *("19080-1", "20415-6", "21198-7", "25372-4", "30243-0", "45194-8", "83086-9", "2111-3", "2119-6"),
)
GESTATIONAL_AGES = ("11884-4", "11885-1", "18185-9")
PREGNANCY_CODES = (*STATUSES, *DUE_DATES, *HCG_TESTS, *GESTATIONAL_AGES)

PREGNANT, POSSIBLY_PREGNANT, NOT_PREGNANT = (
    Named([NamedCoding(SNOMED, code)]) for code in ("77386006", "102874004", "60001007")
)
# From the due date to the end of the 42nd week.
OVERDUE = timedelta(weeks=2)
# Our own limit: a "not pregnant" of the first weeks does not end the pregnancy that a later due date tells of.
FROM_WEEK_8 = timedelta(weeks=32)
# Our own limit, in IU/L. Above it, a pregnancy is not ruled out.
NEGATIVE_HCG = 5
NEGATIVE_CODES = {"260385009", "260415000", "LA6577-6"}

_IU_PER_LITRE = re.compile(r"(m|milli)\[?i?[ue]\]?/ml|\[?i?[ue]\]?/l|", re.IGNORECASE)
_NUMBER = re.compile(r"\s*(?:<=?|≤|less than|lt)? ?(\d+(?:\.\d+)?) ?(\S*)\s*", re.IGNORECASE)
_NEGATIVE = re.compile(
    r"(?!.*\bpos)(.*\b(neg(ative?)?|not (detected|pregnant|performed|done)|non.?reactive)\b|\s*(no|nein|-)\s*$)",
    re.IGNORECASE | re.DOTALL,
)
_HCG = re.compile(r"\b(b|beta.?)?hcg\b|choriogonadotropin|pregnancy test|schwangerschaftstest", re.IGNORECASE)
_YES = re.compile(r"\s*(yes|ja|pos(itive?)?|pregnant)\s*", re.IGNORECASE)
_NO = re.compile(r"\s*(no|nein|not pregnant)\s*", re.IGNORECASE)


def pregnancy_code(observation: Observation) -> str | None:
    """The code counts under any system, and an hCG by its name too, since they can only withhold something."""
    codings = observation.code.coding if observation.code else []
    if listed := next((c.code for c in codings if c.code in PREGNANCY_CODES), None):
        return listed
    names = [observation.code and observation.code.text, *(coding.display for coding in codings)]
    return HCG_TESTS[0] if any(isinstance(name, str) and is_named_hcg(name) for name in names) else None


def is_named_hcg(name: str) -> bool:
    return bool(_HCG.search(name[:200]))


def as_condition(observation: Observation, code: str) -> Condition | None:
    """Returns None if it says nothing of a pregnancy. A negative test ends none: it may be too early, or wrong."""
    recorded = observation.effective or observation.issued
    if code in DUE_DATES:
        return _from_due_date(times.parse(observation.valueDateTime, UTC), times.parse(recorded, UTC))
    finding = (
        _status(observation) if code in STATUSES else _hcg(observation) if code in HCG_TESTS else POSSIBLY_PREGNANT
    )
    return Condition(code=finding, recordedDate=recorded) if finding else None


def _from_due_date(due: times.Span | None, recorded: times.Span | None) -> Condition | None:
    if due is None or (recorded and due.first - recorded.first > LONGEST_PREGNANCY):
        return None
    onset = min(when for when in (due.first - FROM_WEEK_8, recorded and recorded.first) if when)
    return Condition(
        code=PREGNANT,
        recordedDate=(recorded.first if recorded else due.first - LONGEST_PREGNANCY).isoformat(),
        onsetDateTime=onset.isoformat(),
        abatementDateTime=(due.last + OVERDUE).isoformat(),
    )


def _answer(observation: Observation) -> Named | None:
    return observation.valueCodeableConcept or (Named(text=text) if (text := observation.valueString) else None)


def _status(observation: Observation) -> Named | None:
    if observation.valueBoolean is not None:
        return PREGNANT if observation.valueBoolean else NOT_PREGNANT
    answer = _answer(observation)
    if answer and _YES.fullmatch(answer.name):
        return PREGNANT
    return NOT_PREGNANT if answer and _NO.fullmatch(answer.name) else answer


def _hcg(observation: Observation) -> Named | None:
    """Any result that is not plainly negative makes a pregnancy possible. A tumour can raise hCG too."""
    if (quantity := observation.valueQuantity) and quantity.value is not None:
        units = [unit for unit in (quantity.code, quantity.unit) if unit] or [""]
        is_negative = quantity.comparator not in (">", ">=") and any(_is_low(quantity.value, unit) for unit in units)
    elif answer := _answer(observation):
        number = _NUMBER.fullmatch(answer.name)
        is_negative = _is_low(float(number[1]), number[2]) if number else bool(_NEGATIVE.match(answer.name))
        is_negative |= any(coding.code in NEGATIVE_CODES for coding in answer.coding)
    else:
        is_negative = not observation.valueBoolean and (observation.valueInteger or 0) <= NEGATIVE_HCG
    return None if is_negative else POSSIBLY_PREGNANT


def _is_low(hcg: float, unit: str) -> bool:
    return hcg == 0 or (hcg <= NEGATIVE_HCG and bool(_IU_PER_LITRE.fullmatch(unit)))
