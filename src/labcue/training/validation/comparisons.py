"""The findings that compare the model with its rivals, subgroups with each other, and a site with the model card."""

from collections.abc import Iterator
from typing import Any

from labcue.json_object import Json
from labcue.training.validation.baselines import MOST, THE_MODEL_IN_USE, closest_rival
from labcue.training.validation.cautions import Finding
from labcue.training.validation.words import decimal, percent

MOST_GAPS = 2
# A loss or a gain of AUROC that is too small to speak of.
SLIGHT = 0.002


def against(baseline: Json) -> tuple[Any, str]:
    low, high = baseline["difference_ci"] or (0, 0)
    return (
        ("good", "better than")
        if low > 0
        else ("bad", "worse than")
        if high < 0
        else ("caution", "not clearly better than")
    )


def rivals(m: Json) -> Iterator[Finding]:
    def finding(topic: str, rival: Json, name: str) -> Finding:
        tone, how = against(rival)
        where = "" if rival["rows"] == m["analysed"] else f", in the {rival['rows']:,} assessments that have both"
        return Finding(
            tone,
            topic,
            f"It is {how} {name} (AUROC {decimal(rival['model_auroc'])} against {decimal(rival['auroc'])}{where}).",
        )

    if best := closest_rival(m["baselines"], m["analysed"]):
        yield finding("Added value", best, f"its closest rival, {best['name']} alone")
    for rival in (one for one in m["baselines"] if not one["suppressed"] and one is not best):
        if rival["name"] == THE_MODEL_IN_USE:
            yield finding("Model in use", rival, THE_MODEL_IN_USE)
        elif against(rival)[0] == "bad" and rival["rows"] <= MOST * m["analysed"]:
            yield finding("Where measured", rival, f"{rival['name']} alone")._replace(tone="plain")


def useless_levels(m: Json) -> Iterator[Finding]:
    useless = [row for row in m["thresholds"] if row.get("beats_base_rate") is False]
    if names := [f'"{row["name"]}"' for row in useless if not row["flags_too_few"]]:
        text = (
            f"The flags of {' and '.join(names)} are right no more often than the outcome comes anyway "
            f"({percent(m['observed'])})."
        )
        # A formula's and a tier's limits are no levels that a site could set.
        is_settable = m["model"]["checksum"] and m["model"]["rules"] != "kidney"
        yield Finding("bad" if is_settable else "caution", "Levels", text)
    if names := [f'"{row["name"]}"' for row in useless if row["flags_too_few"]]:
        yield Finding(
            "caution", "Levels", f"Too few patients are {' or '.join(names)} to show that such a flag is of use."
        )


def gaps(m: Json) -> Iterator[Finding]:
    rankings, misses = [], []
    for title, groups in m["subgroups"].items():
        by_name = {group["name"]: group for group in groups}
        for group in groups:
            if other := by_name.get(group["ranks_worse_than"]):
                rankings.append(_ranking_gap(title, group, other))
            misses += [
                _sensitivity_gap(title, group, by_name[miss["against"]], miss["level"])
                for miss in reversed(group["misses"])
                if miss["against"] in by_name
            ]
    yield from sorted(rankings, key=lambda finding: finding.tone != "bad")[:MOST_GAPS]
    yield from misses[:MOST_GAPS]


def _ranking_gap(title: str, group: Json, other: Json) -> Finding:
    text = f'By {title}, it ranks clearly worse in "{group["name"]}" than in "{other["name"]}"'
    if not (group.get("auroc_ci") and other.get("auroc")):
        return Finding("caution", "Subgroups", f"{text}.")
    is_chance = group["auroc_ci"][0] <= 0.5
    text += (
        f" (AUROC {decimal(group['auroc'])} against "
        f"{decimal(other['auroc'])}){', and no better than chance' if is_chance else ''}."
    )
    return Finding("bad" if is_chance else "caution", "Subgroups", text)


def _sensitivity_gap(title: str, group: Json, other: Json, level: str) -> Finding:
    own, theirs = (one["levels"][level].get("sensitivity") for one in (group, other))
    if own is None or theirs is None:
        text = (
            f'By {title}, "{level}" finds under half as many of the cases in "{group["name"]}" as in "{other["name"]}".'
        )
    else:
        text = (
            f'By {title}, "{level}" finds {percent(own)} of the {group["events"]:,} cases in "{group["name"]}", and '
            f'{percent(theirs)} in "{other["name"]}".'
        )
    return Finding("caution", "Fairness", text)


def transport(m: Json) -> Iterator[Finding]:
    if not (split := m["transport"]) or (m["auroc_ci"][1] >= split["card"] and split["from_inputs"] < 5 * SLIGHT):
        return
    inputs = (
        f"inputs that this site lacks cost about {split['from_inputs']:.3f}"
        if split["lacking"]
        else "this site lacks no input"
    )
    patients = f"{'cost' if split['from_patients'] >= 0 else 'give back'} {abs(split['from_patients']):.3f}"
    text = f"Against the AUROC of its model card, {inputs}. Its patients and its outcome {patients}."
    if best := next((one for one in split["lacking"] if one["is_test"] and one["gain"] >= SLIGHT), None):
        text += f" The test that would win most back: {best['name']} ({best['gain']:.3f})."
    yield Finding("plain", "The loss", text)
