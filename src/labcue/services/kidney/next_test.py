"""How likely a missing test is to change the tier: the same patient with that test at its training quantiles."""

from labcue.clinical import kdigo
from labcue.clinical.orders import ORDERS
from labcue.clinical.snapshot import Snapshot
from labcue.model_store.bundle import Bundle
from labcue.model_store.explain import Outcome
from labcue.model_store.prediction import Prediction, likely_outcomes
from labcue.services.kidney.findings import KidneyFindings, NextTest

# A card offers the test if the chance is at least this.
LIKELY = 0.25
# The inputs that can be ordered.
CANDIDATES = frozenset(name.removeprefix("order-") for name in ORDERS if name.startswith("order-"))


def next_tests(snapshot: Snapshot, findings: KidneyFindings, bundle: Bundle, prediction: Prediction) -> list[NextTest]:
    """The likeliest test comes first. Only the card's tier counts, which the model cannot lower below KDIGO's."""
    # The model would skip a result drawn in hospital.
    if (tier := findings.tier) is None or snapshot.setting(snapshot.at) or not prediction.is_explained:
        return []
    # Nothing can lower the highest category, unless a UACR takes the place of a protein-creatinine ratio.
    if tier.kdigo == max(kdigo.RISK_CATEGORIES) and not findings.upcr:
        return []
    g, a = kdigo.g_stages(findings.egfr)[0], kdigo.a_stages(findings.ratio)[0]

    category = kdigo.heat_map(g, a)[0]

    def tier_with(name: str, outcome: Outcome) -> int:
        if name not in ("egfr", "uacr"):
            return kdigo.combined_tier(category, kdigo.model_tier(outcome.risk))
        its_g = kdigo.g_stage(outcome.value) if name == "egfr" and not findings.egfr else g
        its_a = kdigo.a_stage(outcome.value) if name == "uacr" and not findings.uacr else a
        return kdigo.combined_tier(kdigo.heat_map(its_g, its_a)[0], kdigo.model_tier(outcome.risk))

    tests = [
        NextTest(name, round(sum(o.chance for o in its if tier_with(name, o) != tier.tier), 3))
        for name, its in likely_outcomes(bundle, prediction.selected, CANDIDATES).items()
    ]
    return sorted((test for test in tests if test.chance), key=lambda test: -test.chance)
