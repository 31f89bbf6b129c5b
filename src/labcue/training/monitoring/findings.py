"""What a committee should look at first. The limits are our own."""

from collections.abc import Callable, Iterator, Mapping
from datetime import date
from itertools import groupby

from labcue.json_object import Json
from labcue.model_store.ranges import MAX_BEYOND, MIN_RESULTS
from labcue.services.cards.wording import label
from labcue.training.validation.cautions import NOTABLE, SPOILING, Finding, Tone
from labcue.training.validation.statistics import pooled_error
from labcue.training.validation.verdict import MODERATELY, fit_of
from labcue.training.validation.words import between, decimal, percent

# A week's share has changed if it is so many times that of the weeks before, or that part, and beyond so many errors.
TIMES, ERRORS = 1.5, 4
FEWEST, MOSTLY, SET_ASIDE = 20, 0.5, 0.2
# With fewer assessments in a week, a week without any can be chance.
BUSY = 20
# Where so many events are due, none comes by chance about once in a thousand times.
UNLIKELY_TO_MISS = 7


def findings(m: Json, card_aurocs: Mapping[str, float]) -> list[Finding]:
    """`card_aurocs` are those of the model cards, by version."""
    found = [
        *_silences(m),
        *_unscored(m),
        *_outcome_lists(m),
        *_performance(m, card_aurocs),
        *_changes(m),
        *_answers(m),
        *_drift(m),
    ]
    return sorted(found, key=lambda one: ("bad", "caution", "good", "plain").index(one.tone))


def _silences(m: Json) -> Iterator[Finding]:
    if not (m["scores"]["all"] or m["alerts"]["all"]):
        yield Finding("bad", "No activity", "Nothing was assessed in this period. Check the dates and the database.")
    for service, last in m["last_assessed"].items():
        weeks = [row for row in m["scores"]["week"] if row["service"] == service and row["mode"] != "shadow"]
        active = {row["week"] for row in weeks}
        if sum(row["assessments"] for row in weeks) < BUSY * len(active):
            continue
        if (date.fromisoformat(m["last_day"]) - date.fromisoformat(last)).days >= 7:
            yield Finding("bad", "Silence", f"{service} has assessed nobody since {last}.")
        elif empty := [week for week in m["whole_weeks"] if week > min(active) and week not in active]:
            yield Finding("bad", "Silence", f"{service} assessed nobody in the week of {', '.join(empty[-3:])}.")


def _unscored(m: Json) -> Iterator[Finding]:
    # A model's alerts have its service's name for their rule.
    by_models = {row["service"] for row in m["alerts"]["rule"] if row["rule"] == row["service"]}
    if unknown := sorted(by_models - m["last_assessed"].keys()):
        text = f"The database has alerts but no scores of {', '.join(unknown)}, so nothing here shows how it scores."
        yield Finding("caution", "No scores", text)
    for row in m["scores"]["all"]:
        if row["abstained"] >= FEWEST and row["unscored_share"] > MOSTLY:
            text = (
                f"{row['service']} ({row['mode']}) could not score {percent(row['unscored_share'])} of those to "
                "whom it applies."
            )
            yield Finding("caution" if row["scored"] else "bad", "Abstentions", text)
    for row in (row for row in m["scores"]["all"] if row["failed"]):
        tone: Tone = "bad" if row["failed"] > NOTABLE * row["assessments"] else "caution"
        yield Finding(
            tone,
            "Failures",
            f"{row['service']} ({row['mode']}) failed in {row['failed']:,} of {row['assessments']:,} assessments.",
        )


def _outcome_lists(m: Json) -> Iterator[Finding]:
    for row in m["performance"]["coverage"]:
        dates = f"runs from {row['first_event']} to {row['last_event']}" if row["events_listed"] else "is empty"
        if not row["cases"]:
            yield Finding(
                "caution", "Outcome list", f"The list of {row['service']} {dates}, and has no event in this period."
            )
        elif row["events_missed_at_its_ends"] > UNLIKELY_TO_MISS:
            text = (
                f"The list of {row['service']} {dates}, and seems cut short. The scores beyond it count as "
                "without an event."
            )
            yield Finding("bad", "Outcome list", text)


def _performance(m: Json, card_aurocs: Mapping[str, float]) -> Iterator[Finding]:
    joined = {row["service"]: row for row in m["performance"]["coverage"]}
    if unknown := sorted(
        {row["service"] for row in m["scores"]["all"] if row["mean_risk"] is not None} - joined.keys()
    ):
        yield Finding(
            "caution",
            "No outcomes",
            f"Nothing here says whether the model still works for: {', '.join(unknown)}. Give --outcomes.",
        )
    for service, row in joined.items():
        if row["cases_never_seen"] > SPOILING * row["cases"]:
            yield Finding(
                "caution",
                "Unseen cases",
                f"{service} never assessed {percent(row['cases_never_seen'] / row['cases'])} of the patients "
                "with its outcome. Check their ids.",
            )
        elif row["cases_not_scored_in_time"] > SPOILING * row["cases"]:
            yield Finding(
                "caution",
                "Unscored cases",
                f"{percent(row['cases_not_scored_in_time'] / row['cases'])} of the patients with the outcome of "
                f"{service} had no score in time, and are in no figure.",
            )
        if not any(one["can_tell"] for one in m["performance"]["all"] if one["service"] == service):
            yield Finding("caution", "Too few", f"Too few outcomes have come to tell whether {service} works.")
    for row in (row for row in m["performance"]["all"] if row["can_tell"] and row["auroc_ci"]):
        name, card = f"{row['service']} {row['version']} ({row['mode']})", card_aurocs.get(row["version"])
        is_below, (fit_tone, fit) = card and row["auroc_ci"][1] < card, fit_of(row)
        tone: Tone = (
            "bad"
            if row["auroc_ci"][0] <= 0.5 or round(row["auroc"], 2) < MODERATELY
            else "caution"
            if is_below or fit_tone != "good"
            else "good"
        )
        below = f", below the {decimal(card)} of its model card" if is_below else ""
        yield Finding(
            tone,
            "Performance",
            f"{name}: AUROC {decimal(row['auroc'])} ({between(row['auroc_ci'])}){below}. Its risks {fit}.",
        )
        weeks = [
            one
            for one in m["performance"]["week"]
            if one.get("auroc_ci") and all(one[key] == row[key] for key in ("service", "version", "mode"))
        ]
        if len(weeks) > 1 and all(weeks[-1]["auroc_ci"][1] < one["auroc"] for one in weeks[:-1]):
            yield Finding(
                "bad" if weeks[-1]["auroc_ci"][0] <= 0.5 else "caution",
                "Falling",
                f"{name}: in the week of {weeks[-1]['week']} its AUROC fell to {decimal(weeks[-1]['auroc'])}.",
            )


def _changes(m: Json) -> Iterator[Finding]:
    """Compares each service's last week with all the weeks before."""
    measures: dict[str, tuple[str, str, Callable[[Json], int]]] = {
        "flag_rate": ("Flag rate", "flagged", lambda row: row["scored"]),
        "unscored_share": ("Abstentions", "could not score", lambda row: row["assessments"] - row["not_applicable"]),
    }
    for (service, mode), its in groupby(m["scores"]["week"], lambda row: (row["service"], row["mode"])):
        *earlier, last = its
        for key, (topic, verb, size) in measures.items():
            before, now = sum(map(size, earlier)), size(last)
            if min(before, now) < FEWEST:
                continue
            usual = sum((row[key] or 0) * size(row) for row in earlier) / before
            is_clear = abs(last[key] - usual) > ERRORS * pooled_error(usual, before, last[key], now)
            if is_clear and not usual / TIMES < last[key] < usual * TIMES:
                yield Finding(
                    "caution",
                    topic,
                    f"{service} ({mode}) {verb} {percent(last[key])} in the week of {last['week']}, and "
                    f"{percent(usual)} before.",
                )


def _answers(m: Json) -> Iterator[Finding]:
    for kind, refused in (("cards", "overridden"), ("alerts", "dismissed")):
        for row in (row for row in m[kind]["all"] if row["shown"] >= FEWEST):
            # Many an EHR sends no feedback on cards at all.
            for key in (refused, "unanswered") if kind == "alerts" else (refused,):
                if row[key] > MOSTLY * row["shown"]:
                    yield Finding(
                        "caution",
                        key.capitalize(),
                        f"{percent(row[key] / row['shown'])} of the {row['shown']:,} {row['service']} "
                        f"{kind} were {key}.",
                    )


def _drift(m: Json) -> Iterator[Finding]:
    newest = {row["analyte"]: row for row in m["results"]["week"] if row["results"] >= MIN_RESULTS}
    limits = {
        "low": (MAX_BEYOND, "lie below its usual range in training"),
        "high": (MAX_BEYOND, "lie above its usual range in training"),
        "set_aside": (SET_ASIDE, "were set aside"),
    }
    for analyte, row in newest.items():
        for kind, (limit, words) in limits.items():
            if row[kind] > limit:
                yield Finding(
                    "caution",
                    "Drift",
                    f"{label(analyte, capital=True)}: {percent(row[kind])} of the results in the week of "
                    f"{row['week']} {words}.",
                )
