"""Every figure of a monitoring report, as its metrics.json has them."""

from collections.abc import Mapping
from datetime import date, timedelta, tzinfo
from typing import NamedTuple

import msgspec
import pandas as pd

from labcue.json_object import Json
from labcue.model_store.selection import Status
from labcue.training.monitoring import activity
from labcue.training.monitoring.findings import findings
from labcue.training.monitoring.performance import Outcomes, performance

UNKNOWN_UNIT = "not known"
TO_SUNDAY = timedelta(days=6)


class Log(NamedTuple):
    """What the database holds of a period. Each table has a column `time`."""

    scores: pd.DataFrame
    cards: pd.DataFrame
    alerts: pd.DataFrame
    results: pd.DataFrame


def figures(
    log: Log, first: date, last: date, zone: tzinfo, outcomes: Mapping[str, Outcomes], card_aurocs: Mapping[str, float]
) -> Json:
    scores, cards, alerts, results = (_by_week(table, zone) for table in log)
    mondays = pd.date_range(first, last, freq="W-MON").date
    found: Json = {
        "first_day": first.isoformat(),
        "last_day": last.isoformat(),
        "whole_weeks": [monday.isoformat() for monday in mondays if monday + TO_SUNDAY <= last],
        "scores": activity.tables(scores, activity.of_scores, ["service", "mode"]),
        "last_assessed": {
            service: f"{day:%Y-%m-%d}"
            for service, day in scores[scores["mode"] != "shadow"].groupby("service", observed=True).day.max().items()
        },
        "abstentions": activity.reasons(
            scores[(scores.status == Status.ABSTAINED) & (scores["mode"] != "shadow")], ["service"]
        ),
        "cards": activity.tables(cards, activity.of_cards, ["service"]),
        "overrides": activity.reasons(cards[cards.answer == "overridden"], ["service", "topic"]),
        "alerts": activity.tables(alerts, activity.of_alerts, ["service"]),
        "dismissals": activity.reasons(alerts[alerts.answer == "dismissed"], ["service", "rule"]),
        "results": activity.tables(results[results.analyte != ""], activity.of_results, ["analyte"]),
        "performance": performance(scores, outcomes),
    }
    found["alerts"]["rule"] = activity.grouped(alerts, activity.of_alerts, ["service", "rule"])
    # JSON has no NaN, and this encoder writes null for it.
    found = msgspec.json.decode(msgspec.json.encode(found, enc_hook=float), type=dict[str, object])
    return {"findings": [one.as_json() for one in findings(found, card_aurocs)]} | found


def _by_week(table: pd.DataFrame, zone: tzinfo) -> pd.DataFrame:
    """A week is named by its Monday, in the site's time."""
    time = pd.to_datetime(table.time, utc=True).dt.as_unit("us")
    day = time.dt.tz_convert(zone).dt.tz_localize(None).dt.normalize()
    mondays = day - pd.to_timedelta(day.dt.weekday, "D")
    table = table.assign(time=time, day=day, week=mondays.map({one: f"{one:%Y-%m-%d}" for one in mondays.unique()}))
    return table.assign(unit=table.unit.astype(object).fillna(UNKNOWN_UNIT)) if "unit" in table else table
