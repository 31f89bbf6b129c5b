"""How likely a missing test is to change the tier: the same patient with that test at its training quantiles."""

from itertools import pairwise
from typing import NamedTuple

from labcue.clinical import kdigo
from labcue.clinical.kidney import KidneyFindings
from labcue.clinical.orders import ORDERS
from labcue.clinical.snapshot import Snapshot
from labcue.model_store.manifest import InputSpec, Manifest
from labcue.model_store.selection import Selected

# From this chance a card offers the test.
LIKELY = 0.25


class Outcome(NamedTuple):
    value: float
    chance: float
    risk: float


class NextTest(NamedTuple):
    name: str
    chance: float


def candidates(manifest: Manifest, selected: Selected) -> list[InputSpec]:
    """The missing inputs that can be ordered."""
    if manifest.rules != "kidney":
        return []
    return [manifest.by_name[name] for name in selected.missing if f"order-{name}" in ORDERS]


def likely_values(quantiles: dict[float, float]) -> list[tuple[float, float]]:
    """Each quantile's value, with the share of patients who are nearer to it than to the next."""
    levels = sorted(quantiles)
    edges = [0, *((low + high) / 2 for low, high in pairwise(levels)), 1]
    return [(quantiles[level], high - low) for level, (low, high) in zip(levels, pairwise(edges), strict=False)]


def next_tests(chart: Snapshot, findings: KidneyFindings, outcomes: dict[str, list[Outcome]]) -> list[NextTest]:
    """Likeliest first. The tier is the card's, so a result that only moves the model below KDIGO changes nothing."""
    # The model would skip a result drawn in hospital.
    if (tier := findings.tier) is None or chart.setting(chart.at):
        return []
    g, a = kdigo.g_stages(findings.egfr)[0], kdigo.a_stages(findings.uacr)[0]

    category = kdigo.heat_map(g, a)[0]

    def tier_with(name: str, outcome: Outcome) -> int:
        if name not in ("egfr", "uacr"):
            return kdigo.combined_tier(category, kdigo.model_tier(outcome.risk))
        its_g = kdigo.g_stage(outcome.value) if name == "egfr" and not findings.egfr else g
        its_a = kdigo.a_stage(outcome.value) if name == "uacr" and not findings.uacr else a
        return kdigo.combined_tier(kdigo.heat_map(its_g, its_a)[0], kdigo.model_tier(outcome.risk))

    tests = [
        NextTest(name, round(sum(o.chance for o in its if tier_with(name, o) != tier.tier), 3))
        for name, its in outcomes.items()
    ]
    return sorted((test for test in tests if test.chance), key=lambda test: -test.chance)
