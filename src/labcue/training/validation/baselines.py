"""Whether the model ranks better than what a clinician has without it, on the same rows."""

from labcue.json_object import Json
from labcue.services.cards.wording import label
from labcue.training.validation.question import Question
from labcue.training.validation.sample import IN_USE, Figure, Sample
from labcue.training.validation.small_cells import SMALLEST, outcome_cells
from labcue.training.validation.statistics import auroc

# Each with its column, and whether a higher value means a higher risk.
AGE = {"age": ("age", True)}
BASELINES = {
    "sepsis": AGE | {"WBC": ("input:wbc", True), "procalcitonin": ("input:procalcitonin", True)},
    "kidney": AGE | {"KFRE": ("kfre", True), "the KDIGO tier": ("kdigo", True)},
    "mortality": AGE | {"the Charlson index": ("charlson", True)},
    "kfre": AGE | {"eGFR": ("input:egfr", False), "the KDIGO tier": ("kdigo", True)},
}
THE_MODEL_IN_USE = "the model in use"
# A rival speaks for the cohort if more than this share of its rows have it.
MOST = 0.5


def baselines(sample: Sample, question: Question) -> list[Json]:
    known = BASELINES.get("kfre" if question.is_kfre else question.bundle.manifest.rules or "", AGE)
    if not question.is_kfre and (best := _best_input(sample, list(question.bundle.manifest.by_name))):
        name, (column, rises) = best
        same = next(
            (other for other, (its, _) in known.items() if its == column), "age" if column == "input:age" else name
        )
        known = known | {same: (column, rises)}
    own = {name: (f"baseline:{name}", True) for name in question.baselines}
    rivals = known | own | {THE_MODEL_IN_USE: (IN_USE, True)}
    return [found for name, its in rivals.items() if its[0] in sample.rows and (found := _compared(sample, name, *its))]


def closest_rival(found: list[Json], rows: int) -> Json | None:
    """The strongest of those that most rows have, other than the model in use."""
    usual = [one for one in found if one.get("rows", 0) > MOST * rows and one["name"] != THE_MODEL_IN_USE]
    return min(usual, key=lambda one: one["difference"], default=None)


def _best_input(sample: Sample, names: list[str]) -> tuple[str, tuple[str, bool]] | None:
    """The input with the highest AUROC on its own. Each counts in its better direction, which favours it."""
    aurocs = {}
    for name in names:
        column = f"input:{name}"
        if (present := sample.rows[column].notna()).mean() > MOST:
            aurocs[name] = float(auroc((sample if present.all() else sample.where(present)).tally(column)))
    if (
        best := max(
            (name for name in aurocs if aurocs[name] >= 0), key=lambda name: abs(aurocs[name] - 0.5), default=None
        )
    ) is None:
        return None
    return label(best), (f"input:{best}", aurocs[best] >= 0.5)


def _compared(sample: Sample, name: str, column: str, rises: bool) -> Json | None:
    if (part := sample.where(sample.rows[column].notna())).rows.empty:
        return None
    if min(outcome_cells(part)) < SMALLEST or not part.is_followed:
        return {"name": name, "suppressed": True}
    model, other = part.auroc(), part.auroc(column)
    other = other if rises else Figure(1 - other.value, 1 - other.replicates)
    return {
        "name": name,
        "suppressed": False,
        "rows": len(part.rows),
        **part.stated("auroc", other),
        **part.stated("model_auroc", model),
        **part.stated("difference", gain := model - other, -1, 1),
        "p": part.resampling.p_value(*gain),
    }
