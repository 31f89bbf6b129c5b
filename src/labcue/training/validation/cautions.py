"""What about a cohort or its outcomes puts the figures in doubt. A `bad` one keeps them from counting."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from labcue.json_object import Json
from labcue.training.validation.words import percent, span

# Shares from which something is said, and from which it spoils the run.
NOTABLE, SPOILING = 0.05, 0.2
MONTH_HOURS = 30 * 24
TOO_GOOD = 0.99

Tone = Literal["good", "caution", "bad", "plain"]


class Finding(NamedTuple):
    tone: Tone
    topic: str
    text: str
    # As the reason for the answer, if the first sentence of the text would not do.
    reason: str = ""

    @property
    def short(self) -> str:
        return self.reason or self.text.partition(". ")[0].removesuffix(".") + "."

    def as_json(self) -> Json:
        return {"tone": self.tone, "topic": self.topic, "text": self.text}


def cautions(m: Json) -> Iterator[Finding]:
    if share := m["training_overlap"]:
        text = f"About {percent(round(share, 2))} of these rows are ones that the model was trained or recalibrated on."
        yield Finding("bad", "Training rows", f"{text} The figures flatter it. Use other patients.")
    yield from _leaks(m["leaks"], m) if m["leaks"] else ()
    yield from _patients(m)
    # The outcome of KFRE is itself a matter of eGFR.
    if (
        m["auroc_ci"]
        and m["auroc"] >= TOO_GOOD
        and m["model"]["checksum"]
        and not (m["leaks"] and m["leaks"]["giving_away"])
    ):
        text = "No lab test tells the outcome this well. An input gives it away, or the model was fitted to these rows."
        yield Finding("bad", "Too good", text)
    yield from _outcomes(m, m["doubts"])
    yield from _time(m)
    if odd := [entry["label"] for entry in m["drift"] if entry.get("suspicion")]:
        yield Finding("caution", "Inputs", f"Far from the values in training: {', '.join(odd)}. Check the units.")
    if (share := m["doubts"]["repeated_rows"]) > NOTABLE:
        yield Finding("caution", "Repeats", f"{percent(share)} of the rows repeat another, and each was counted.")


def _leaks(found: Json, m: Json) -> Iterator[Finding]:
    if names := found["giving_away"]:
        text = (
            f"The outcome can be read off {' and '.join(names)} alone. It may be among the inputs, or follow "
            "from the event."
        )
        yield Finding("bad", "Outcome in the inputs", text)
    if found["has_twins"]:
        text = (
            "Cases have copies or near copies under other ids, so one patient counts many times, or is both "
            "learned and judged. "
        )
        yield Finding("bad", "Repeated patients", f"{text}Give each patient one id.")
    if (share := found["at_the_event"]) > NOTABLE:
        text = (
            f"{percent(share)} of the cases have no time between the assessment and the event, so their "
            "results may follow it."
        )
        yield Finding("bad" if share > SPOILING else "caution", "After the event", text)
    if (share := found["labelled_by_patient"]) > NOTABLE:
        text = (
            f"{percent(share)} of the cases have a yes on all their rows, though these span more than "
            f"{span(m['horizon_hours'])}. "
        )
        text += "Results from long before or after the event then count. Give its time, or use --at first."
        yield Finding("bad" if share > SPOILING else "caution", "After the event", text)


def _patients(m: Json) -> Iterator[Finding]:
    if m["patient_column"] == "":
        text = (
            "No column names the patient, so each row counts as one. If some are of one patient, the figures flatter."
        )
        yield Finding("caution", "Patients", text)
    elif m["patient_column"] and m["cross_validated"] and m["patients"] == m["analysed"]:
        text = f"Each id in the column {m['patient_column']} has one row. If it counts encounters, the figures flatter."
        yield Finding("caution", "One row each", text)


def _outcomes(m: Json, doubts: Json) -> Iterator[Finding]:
    if share := doubts["unmatched_outcomes"]:
        # A case whose id does not match has become a control.
        is_spoilt = m["only_cases"] and share > NOTABLE
        text = f"{percent(share)} of the outcome table's patients are not in the input. Check the ids for lost zeros."
        yield Finding("bad" if is_spoilt else "caution", "Ids", text)
    if (share := doubts["without_outcome"]) > NOTABLE:
        text = f"{percent(share)} of the scores have no known outcome, and may differ from the rest."
        yield Finding("bad" if share > SPOILING else "caution", "Outcomes", text)
    if (share := doubts["unscored_cases"]) > NOTABLE:
        text = f"The model abstained on {percent(share)} of the patients with the outcome. No figure counts them."
        yield Finding("bad" if share > SPOILING else "caution", "Unscored cases", text)
    if (share := doubts["cases_seen_too_late"]) > SPOILING:
        text = f"{percent(share)} of the patients with the outcome were assessed only after it. "
        yield Finding(
            "caution", "Late cases", f"{text}No figure counts them, so the risks seem higher. Check the times."
        )
    if "undated_deaths" in m["remarks"]:
        yield Finding("caution", "Deaths", "Some patients died at no stated time, and could not be judged.")


def _time(m: Json) -> Iterator[Finding]:
    horizon = span(m["horizon_hours"])
    if not m["is_own_horizon"]:
        text = f"The outcome was counted over {horizon}, and the model gives the risk of {m['model']['outcome']}."
        yield Finding("caution", "Horizon", text)
    if m["at"] == "latest" and m["analysed"] == m["patients"]:
        yield Finding("caution", "Timing", "Only each patient's last assessment was judged, which flatters a model.")
    if not m["follow_up"]:
        if m["horizon_hours"] >= MONTH_HOURS:
            text = f"No follow-up time was given, so each yes or no is taken to be of exactly {horizon}."
            yield Finding("caution", "Follow-up", text)
    elif m["follow_up"]["ends_at_last_contact"]:
        text = "The living are followed to their last contact and the dead to their death, which overstates mortality."
        yield Finding("caution", "Follow-up", f"{text} If deaths are known beyond that, give --until.")
    elif (share := (m["follow_up"]["censored"] or 0) / m["analysed"]) > 0.5:
        text = f"{percent(share)} were followed for less than {horizon}, and the others stand in for them."
        yield Finding("caution", "Follow-up", text)
