"""A dangerous potassium, which goes before all else on a kidney card."""

from labcue.cds.cards.wording import with_unit
from labcue.clinical.kidney import URGENT_POTASSIUM, KidneyFindings


def action(findings: KidneyFindings) -> str | None:
    if (result := findings.high_potassium) is None:
        return None
    what = "act at once" if result.value >= URGENT_POTASSIUM else "repeat it within 24 hours"
    return f"potassium is {with_unit(result)}, so {what}"


def step(findings: KidneyFindings) -> str | None:
    return f"The {text}." if (text := action(findings)) else None


def grades(findings: KidneyFindings) -> dict[str, float]:
    return {"potassium": 1 + (result.value >= URGENT_POTASSIUM)} if (result := findings.high_potassium) else {}
