"""Counts of scores, cards, alerts and results, in all and by week and unit."""

from collections.abc import Callable

import pandas as pd

from labcue.json_object import Json
from labcue.model_store.selection import Status

Figures = Callable[[pd.DataFrame], Json]


def of_scores(rows: pd.DataFrame) -> Json:
    statuses, scored = rows.status.value_counts(), rows[rows.status == Status.SCORED]
    counts = {name: int(statuses.get(name, 0)) for name in (*Status, "failed")}
    return {
        "assessments": len(rows),
        "patients": rows.patient.nunique(),
        **counts,
        # Of those to whom the service applies.
        "unscored_share": _share(
            counts[Status.ABSTAINED] + counts["failed"], len(rows) - counts[Status.NOT_APPLICABLE]
        ),
        "mean_risk": scored.risk.mean(),
        "flag_rate": _share(scored.level.count(), len(scored)),
    }


def of_cards(rows: pd.DataFrame) -> Json:
    shown = rows[rows.state == "shown"]
    counts = {name: int((shown.answer == name).sum()) for name in ("accepted", "overridden")}
    return {
        **{name: int((rows.state == name).sum()) for name in ("shown", "quieted", "silent")},
        **counts,
        "acceptance": _share(counts["accepted"], len(shown)),
        **_answers(shown),
    }


def of_alerts(rows: pd.DataFrame) -> Json:
    shown = rows[~rows.silent.astype(bool)]
    return {
        "shown": len(shown),
        "silent": len(rows) - len(shown),
        **{name: int((shown.answer == name).sum()) for name in ("acknowledged", "dismissed")},
        **{name: int(shown[name].sum()) for name in ("paged", "withdrawn", "escalations", "reminders")},
        **_answers(shown[shown.answer.notna() | ~shown.withdrawn.astype(bool)]),
    }


def of_results(rows: pd.DataFrame) -> Json:
    total, kinds = int(rows["count"].sum()), rows.groupby("kind")["count"].sum()
    return {"results": total, **{kind: _share(kinds.get(kind, 0), total) for kind in ("low", "high", "set_aside")}}


def grouped(rows: pd.DataFrame, figures: Figures, keys: list[str]) -> list[Json]:
    return [dict(zip(keys, key, strict=True)) | figures(part) for key, part in rows.groupby(keys, observed=True)]


def tables(rows: pd.DataFrame, figures: Figures, keys: list[str]) -> Json:
    return {
        "all": grouped(rows, figures, keys),
        **{by: grouped(rows, figures, [*keys, by]) for by in ("week", "unit") if by in rows},
    }


def reasons(rows: pd.DataFrame, keys: list[str]) -> list[Json]:
    """The most frequent of each service come first."""
    given = rows.assign(reason=rows.reason.astype(object).fillna("none given"))
    found = grouped(given, lambda part: {"count": len(part)}, [*keys, "reason"])
    return sorted(found, key=lambda one: (one["service"], -one["count"]))


def _answers(shown: pd.DataFrame) -> Json:
    minutes = shown.minutes.dropna().astype(float)
    return {
        "unanswered": len(shown) - len(minutes),
        "median_minutes": minutes.median(),
        "slow_minutes": minutes.quantile(0.9),
    }


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
