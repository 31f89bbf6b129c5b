"""A chart from an export as news, with which a new site fills its store."""

from collections.abc import Iterator
from itertools import groupby

from labcue.clinical.analytes import ANALYTES
from labcue.clinical.chart import Chart
from labcue.clinical.dipstick import DIPSTICK
from labcue.clinical.results import NEVER, Result, Standing
from labcue.connectors.fhir.twins import OF_THE_STORE
from labcue.connectors.hl7.news import News, RecordNumber, short_hash
from labcue.connectors.site import LOINC
from labcue.json_object import Json


def news_of_chart(chart: Chart, number: RecordNumber) -> Iterator[News]:
    """Yields the measured results that stand, one draw at a time."""
    born, sex = chart.person.birth_date, chart.person.sex
    person = ({"birthDate": born.isoformat()} if born else {}) | ({"gender": sex} if sex else {})
    results = [r for its in chart.results.values() for r in its if not r.parts and r.replaced == NEVER]
    coded = sorted((r for r in results if ANALYTES[r.analyte].loinc), key=lambda result: (result.time, result.analyte))
    for time, draw in groupby(coded, lambda result: result.time):
        # Whatever a message says of the person counts more.
        yield News(number, sent=0, latest=time.timestamp(), person=person, past=list(map(_observation, draw)))


def _observation(result: Result) -> Json:
    """The value is in the lab's own unit again, since some limits are rounded differently in each."""
    analyte = ANALYTES[result.analyte]
    factor, offset = analyte.conversion_by(result.factor) if result.factor in analyte.other_units else (1, 0)
    unit = analyte.other_units.get(result.factor, analyte.unit)
    quantity = {
        "value": float(f"{(result.value - offset) / factor:.8g}"),
        "unit": unit,
        "comparator": result.comparator,
    }
    return {
        "id": f"{OF_THE_STORE}past.{short_hash(result.analyte, result.time.timestamp(), result.value)}",
        "status": Standing(result.standing).name.lower(),
        "code": {"coding": [{"system": LOINC[0], "code": analyte.loinc[0]}]},
        "effectiveDateTime": result.time.isoformat(),
        "issued": max(result.known, result.time).isoformat(),
        **(
            {"valueString": "positive" if result.value else "negative"}
            if analyte.name == DIPSTICK
            else {"valueQuantity": quantity}
        ),
    }
