"""The monitoring report's tables and charts, from its figures alone."""

from collections.abc import Callable, Iterator
from itertools import groupby
from math import nan
from pathlib import Path
from typing import Any

import pandas as pd

from labcue.json_object import Json
from labcue.services.cards.wording import label
from labcue.training.validation import plots
from labcue.training.validation.flow import REASONS
from labcue.training.validation.report import write_page
from labcue.training.validation.sections import Section
from labcue.training.validation.words import NONE, amount, between, decimal, percent

# Each column's heading, and its key with the way to write it.
Columns = dict[str, tuple[str, Callable[[Any], str]]]


def _count(value: int | None) -> str:
    return NONE if value is None else f"{value:,}"


def _counts(*keys: str) -> Columns:
    return {key.replace("_", " ").capitalize(): (key, _count) for key in keys}


MINUTES: Columns = {"Median minutes to answer": ("median_minutes", amount), "9 in 10 within": ("slow_minutes", amount)}
SCORES = _counts("assessments", "patients", "scored", "abstained", "not_applicable", "failed")
SCORES |= {"Mean risk": ("mean_risk", percent), "Flag rate": ("flag_rate", percent)}
CARDS = (
    _counts("shown", "quieted", "silent", "accepted", "overridden", "unanswered")
    | {"Accepted, of those shown": ("acceptance", percent)}
    | MINUTES
)
ALERTS = _counts("shown", "silent", "paged", "acknowledged", "dismissed", "withdrawn", "unanswered")
ALERTS |= {"Got worse": ("escalations", _count), "Paged again": ("reminders", _count)} | MINUTES
RESULTS = _counts("results") | {
    "Below the range": ("low", percent),
    "Above it": ("high", percent),
    "Set aside": ("set_aside", percent),
}
PERFORMANCE = _counts("scores", "events") | {
    "AUROC": ("auroc", decimal),
    "Observed over expected": ("observed_expected", decimal),
    "Calibration slope": ("calibration_slope", decimal),
    "Sensitivity": ("sensitivity", percent),
    "PPV": ("ppv", percent),
}
NAMES = ("service", "version", "mode", "analyte")
HOW = {
    "scores": (
        "A hook call or a new result gives an assessment. In silent mode and in shadow nobody is shown it. The flag "
        "rate is the share of the scored that reached a level, by the model or by its rules."
    ),
    "cards": (
        "A card counts with its last feedback, and its time runs to the first. An EHR that sends no feedback leaves "
        "every card unanswered. A quieted card was held back by an earlier override."
    ),
    "alerts": (
        "An alert counts where and when it was raised, with its last answer, and its time runs to the first. One "
        "that was withdrawn before any answer is not unanswered."
    ),
    "results": (
        "The feed's results against the range that holds nine in ten of a model's training rows. A step from one "
        "week to the next often means a new analyser or unit. A test that no model takes has no range."
    ),
    "performance": (
        "Each score whose horizon has passed, against the listed outcomes. AUROC is how often a case is ranked above "
        "a non-case. Observed over expected, and the slope, should be 1. Sensitivity and PPV are of reaching any "
        "level. A dash stands where fewer than 20 patients had the outcome, or where a figure would show a few."
    ),
}


def write_monitoring_report(m: Json, title: str | None, folder: Path) -> None:
    write_page("monitoring.html", {"title": title} | m, list(_sections(m)), folder, m=m, title=title)


def _sections(m: Json) -> Iterator[Section]:
    drawn = plots.Plots()
    if (found := m["performance"])["coverage"]:
        charts = _weekly(drawn, found["week"], "auroc", "AUROC") | _weekly(
            drawn, found["week"], "observed_expected", "Observed over expected"
        )
        for row in (row for row in found["all"] if row["calibration"]):
            plots.calibration(drawn, row["calibration"], name := f"Calibration: {_name(row)}")
            charts[name] = drawn[name]
        notes = [
            f"{row['service']}: of {row['cases']:,} patients with the outcome, "
            f"{row['cases_not_scored_in_time']:,} had no "
            f"score within the horizon before it. Scores that were left out: {row['too_recent']:,} whose "
            "horizon has not "
            f"passed, and {row['after_an_event']:,} soon after an event."
            for row in found["coverage"]
        ]
        yield from _topic("Do the models still work?", HOW["performance"], found, PERFORMANCE, charts, notes)
    if (found := m["alerts"])["all"]:
        counted = [row | {"raised": row["shown"] + row["silent"]} for row in found["week"]]
        charts = _weekly(drawn, counted, "raised", "Alerts raised") | _weekly(
            drawn, found["week"], "median_minutes", "Median minutes to answer an alert"
        )
        yield from _topic("Alerts", HOW["alerts"], found, ALERTS, charts)
        yield from _reasons("Why alerts were dismissed", m["dismissals"], "rule")
    if (found := m["cards"])["all"]:
        counted = [row | {"made": row["shown"] + row["silent"]} for row in found["week"]]
        charts = _weekly(drawn, counted, "made", "Cards, shown or silent") | _weekly(
            drawn, found["week"], "acceptance", "Cards accepted", "y"
        )
        yield from _topic("Cards", HOW["cards"], found, CARDS, charts)
        yield from _reasons("Why cards were overridden", m["overrides"], "topic")
    if (found := m["scores"])["all"]:
        charts = _weekly(drawn, found["week"], "flag_rate", "Flag rate", "y") | _weekly(
            drawn, found["week"], "unscored_share", "Abstained or failed", "y"
        )
        yield from _topic("Assessments", HOW["scores"], found, SCORES, charts)
        yield from _reasons(
            "Why a model abstained",
            [row | {"reason": REASONS.get(row["reason"], row["reason"])} for row in m["abstentions"]],
        )
    if (found := m["results"])["all"]:
        yield from _topic("Drift in the results", HOW["results"], found, RESULTS, {})


def _topic(
    title: str, how: str, found: Json, columns: Columns, charts: dict[str, str], notes: list[str] | None = None
) -> Iterator[Section]:
    rows = [[_name(row), *_cells(row, columns)] for row in found["all"]]
    yield Section(title, how, ["", *columns], rows, charts, notes or ())
    for by in (by for by in ("rule", "week", "unit") if found.get(by)):
        rows = []
        for name, its in groupby(found[by], _name):
            rows += [[name], *([row[by], *_cells(row, columns)] for row in its)]
        yield Section(f"By {by}", "", ["", *columns], rows, is_minor=True)


def _reasons(title: str, rows: list[Json], of: str | None = None) -> Iterator[Section]:
    if rows:
        lines = [[f"{row[of] if of else row['service']}: {row['reason']}", _count(row["count"])] for row in rows]
        yield Section(title, "", ["Reason", "Count"], lines, is_minor=True)


def _name(row: Json) -> str:
    return (
        label(row["analyte"], capital=True) if "analyte" in row else ", ".join(row[key] for key in NAMES if key in row)
    )


def _cells(row: Json, columns: Columns) -> list[str]:
    return [
        style(row.get(key)) + (f" ({between(row[f'{key}_ci'], style)})" if row.get(f"{key}_ci") else "")
        for key, style in columns.values()
    ]


def _weekly(drawn: plots.Plots, rows: list[Json], key: str, title: str, shares: str = "") -> dict[str, str]:
    """A week without a figure is a gap in its line."""
    known = [row for row in rows if row.get(key) is not None]
    if len(weeks := sorted({row["week"] for row in known})) < 2:
        return {}
    weeks = [f"{day:%Y-%m-%d}" for day in pd.date_range(weeks[0], weeks[-1], freq="7D")]
    with drawn.axes(title, "Week", "", shares) as axes:
        for name, its in groupby(known, _name):
            values = {row["week"]: row[key] for row in its}
            axes.plot(
                [values.get(week, nan) for week in weeks], "o-", markersize=4, lw=1.8, label=name.replace("$", r"\$")
            )
        step = len(weeks) // 6 + 1
        axes.set_xticks(range(0, len(weeks), step), [week[5:] for week in weeks[::step]])
        axes.set(
            ylim=(0.5, 1)
            if key == "auroc" and min(row[key] for row in known) > 0.5
            else (0, 1.1 * max(row[key] for row in known) or 1)
        )
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=2, fontsize=9)
    return {title: drawn[title]}
