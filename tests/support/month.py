"""A synthetic month of a running site, written to its database, with the truth of each record beside it."""

import random
from datetime import UTC, datetime, timedelta
from math import exp
from uuid import uuid4

from msgspec import Raw, json

from labcue.cds.database import alert_log, card_log, feed_log, model_log, monitoring_log, tally_log
from labcue.cds.database.card_log import Audience, Call, LoggedCard, Reply
from labcue.cds.database.schema import tallies
from labcue.clinical.alerts import Status

# A Monday.
START = datetime(2026, 2, 2, tzinfo=UTC)
DAYS, MINUTE = 28, timedelta(minutes=1)


def simulate(db, version, count=3000):
    """The first week is silent, and in the last the model is noise. Each patient is assessed once."""
    rng, truth = random.Random(0), []
    model_log.add_event(db, model_log.Event(START, "sepsis", "detach", "candidate", {"version": "3.0"}))
    for n in range(count):
        time, risk = START + timedelta(days=rng.uniform(0, DAYS)), round(1 / (1 + exp(rng.gauss(2.5, 1.6))), 6)
        week, is_scored = (time - START).days // 7, rng.random() > 0.1
        one = {"patient": f"p{n}", "time": time, "week": week, "unit": rng.choice(["4 North", "<b>ED</b>", None])}
        one |= {"silent": week == 0, "by_hook": n % 2 == 0, "risk": risk if is_scored else None, "answer": None}
        one |= {"flagged": is_scored and risk > 0.2, "event": rng.random() < (0.14 if week == 3 else risk)}
        if one["flagged"] and not one["silent"] and rng.random() < 0.8:
            one |= {"answer": rng.choice(["yes", "no"]), "minutes": rng.randint(1, 90), "reminded": rng.random() < 0.2}
        said = {"version": version, "status": "scored" if is_scored else "abstained", "risk": one["risk"]}
        said |= {"reason_code": None if is_scored else "missing", "level": "elevated" if one["flagged"] else None}
        (_call if one["by_hook"] else _watch)(db, one, said)
        shadow = said | {"version": "3.0", "risk": one["risk"] and one["risk"] / 3}
        model_log.add_comparisons(
            db, [model_log.Comparison("candidate", one["patient"], time, "poll", said, shadow)], time
        )
        truth.append(one)
    for day in range(DAYS):
        tally_log.add(
            db,
            tallies,
            {
                (START + timedelta(day), "wbc", "usual"): 90,
                (START + timedelta(day), "wbc", "high"): 200 if day >= 21 else 5,
            },
        )
    return truth


def _call(db, one, said):
    card = LoggedCard(uuid4(), "sepsis", "silent" if one["silent"] else "shown", "acute", {}, Raw(b"{}"))
    context, audience = {"unit": one["unit"], "silent": one["silent"]}, Audience("sepsis", "", "", one["patient"], True)
    call = Call(
        uuid4(), one["time"], "patient-view", audience, context, Raw(json.encode(said)), [card] * one["flagged"]
    )
    card_log.add_calls(db, [call], one["time"])
    if one["answer"]:
        outcome, reason = ("accepted", None) if one["answer"] == "yes" else ("overridden", {"code": "treated"})
        reply = Reply(card.id, outcome, one["time"] + one["minutes"] * MINUTE, {"reason": reason})
        card_log.add_feedback(db, "sepsis", "", [reply], reply.time)


def _watch(db, one, said):
    patient, time = one["patient"], one["time"]
    monitoring_log.add_scores(
        db, patient, [said | {"service": "sepsis", "at": time, "silent": one["silent"]}], one["unit"], time
    )
    if not one["flagged"]:
        return
    feed_log.note_patients(db, [patient], time, label={"unit": one["unit"]})
    body = dict.fromkeys(("summary", "title", "outcome", "sources"), "") | said | {"drawn": time.isoformat()}
    values = {"service": "sepsis", "rule": "sepsis", "rank": 1, "first": time, "last": time, "body": body}
    id = alert_log.add(db, time, patient=patient, status=Status.RAISED, silent=one["silent"], **values)
    alert_log.add_event(db, id, Status.RAISED, time, paged=not one["silent"])
    feed_log.update_label(db, patient, {"unit": "Discharge lounge"})
    if one["answer"]:
        if one["reminded"]:
            alert_log.add_event(db, id, Status.ESCALATED, time + MINUTE / 2, reason="nobody answered", paged=True)
        status, reason = (Status.ACKNOWLEDGED, None) if one["answer"] == "yes" else (Status.DISMISSED, "Comfort care")
        alert_log.answer(db, id, 1, status, time + one["minutes"] * MINUTE, reason=reason)
