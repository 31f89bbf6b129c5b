"""Builds Charts from one patient's rows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from typing import Any

from labcue.clinical.care import Kind
from labcue.clinical.chart import DIAGNOSES, ENCOUNTERS, Chart, Diagnosis, Stated, build_chart, future_from
from labcue.clinical.person import OLDEST, Person
from labcue.clinical.results import ALWAYS
from labcue.clinical.stays import Stay
from labcue.connectors.cohort.ledger import Ledger
from labcue.connectors.fhir.times import Span
from labcue.connectors.tables import cells
from labcue.connectors.tables.results import results_of
from labcue.connectors.tables.row import Row
from labcue.errors import InputError

NEVER_IN_TABLES = frozenset(map(str, Kind))
COUNTS = ("admissions", "visits")
# A long table gives the care setting at each draw. That setting lasts until the next draw, and at most this long.
MAX_STAY = timedelta(hours=24)

# The earliest and the latest possible date of birth.
BirthRange = tuple[date, date]


def in_order(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (row.time.first if row.time else ALWAYS, row.place))


def wide_charts(
    patient: str, rows: list[Row], now: datetime, at: datetime | None, ledger: Ledger
) -> Iterator[tuple[Row, Chart, datetime]]:
    """Yields each row with its chart and the time of its assessment. Earlier rows give a chart its history."""
    dated = in_order([row for row in rows if row.time])
    for row in rows:
        if row.time is None:
            time = Span(at or now, at or now)
            person, facts = _person(row, _birth_range(row, time.first)), _facts(row, ALWAYS)
            entries, stays = results_of(row, time, ledger), _stays([(row, time)])
            yield row, build_chart(patient, person, entries, stays=stays, **facts), time.last
    if dated:
        yield from _with_history(patient, dated, max(now, at or now), at, ledger)


def _with_history(
    patient: str, rows: list[Row], now: datetime, at: datetime | None, ledger: Ledger
) -> Iterator[tuple[Row, Chart, datetime]]:
    timed = [(row, row.time, list(results_of(row, row.time, ledger))) for row in rows if row.time]
    limit = future_from((time.first for _, time, _ in timed), now)
    ranges = [_birth_range(row, time.last) for row, time, _ in timed]
    born, sharing = _agreeing(ranges), Counter(time.first for _, time, _ in timed)
    stays, by_person = _stays([(row, time) for row, time, _ in timed]), dict[Person, Chart]()
    wanted = [max(0, sum(time.last <= at for _, time, _ in timed) - 1)] if at else range(len(timed))
    for n in wanted:
        row, time, _ = timed[n]
        person, facts = _person(row, born[n]), _facts(row, time.first)
        if sharing[time.first] == 1 and (shared := by_person.get(person)):
            chart = shared.with_statements(**facts)
        else:
            # Rows with the same time, such as two draws on one day, each get a chart without the other's results.
            entries = [e for r, t, results in timed if r is row or t.first != time.first for e in results]
            chart = build_chart(patient, person, entries, stays=stays, now=limit, **facts)
            by_person |= {person: chart} if sharing[time.first] == 1 else {}
        yield row, chart, at or time.last
    ledger.passed_over.update({"rows that only give history for --at": len(timed) - 1} if at and len(timed) > 1 else {})


def long_chart(patient: str, rows: list[Row], now: datetime, ledger: Ledger) -> Chart:
    """Builds one chart from a long table's rows. An age without a time is the age at the patient's first result."""
    timed = [(row, row.time) for row in rows if row.time]
    first = timed[0][1].last if timed else now
    ranges = [born for row in rows if (born := _birth_range(row, row.time.last if row.time else first))]
    sexes = {sex for row in rows if (sex := row.word("sex", cells.SEXES))}
    if len(sexes) > 1 or len({row.day("birth_date") for row in rows} - {None}) > 1:
        raise InputError(f"{rows[0].table.path}: the patient of line {rows[0].place[1]} has two sexes or birth dates")
    born = _intersection(ranges) or next(iter(ranges), None)
    all_facts = [_facts(row, row.time.first if row.time else ALWAYS) for row in rows]
    statements = [facts["stated"] for facts in all_facts]
    stated = Stated(
        frozenset().union(*(statement.conditions for statement in statements)),
        [entry for statement in statements for entry in statement.counts],
    )
    ends = [*(time.first - timedelta(seconds=1) for _, time in timed[1:]), None]
    lasting = [
        (row, Span(time.first, max(time.first, min(end or time.first + MAX_STAY, time.first + MAX_STAY))))
        for (row, time), end in zip(timed, ends, strict=False)
    ]
    return build_chart(
        patient,
        Person(_middle(born), next(iter(sexes), None)),
        [entry for row in rows for entry in results_of(row, row.time, ledger)],
        diagnoses=[entry for facts in all_facts for entry in facts["diagnoses"]],
        stays=_stays(lasting),
        stated=stated,
        unknown=frozenset.intersection(*(facts["unknown"] for facts in all_facts)),
        now=future_from((time.first for _, time in timed), now),
    )


def _facts(row: Row, known: datetime) -> dict[str, Any]:
    """Reads a row's conditions and encounter counts. An empty condition cell means unknown, and not absent."""
    flags = {n[10:]: flag for n in row.table.conditions if (flag := row.word(n, cells.FLAGS)) is not None}
    counts = [(name, known, int(count)) for name in COUNTS if (count := row.number(name)) is not None]
    has_stays = counts or row.cell("setting") is not None
    present = frozenset(name for name, flag in flags.items() if flag)
    onset = None if known is ALWAYS else known
    return {
        "diagnoses": [Diagnosis(present, f"line {row.place[1]}", known, onset)] if present else [],
        "stated": Stated(frozenset(flags), counts),
        "unknown": NEVER_IN_TABLES.union(() if flags else [DIAGNOSES], () if has_stays else [ENCOUNTERS]),
    }


def _stays(timed: Sequence[tuple[Row, Span]]) -> list[Stay]:
    return [Stay(setting, *time) for row, time in timed if (setting := row.word("setting", cells.SETTINGS))]


def _person(row: Row, born: BirthRange | None) -> Person:
    sex = row.word("sex", cells.SEXES)
    return Person(_middle(born), sex)


def _birth_range(row: Row, time: datetime) -> BirthRange | None:
    if day := row.day("birth_date"):
        return day, day
    if (cell := row.cell("age")) is None:
        return None
    # A de-identified export has ">89" or "90+".
    age = row.measured("age", cell)
    if age is None or age.rest.lower() not in ("", "+", "y", "years") or age.value < 0:
        raise row.wrong("age", "is no age in years")
    if age.value > OLDEST:
        return None
    years = int(age.value) + {">": 1, "<": -1}.get(age.comparator or "", 0)
    # There is no 29 February in most years.
    day = time.date() - timedelta(days=(time.month, time.day) == (2, 29))
    return day.replace(year=day.year - years - 1) + timedelta(days=1), day.replace(year=day.year - years)


def _agreeing(ranges: Sequence[BirthRange | None]) -> list[BirthRange | None]:
    """Narrows each row's range to what its neighbours allow, for as long as their ages agree with it."""
    runs: list[tuple[BirthRange | None, list[BirthRange | None]]] = [(None, [])]
    for born in ranges:
        agreed, members = runs[-1]
        if (narrowed := _intersection([agreed, born])) or not born:
            members.append(born)
            runs[-1] = narrowed, members
        else:
            runs.append((born, [born]))
    return [born and agreed for agreed, members in runs for born in members]


def _intersection(ranges: Sequence[BirthRange | None]) -> BirthRange | None:
    if not (known := [born for born in ranges if born]):
        return None
    earliest, latest = max(born[0] for born in known), min(born[1] for born in known)
    return (earliest, latest) if earliest <= latest else None


def _middle(born: BirthRange | None) -> date | None:
    return born[0] + (born[1] - born[0]) / 2 if born else None
