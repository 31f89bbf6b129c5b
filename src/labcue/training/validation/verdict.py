"""What the figures show, in plain words. The limits are our own, and the decision is the committee's."""

from collections.abc import Iterator
from typing import Any

from labcue.json_object import Json
from labcue.training.validation.baselines import closest_rival
from labcue.training.validation.cautions import Finding, Tone, cautions
from labcue.training.validation.comparisons import against, gaps, rivals, transport, useless_levels
from labcue.training.validation.flow import HISTORY
from labcue.training.validation.words import amount, between, decimal, percent

# Patients with an event, and without.
TOO_FEW, FIRM = 20, 100
WELL, MODERATELY = 0.8, 0.7
# Of observed over expected events, and of the calibration slope.
NEAR = (0.8, 1.25)
# These cautions do not stand in the way of a yes.
NO_OBSTACLE = ("Follow-up", "Repeats", "Deaths", "One row each", "Coverage")
YES = "It ranks these patients better than its rivals, its risks are about right, and no subgroup fares clearly worse."


def verdict(m: Json) -> Json:
    """`counts` says whether the run may stand as a local validation, and a card then adds the `caveat`."""
    events = min(m["patients_with_event"], m["patients_without_event"])
    can_tell = events >= TOO_FEW and m["auroc_ci"]
    of_cohort = [*(_few_events(m, events) if can_tell else ()), *cautions(m)]
    of_model = (
        [_ranking(m), *_ckd(m), *rivals(m), *useless_levels(m), *gaps(m), _risks(m)] if can_tell else [_too_few(m)]
    )
    findings = [*of_cohort, *of_model, *transport(m), *_alerts(m)] if can_tell else [*of_model, *of_cohort]
    findings += [*_undeclared(m), _coverage(m)]

    spoilers = [one for one in of_cohort if one.tone == "bad"]
    # Wrong risks can be recalibrated, so they are no fault of the model.
    faults = [one for one in of_model if one.tone == "bad" and one.topic != "Risks"]
    warnings = [one for one in (*of_model, *_undeclared(m), *of_cohort, _coverage(m)) if one.tone in ("bad", "caution")]
    obstacles = [one for one in warnings if one.topic not in NO_OBSTACLE]
    if spoilers:
        answer, tone, reason = "not yet", "bad", spoilers[0].short
    elif faults:
        answer, tone, reason = "no", "bad", faults[0].short
    elif obstacles:
        answer, tone, reason = "not yet", "caution", obstacles[0].short
    else:
        answer, tone, reason = "yes", "good", YES + (f" But mind {_topics(warnings)} below." if warnings else "")
    return {
        "answer": answer,
        "answer_in_words": f"May we switch this on? {answer.capitalize()}.",
        "reason": reason,
        "headline": _no_headline(m, events, spoilers) if spoilers or not can_tell else _headline(m),
        "tone": tone,
        "counts": bool(can_tell and tone != "bad" and m["is_own_horizon"] and m["declared_outcome"]),
        "caveat": f"its risks {fit[1]}" if (fit := fit_of(m))[0] == "bad" else None,
        "cautions": [one.text for one in of_cohort],
        "findings": [one.as_json() for one in findings],
    }


def _topics(findings: list[Finding]) -> str:
    return " and ".join(dict.fromkeys(one.topic.lower() for one in findings))


def _no_headline(m: Json, events: int, spoilers: list[Finding]) -> str:
    """Says why the figures are not summed up."""
    if m["training_overlap"]:
        return "This is no validation: the model was fitted to these rows."
    if spoilers:
        return f"The figures cannot be relied on: see {_topics(spoilers)} below."
    return f"Too few {'events' if m['patients_with_event'] == events else 'patients without the outcome'} to tell."


def _few_events(m: Json, events: int) -> Iterator[Finding]:
    if events < FIRM:
        text = f"Only {events} patients {_rarer(m)}, so every figure is rough. About {FIRM} make a firm answer."
        yield Finding("caution", "Few events", text)


def _undeclared(m: Json) -> Iterator[Finding]:
    if not m["declared_outcome"]:
        text = (
            f"Nobody has declared that {m['outcome']} is what the model predicts. If it is, say how you defined it "
            "with --outcome-is."
        )
        yield Finding("caution", "Outcome", text)


def _rarer(m: Json) -> str:
    return (
        "had the outcome"
        if m["patients_with_event"] <= m["patients_without_event"]
        else "are known to have stayed free of it"
    )


def _too_few(m: Json) -> Finding:
    count = min(m["patients_with_event"], m["patients_without_event"])
    text = f"Of the patients judged, {count or 'none'} {_rarer(m)}. It takes {TOO_FEW} for a rough answer and about "
    text += f"{FIRM} for a firm one. Nothing here shows that the model works, or that it fails."
    if not m["events"] and m["by_rule"] == "sepsis":
        text += " Check that your ICUs and diagnosis codes are recognised."
    return Finding(
        "caution",
        "Events",
        text,
        f"There are too few patients to tell: it takes {TOO_FEW} with the outcome, and as many without.",
    )


def _headline(m: Json) -> str:
    if m["auroc_ci"][0] <= 0.5:
        return "Here the model is not shown to rank patients better than chance."
    how = "well" if _as_shown(m) >= WELL else "moderately well" if _as_shown(m) >= MODERATELY else "poorly"
    ranks = f"The model ranks patients {how}"
    if (rival := closest_rival(m["baselines"], m["analysed"])) and (compared := against(rival))[0] != "good":
        ranks += f", {'and' if how == 'poorly' else 'but'} {compared[1]} {rival['name']} alone"
    return ranks + (
        f". Its risks {fit_of(m)[1]}." if m["is_own_horizon"] else ", over another time than it was built for."
    )


def _as_shown(m: Json) -> float:
    """The words must agree with the two digits beside them."""
    return float(decimal(m["auroc"]))


def _ranking(m: Json) -> Finding:
    text = (
        f"Of two assessments, one with the outcome and one without, it ranks the right one higher {m['auroc']:.0%} of "
    )
    text += f"the time (AUROC {decimal(m['auroc'])}, {between(m['auroc_ci'])}; a coin gives 0.50)."
    if (claimed := m["model"]["auroc"]) and not (m["held_out"] or m["cross_validated"]):
        how = "below" if m["auroc_ci"][1] < claimed else "above" if m["auroc_ci"][0] > claimed else "in line with"
        text += f" That is {how} the {decimal(claimed)} in its model card."
    if m["auroc_ci"][0] <= 0.5:
        return Finding("bad", "Ranking", text, "It is not shown to rank patients better than chance.")
    if _as_shown(m) < MODERATELY:
        return Finding("bad", "Ranking", text, f"It ranks patients poorly (AUROC {decimal(m['auroc'])}).")
    return Finding("good" if _as_shown(m) >= WELL else "plain", "Ranking", text)


def fit_of(m: Json) -> tuple[Any, str]:
    ratio, slope = m["observed_expected"], m["calibration_slope"]
    for value, interval, low, high in (
        (ratio, m["observed_expected_ci"], "are too high", "are too low"),
        (slope, m["calibration_slope_ci"], "are too extreme", "are too close together"),
    ):
        if value and interval and not NEAR[0] <= value <= NEAR[1] and not interval[0] <= 1 <= interval[1]:
            return "bad", low if value < 1 else high
    if ratio and slope and all(NEAR[0] <= value <= NEAR[1] for value in (ratio, slope)):
        return "good", "are about right"
    return "caution", "may be off"


def _risks(m: Json) -> Finding:
    tone, fit = fit_of(m)
    text = f"It expected the outcome after {percent(m['expected'])} of assessments, and it came after "
    text += f"{percent(m['observed'])} ({between(m['observed_ci'], percent)})."
    if not m["is_own_horizon"]:
        return Finding("plain", "Risks", f"{text} The two are over different times, and cannot be compared.")
    can_mend = tone == "bad" and m["model"]["checksum"] and not (m["held_out"] or m["cross_validated"])
    short = f"Its risks {fit}.{' Recalibrate it before anyone reads them.' if can_mend else ''}"
    return Finding(tone, "Risks", f"{text} {short}", short)


def _alerts(m: Json) -> Iterator[Finding]:
    if (first := next((t for t in m["thresholds"] if t["in_use"]), None)) and first.get("number_needed_to_evaluate"):
        text = f'From "{first["name"]}" it flags {amount(first["patients_flagged_per_100"])} in 100 patients and '
        text += f"catches {percent(first['sensitivity'])} of the assessments with the outcome. "
        text += f"{percent(first['ppv'])} of its flags are right."
        if rules := first.get("with_rules", {}).get("flag_rate"):
            text += (
                f" The rules beside it raise the flags from {percent(first['flag_rate'])} to {percent(rules)} "
                "of assessments."
            )
        if (burden := m["burden"]) and m["model"]["rules"] != "kidney" and not (m["held_out"] or burden["is_sparse"]):
            text += f" The watcher would have raised {amount(burden['alerts']['a_day'])} alerts a day."
        yield Finding("plain", "Workload", text)


def _ckd(m: Json) -> Iterator[Finding]:
    for group in m["subgroups"].get("CKD", []):
        if group["name"] == "with CKD" and group.get("auroc") and group["rows"] < m["analysed"]:
            text = f"Only people with CKD get a card. Among them AUROC is {decimal(group['auroc'])} "
            text += f"({between(group['auroc_ci'])}), with {percent(group['expected'])} expected "
            text += f"and {percent(group['observed'])} observed."
            is_poor = m["model"]["rules"] == "kidney" and round(group["auroc"], 2) < MODERATELY
            reason = f"Among people with CKD, who get its cards, it ranks poorly (AUROC {decimal(group['auroc'])})."
            tone: Tone = "plain" if not is_poor else "bad" if group["events"] >= TOO_FEW else "caution"
            yield Finding(tone, "With CKD", text, reason)


def _coverage(m: Json) -> Finding:
    share = (m["analysed"] + sum(step["rows"] for step in m["flow"] if step["stage"] == HISTORY)) / m["rows"]
    text = f"The figures rest on {m['analysed']:,} of {m['rows']:,} assessments, and say nothing of the others."
    return Finding(
        "plain" if share >= 0.8 else "caution",
        "Coverage",
        text if share < 1 else f"All {m['analysed']:,} assessments were judged.",
    )
