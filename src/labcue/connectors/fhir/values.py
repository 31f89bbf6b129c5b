"""The number, bound and unit of an Observation or component, whichever value[x] carries them."""

import re
from functools import lru_cache

import msgspec

from labcue.clinical import dipstick
from labcue.clinical.analytes import Analyte
from labcue.clinical.results import Canonical, Comparator, Fault, NoValue, canonical
from labcue.connectors.fhir.views import Component, Quantity, Range, Ratio
from labcue.connectors.site import Mapped

COMPARATORS: dict[str | None, Comparator] = {"<": "<", "<=": "<=", ">=": ">=", ">": ">"}
# The longer signs first, for a regular expression.
BOUNDS: dict[str, Comparator] = {
    "<=": "<=",
    ">=": ">=",
    "<": "<",
    ">": ">",
    "≤": "<=",
    "≥": ">=",
    "less than": "<",
    "greater than": ">",
    "lt": "<",
    "gt": ">",
    "le": "<=",
    "ge": ">=",
}
# A lab's flag after a number or its unit: "H", "(LL)", "*", "high", an arrow.
_FLAG = re.compile(
    r"(?:^|\s)[(\[*!]*(?:c?hh?|c?ll?|a|n|\+{1,3}|hi|lo|high|low|crit|critical|[*!↑↓])[)\]*!↑↓]*$", re.IGNORECASE
)

# A comma before three digits could be a decimal or a thousands mark, and is left as it is.
_DECIMAL_COMMA = re.compile(r"^([<>=≤≥ ]*\d+),(?=\d\d?(?![\d.,]))")
# "<14.", "LESS THAN 0.3.", "7.2 K/uL", "<40*.  A remark."
_TEXT = re.compile(
    rf"({'|'.join(BOUNDS)})? ?(\d+(?:\.\d+)?|\.\d+)(?![\d,]|\.\d) ?(?:\*?\.?|\*?\. .*|([^\s*.].*?)\.?)",
    re.IGNORECASE,
)


# SNOMED CT's findings for a urine protein test, and its qualifiers.
DIPSTICK_CODES: dict[str | None, str] = {
    **dict.fromkeys(("167273002", "167274008", "260385009", "260415000", "260405006"), "negative"),
    **dict.fromkeys(("167275009", "167276005", "167277001", "167278006"), "positive"),
    **dict.fromkeys(("10828004", "260373001", "260347006", "260348001", "260349009", "260350009"), "positive"),
}

# The number, its bound, and its unit.
Value = tuple[float, Comparator | None, str | None]


def canonical_value(part: Component, mapped: Mapped) -> Canonical | NoValue:
    value = _read_dipstick(part, mapped) if mapped.analyte.name == dipstick.DIPSTICK else _read(part, mapped)
    return value if isinstance(value, NoValue) else canonical(mapped.analyte, *value)


@lru_cache(maxsize=32768)
def canonical_quantity(quantity: Quantity, mapped: Mapped) -> Canonical | NoValue:
    """The same for a part that has a number. A lab reports the same few values again and again."""
    return canonical_value(Component(valueQuantity=quantity), mapped)


def _read(part: Component, mapped: Mapped) -> Value | NoValue:
    if (quantity := part.valueQuantity) and quantity.value is not None:
        comparator = COMPARATORS.get(quantity.comparator)
        if comparator is None and quantity.comparator is not None:
            return NoValue(Fault.MALFORMED, f"comparator {quantity.comparator[:10]!r}")
        unit = _stated_unit(mapped.analyte, quantity.code, quantity.unit)
        return unit if isinstance(unit, NoValue) else (quantity.value, comparator, unit or mapped.unit)
    if text := part.valueString or (part.valueCodeableConcept and part.valueCodeableConcept.text):
        return _from_text(text, part, mapped)
    if part.valueRatio:
        return _from_ratio(part.valueRatio)
    if part.valueInteger is not None:
        return (float(max(-(10**30), min(part.valueInteger, 10**30))), None, mapped.unit)
    return NoValue(Fault.NO_VALUE, "a range" if part.valueRange else "")


def _read_dipstick(part: Component, mapped: Mapped) -> Value | NoValue:
    concept, quantity = part.valueCodeableConcept, part.valueQuantity
    texts = (
        [part.valueString, *(DIPSTICK_CODES.get(c.code) for c in concept.coding), concept.name]
        if concept
        else [part.valueString]
    )
    if quantity and quantity.value is not None:
        texts.append(
            f"{quantity.comparator or ''}{quantity.value:g}{quantity.unit or quantity.code or mapped.unit or ''}"
        )
    for text in filter(None, texts):
        if (reading := dipstick.reading(text)) is not None:
            return reading, None, None
    return NoValue(Fault.TEXT_VALUE if any(texts) else Fault.NO_VALUE)


@lru_cache(maxsize=4096)
def _stated_unit(analyte: Analyte, *spellings: str | None) -> str | NoValue | None:
    stated = [unit for unit in spellings if unit and unit.strip()]
    known = {conversion: unit for unit in stated if (conversion := analyte.conversion(unit))}
    if len(known) > 1:
        return NoValue(Fault.CONFLICTING_UNITS, " and ".join(repr(unit[:40]) for unit in stated))
    return next(iter(known.values() or stated), None)


def _from_text(text: str, part: Component, mapped: Mapped) -> Value | NoValue:
    match = _TEXT.fullmatch(_DECIMAL_COMMA.sub(r"\1.", " ".join(text[:500].split())))
    if match is None or (written := unit_after_number(match[3] or "", mapped.analyte)) is None:
        return NoValue(Fault.TEXT_VALUE, repr(text[:40]))
    comparator = BOUNDS.get((match[1] or "").lower())
    # HL7 v2 states a unit beside a text too.
    stated = part.valueQuantity and _stated_unit(mapped.analyte, part.valueQuantity.code, part.valueQuantity.unit)
    if isinstance(stated, NoValue):
        return stated
    unit = written or stated or mapped.unit
    if not unit:
        # valueString has no place for a unit. Labs send most bounds that way, and some EHRs every number.
        unit = _range_unit(part, mapped.analyte) or (comparator and mapped.bound_unit)
    return (float(match[2]), comparator, unit)


def unit_after_number(rest: str, analyte: Analyte) -> str | None:
    """The unit in the text that follows a number, without the lab's flag. None if it is some other text."""
    return next((unit for unit in (rest, _FLAG.sub("", rest)) if not unit or analyte.conversion(unit)), None)


def _range_unit(part: Component, analyte: Analyte) -> str | None:
    try:
        ranges = msgspec.json.decode(part.referenceRange, type=list[Range])
    except msgspec.ValidationError:
        return None
    units = [unit for r in ranges for end in (r.low, r.high) if end for unit in (end.code, end.unit) if unit]
    return next((unit for unit in units if analyte.conversion(unit)), units[0] if units else None)


def _from_ratio(ratio: Ratio) -> Value | NoValue:
    top, bottom = ratio.numerator, ratio.denominator
    if not (top and bottom and top.value is not None and bottom.value) or bottom.comparator:
        return NoValue(Fault.NO_VALUE, "an incomplete ratio")
    if top.comparator is not None and top.comparator not in COMPARATORS:
        return NoValue(Fault.MALFORMED, f"comparator {top.comparator[:10]!r}")
    units = top.code or top.unit, bottom.code or bottom.unit
    unit = f"{units[0]}/{units[1]}" if all(units) else None
    return (top.value / bottom.value, COMPARATORS.get(top.comparator), unit)
