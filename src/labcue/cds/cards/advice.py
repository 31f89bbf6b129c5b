"""A plan as a card shows it: what is suggested, what is not and why, and which checks were made."""

from labcue.cds.cards.card import paragraphs, section
from labcue.cds.cards.wording import capitalised, listing
from labcue.clinical.drug_safety import DRUGS
from labcue.clinical.orders import ORDERS
from labcue.clinical.plan import Advice, Plan
from labcue.model_store.assessment import Assessment


def titles(advice: list[Advice], most: int | None = None) -> str:
    names = [ORDERS[item.name].title for item in advice]
    return listing(names if most is None or len(names) <= most else [*names[:most], f"{len(names) - most} more"])


def sentence(advice: Advice) -> str:
    """What follows the order's name."""
    source = f" ({advice.source})" if advice.source else ""
    return f"{advice.reason}{source}. {advice.caution}".strip()


def reviews(plan: Plan) -> list[str]:
    return [f"Review {DRUGS[name].title}, which the patient takes: {reason}." for name, reason in plan.reviews]


def plan_sections(assessment: Assessment) -> str:
    plan = assessment.plan
    chances = {f"order-{test.name}": test.chance for test in assessment.next_tests[:1]}
    lines = [
        f"- **{capitalised(ORDERS[advice.name].title)}**: {sentence(advice)}"
        + (f" Chance that it changes the tier: {chances[advice.name]:.0%}." if advice.name in chances else "")
        for advice in plan.advice
    ]
    withheld = [f"{capitalised(ORDERS[name].title)}: {reason}." for name, reason in plan.withheld]
    return paragraphs(
        "**Consider:**\n\n" + "\n".join(lines) if lines else None,
        section("Not suggested", plan.no_drugs and f"Drug suggestions are withheld: {plan.no_drugs}.", *withheld),
        section("Checked", *_checks(assessment)),
    )


def _checks(assessment: Assessment) -> list[str]:
    plan, sentences = assessment.plan, []
    if drugs := [DRUGS[name] for name, *_ in (*plan.advice, *plan.withheld) if name in DRUGS]:
        potassium = ["potassium"] if any(drug.highest_potassium for drug in drugs) else []
        checks = ["current drugs", "allergies", *potassium, "eGFR", "pregnancy", "diabetes type", "dialysis"]
        sentences.append(f"{capitalised(listing([*checks, 'transplant']))}.")
        if count := assessment.unmapped_codes:
            sentences.append(f"Diagnoses with a code that labcue does not know: {count}.")
        sentences.append("These checks are not complete: read the label and the drug list before you prescribe.")
    return sentences
