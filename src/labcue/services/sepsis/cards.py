"""Sepsis cards. None suggests a drug, and none calls a patient safe."""

from datetime import tzinfo

from labcue.clinical.results import Result
from labcue.model_store.levels import Score
from labcue.services.assessment import ModelAssessment
from labcue.services.cards import evidence, offers
from labcue.services.cards.card import LONGEST_SUMMARY, Card, Indicator, lead, paragraphs, section, shortened
from labcue.services.cards.wording import label, listing, named, percent
from labcue.services.sepsis.findings import SepsisFindings
from labcue.services.sepsis.screen import Screen

ACTIONS = {"high": "Assess the patient at the bedside now.", "elevated": "Check the patient at the bedside."}
# In mmol/L, as in SEP-1.
NORMAL_LACTATE = 2


def sepsis_card(assessment: ModelAssessment[SepsisFindings], zone: tzinfo) -> Card:
    level, findings, selected = assessment.level, assessment.findings, assessment.selected
    assert level
    score, screen = assessment.score if assessment.model_level == level else None, findings.screen
    found = [*screen.signs, *screen.organs] if screen.level else []
    lactate = _raised_lactate(findings)
    scored = [*selected.results.values(), *selected.newer, *filter(None, [findings.lactate])] if score else []
    if score and not screen.level:
        grounds, why = _model_grounds(assessment, score, lactate), _model_spoke(assessment, score, lactate)
    else:
        grounds, why = _grounds(screen), _rule_spoke(assessment, agrees=bool(score))
    tests = offers.titles(assessment.plan.advice)
    detail = paragraphs(
        lead("Look for infection and organ dysfunction.", tests and f"Consider {tests}.", *why),
        evidence.values_table([*scored, *found], zone, dict.fromkeys(selected.newer, "newer than the scored count")),
        evidence.trends(assessment) if score else None,
        section("Note", _blood_cancer(findings) if score else None, *evidence.caveats(assessment)),
        evidence.provenance(assessment, by_rule=not score),
    )
    summaries = [f"Possible sepsis: {ground}. {ACTIONS[level]}" for ground in grounds]
    summary = next((one for one in summaries if len(one) <= LONGEST_SUMMARY), shortened(summaries[-1]))
    indicator: Indicator = "warning" if level == "high" else "info"
    return Card("sepsis", indicator, summary, detail, {}, tuple(assessment.plan.advice), orders_are_urgent=True)


def says_more(assessment: ModelAssessment[SepsisFindings]) -> bool:
    """Whether a result that the model's risk leaves out speaks of sepsis, so that the risk would mislead."""
    findings, score = assessment.findings, assessment.score
    return bool(findings.screen.level or _raised_lactate(findings) or (score and score.raised_by))


def _raised_lactate(findings: SepsisFindings) -> Result | None:
    return findings.lactate if findings.lactate and findings.lactate.is_above(NORMAL_LACTATE) else None


def _model_grounds(assessment: ModelAssessment, score: Score, lactate: Result | None) -> list[str]:
    """The results that weigh most, for a summary: two, one, and none."""
    results = assessment.selected.results
    names = [*score.raised_by, *(name for name, _, risk in assessment.why[:1] if risk < evidence.NOTABLE * score.risk)]
    values = [named(result) for result in (lactate, *map(results.get, dict.fromkeys(names))) if result]
    start = f"the labs score {score.level}"
    return [*(f"{start}, with {listing(values[:n])}" for n in (2, 1) if values), start]


def _model_spoke(assessment: ModelAssessment, score: Score, lactate: Result | None) -> list[str | None]:
    """The risk is that of the count alone, so it is left out beside a result that says more."""
    has_others = any(name not in (*assessment.manifest.same_draw, "age", "sex") for name in assessment.manifest.columns)
    basis = "its own inputs" if has_others else "the blood count"
    if lactate or score.raised_by:
        others = listing([*(["lactate"] if lactate else []), *map(label, score.raised_by)])
        return [f"No risk is given: the model's figure is for {basis} alone, and would leave out {others}."]
    model = "A model" if has_others else "From the blood count alone, a model"
    risk = f"{model} puts the risk of {assessment.manifest.outcome} at {percent(score.risk)}"
    is_raised = score.risk > assessment.manifest.event_rate
    return [f"{risk}{', which is above the usual' if is_raised else ''}.", evidence.reasons(assessment)]


def _grounds(screen: Screen) -> list[str]:
    """What the rule found, for a summary: in full, and ever shorter."""
    first, *rest = map(named, [*screen.signs[: 1 if screen.organs else 3], *screen.organs[:2]])
    return [f"{first} with {listing(rest[:n])}" if n else first for n in range(len(rest), -1, -1)]


def _rule_spoke(assessment: ModelAssessment[SepsisFindings], *, agrees: bool) -> list[str | None]:
    screen = assessment.findings.screen
    signs, organs = (listing([label(result.analyte) for result in its]) for its in (screen.signs, screen.organs))
    failing = f", and of a failing organ in {organs}" if organs else ""
    model = "agrees" if agrees else f"alone gives {assessment.model_level or 'no alert'}"
    return [
        f"A rule found signs of infection in {signs}{failing}. How often it is right is unknown.",
        f"The blood count model {model if assessment.score else 'could not score the patient'}.",
    ]


def _blood_cancer(findings: SepsisFindings) -> str | None:
    if not findings.blood_cancer:
        return None
    if findings.own_baseline is None:
        return "A blood cancer can explain the count, and there is no score of the last 30 days to compare."
    return "A blood cancer can explain the count, but this score is the patient's highest in 30 days."


def neutropenia_cards(assessment: ModelAssessment[SepsisFindings], zone: tzinfo) -> list[Card]:
    if (result := assessment.findings.neutropenia) is None:
        return []
    # A site's own model may have learned from such counts, and then scores them.
    is_blind = not assessment.model_level
    blind = "The sepsis model is blind when WBC is below 1 or neutrophils are below 0.5 ×10⁹/L."
    detail = paragraphs(
        lead("Follow the local neutropenia protocol.", blind if is_blind else None),
        evidence.values_table([result], zone),
        section("Note", *evidence.caveats(assessment)),
        evidence.provenance(assessment, by_rule=True),
    )
    what = "" if assessment.level else "sepsis cannot be assessed from this count, so "
    return [Card("neutropenia", "info", f"Neutropenia ({named(result)}): {what}check for fever.", detail, {})]
