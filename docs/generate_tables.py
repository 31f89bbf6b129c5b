"""Rewrites the rule tables in the docs from the tables that labcue runs: `python docs/generate_tables.py`.

In a page, a table stands between the lines `<!-- generated: NAME -->` and `<!-- end generated -->`.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timedelta
from pathlib import Path

from labcue.clinical import kdigo
from labcue.clinical.analytes import ANALYTES
from labcue.clinical.drug_findings import COUNTS_AT_START, COUNTS_FOR, label, words
from labcue.clinical.drug_table import DRUGS, Drug, Finding, Level
from labcue.clinical.orders import ORDERS
from labcue.services.kidney.care_gaps import HEMOGLOBIN_DAYS
from labcue.services.labs.rows import Amount, Row, rows_in_use
from labcue.services.mortality import indicators

# The first row is the header.
Table = Iterator[Sequence[str]]

DOCS = Path(__file__).parent
BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end generated -->)", re.DOTALL)

TIMES = {1: "once", 2: "twice", 3: "three times", 4: "four times"}
MEASURES = {"egfr": "eGFR", "clearance": "CrCl"}
FINDINGS = {
    "aki": "AKI",
    "dialysis": "dialysis",
    "pregnancy": "pregnancy",
    "twice": "two such drugs",
    "frail": "two of these: creatinine from 1.5 mg/dL, age from 80, weight up to 60 kg",
    "has": "{}",
    "lately": "{} within 90 days",
    "ever": "{} (ever)",
    "with": "taken with {}",
}
ONLY_WITH = {
    None: "",
    "aki": ", with acute kidney injury",
    "digoxin": ", while digoxin is taken",
    "no_earlier": ", if it is newly so high",
}


def critical_results() -> Table:
    yield "Rule", "Limit", "Level", "Worse by", "Every result", "Reminder after", "Source"
    for name, row in rows_in_use({}).items():
        limit, level = _limit(row), "`critical`" if row.notify else "`abnormal`"
        if row.part_of:
            yield f"`{name}`, part of `{row.part_of}`", limit, level, "", "", "", row.source
        else:
            reminder = _time(row.repeat_within) if row.repeat_within else ""
            yield f"`{name}`", limit, level, _step(row), "yes" if row.every_result else "", reminder, row.source


def drug_checks() -> Table:
    yield "Drug", "Avoid", "Do not start", "Check the dose"
    for drug in DRUGS.values():
        cells = [_findings(drug, level) for level in (Level.AVOID, Level.DO_NOT_START, Level.CHECK_DOSE)]
        if any(cells):
            yield drug.title, *cells


def drug_sources() -> Table:
    yield "Row", "Drug", "Source", "Further advice on the card"
    for name, drug in DRUGS.items():
        if drug.findings:
            yield f"`{name}`", drug.title, drug.source, drug.note


def result_ages() -> Table:
    yield "Result", "For a drug that is taken", "For a new drug"
    for name, at_start in COUNTS_AT_START.items():
        yield _measure(name), _time(COUNTS_FOR[name]) if name in COUNTS_FOR else "not used", _time(at_start)


def needed_results() -> Table:
    yield "Drug", "Results needed to start it"
    yield from ((drug.title, _needs(drug)) for drug in DRUGS.values() if drug.needs)


def offer_checks() -> Table:
    yield "Name", "Offered as", "Also withheld for", "Results needed"
    for name, order in ORDERS.items():
        if order.kind == "drug":
            yield f"`{name}`", order.text, _findings(DRUGS[name], Level.DO_NOT_OFFER), _needs(DRUGS[name])


def hemoglobin_intervals() -> Table:
    yield "Stage", "Hemoglobin is due after"
    yield from ((stage, f"{days} days") for stage, days in HEMOGLOBIN_DAYS.items())


def orders() -> Table:
    yield "Name", "Kind", "Order", "Default codes"
    for name, order in ORDERS.items():
        codes = {"LOINC": order.loinc, "SNOMED CT": order.snomed, "RxNorm": order.rxnorm, "ATC": order.atc}
        coded = ", ".join(f"{system} {code}" for system, code in codes.items() if code)
        yield f"`{name}`", order.kind, order.text, coded or "none"


def analytes() -> Table:
    yield "Name", "Test", "Canonical unit", "Possible values"
    for name, analyte in ANALYTES.items():
        yield f"`{name}`", analyte.label, f"`{analyte.unit}`", f"{analyte.lowest:,.9g} to {analyte.highest:,.9g}"


def kdigo_grid() -> Table:
    yield "Stage", "eGFR", *kdigo.A_STAGES
    above = None
    for stage, lowest in kdigo.G_STAGES.items():
        span = f"from {lowest}" if above is None else f"{lowest} to {above - 1}" if lowest > 0 else f"below {above}"
        yield stage, span, *(f"tier {tier}, {TIMES[checks]} a year" for tier, checks in kdigo.HEAT_MAP[stage])
        above = lowest


def tiers() -> Table:
    yield "Tier", "KDIGO risk category", "Model's ten-year risk"
    second, third, fourth = (f"{limit:.0%}" for limit in kdigo.MODEL_TIER_LIMITS)
    risks = f"below {second}", f"{second} to below {third}", f"{third} to {fourth}", f"above {fourth}"
    for (tier, category), risk in zip(kdigo.RISK_CATEGORIES.items(), risks, strict=True):
        yield str(tier), category, risk


def serious_illnesses() -> Table:
    yield "Illness", "Counts"
    # The rule itself adds metastases and dialysis to its table.
    for title in ("metastatic cancer", *indicators.ADVANCED.values(), "dialysis"):
        yield title, "by itself"
    for title, (_, signs) in indicators.CHRONIC.items():
        yield title, f"with one of: {', '.join(indicators.DECLINE[sign] for sign in signs)}"


TABLES: dict[str, Callable[[], Table]] = {
    table.__name__: table
    for table in (
        critical_results,
        drug_checks,
        drug_sources,
        result_ages,
        needed_results,
        offer_checks,
        hemoglobin_intervals,
        orders,
        analytes,
        kdigo_grid,
        tiers,
        serious_illnesses,
    )
}


def _limit(row: Row) -> str:
    tests = []
    if row.within and (change := row.rise or row.fall):
        tests.append(f"a {'rise' if row.rise else 'fall'} of {change.written} or more within {_time(row.within)}")
    if row.limit:
        tests.append(f"{'below' if row.below else 'above' if row.above else 'at least'} {row.limit.written}")
    return ", to ".join(tests) + ONLY_WITH[row.only_with]


def _step(row: Row) -> str:
    return row.worse_by.written if isinstance(row.worse_by, Amount) else f"a factor of {row.worse_by:g}"


def _findings(drug: Drug, level: Level) -> str:
    return "; ".join(_finding(finding) for finding in drug.findings if finding.level == level)


def _finding(finding: Finding) -> str:
    if limit := finding.limit:
        unit = "" if limit.measure in MEASURES else f" {ANALYTES[limit.measure].unit}"
        return f"{_measure(limit.measure)} {'above' if limit.is_upper else 'below'} {limit.value:,g}{unit}"
    return FINDINGS[finding.kind].format(" and ".join(words(name).removeprefix("past ") for name in finding.names))


def _needs(drug: Drug) -> str:
    return "; ".join(f"{_measure(name)} within {_time(within)}" for name, within in drug.needs.items())


def _measure(name: str) -> str:
    return MEASURES.get(name) or label(name)


def _time(span: timedelta) -> str:
    return f"{span.days} days" if span.days > 1 else f"{span / timedelta(hours=1):g} hours"


def _markdown(table: Table) -> str:
    def line(cells: Iterable[str]) -> str:
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"

    header, *rows = table
    return line(header) + "|---" * len(header) + "|\n" + "".join(map(line, rows))


def pages() -> list[Path]:
    return [page for page in sorted(DOCS.glob("*.md")) if BLOCK.search(page.read_text("utf-8"))]


def up_to_date(text: str) -> str:
    """Returns a page's text with each marked table written anew."""
    return BLOCK.sub(lambda block: f"{block[1]}\n{_markdown(TABLES[block[2]]())}\n{block[3]}", text)


def main() -> None:
    for page in pages():
        old = page.read_text("utf-8")
        if (new := up_to_date(old)) != old:
            page.write_text(new, "utf-8", newline="\n")
            print(f"Rewrote docs/{page.name}")


if __name__ == "__main__":
    main()
