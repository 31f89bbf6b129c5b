"""A bundle's model card, in Markdown, from its manifest alone."""

from collections.abc import Iterable

from labcue.model_store.manifest import Estimate, InputSpec, Manifest, Recalibration
from labcue.model_store.selection import duration
from labcue.services.cards.wording import number

METRICS = {"auroc": "AUROC", "calibration_slope": "Calibration slope", "observed_expected": "Observed/expected"}


def model_card(manifest: Manifest) -> str:
    training = manifest.training
    left_out = ", ".join(f"{count:,} ({code.replace('_', ' ')})" for code, count in training.left_out.items())
    figures = [
        [e.title, f"{e.rows:,}", f"{e.events:,}", *(_estimate(e.metrics.get(key), ".3f") for key in METRICS)]
        for e in manifest.performance
        if "auroc" in e.metrics
    ]
    rankings = [
        [e.title, f"{e.rows:,}", f"{e.events:,}", _estimate(e.metrics["in_top_tenth"], ".1%")]
        for e in manifest.performance
        if "in_top_tenth" in e.metrics
    ]
    found = [
        [
            e.title,
            f"{e.events:,}",
            *(_estimate(e.metrics[key], ".0%") for key in ("sensitivity", "sensitivity_with_rules")),
        ]
        for e in manifest.performance
        if "sensitivity" in e.metrics
    ]
    levels = [
        [t.level, f"{t.risk:.2%}", *(_estimate(figure, ".1%") for figure in (t.flag_rate, t.sensitivity, t.ppv))]
        for t in manifest.thresholds
    ]
    parts = [
        f"# {manifest.title}",
        f"Model `{manifest.name}`, version `{manifest.version}`. It gives the risk of {manifest.outcome}.",
        f"Population: {manifest.population}."
        + (f" A diagnosis counts for {duration(manifest.lookback)}." if manifest.lookback else ""),
        "## Performance",
        _recalibration(manifest.recalibration) if manifest.recalibration else "",
        training.validation,
        _table(["Rows", "n", "Events", *METRICS.values()], figures),
        _table(["Level", "From a risk of", "Flag rate", "Sensitivity", "PPV"], levels) if levels else "",
        _table(["Events that reach a level", "Events", "By the model", "With the rules"], found) if found else "",
        _table(
            ["Ranking, with UACR hidden", "n", "Model tiers that UACR changes", "Of those, in the first tenth"],
            rankings,
        )
        if rankings
        else "",
        "## Limits",
        "\n".join(f"- {limit}" for limit in manifest.limits),
        "## Inputs",
        _table(["Input", "Unit", "Role", "At most this old", "Median"], [_input(manifest, s) for s in manifest.inputs]),
        "## Training",
        f"- Data: {training.data}: {training.rows:,} rows, {training.events:,} events.\n"
        f"- Left out: {left_out or 'none'}.\n"
        f"- Learner: {training.learner}\n"
        f"- Seed: {training.seed}.\n"
        f"- Credit: {training.credit}",
    ]
    return "\n\n".join(part for part in parts if part) + "\n"


def _recalibration(own: Recalibration) -> str:
    return (
        f"Recalibrated from version `{own.base_version}` on {own.rows:,} local rows with {own.events:,} events: "
        f"intercept {own.intercept:.3f}, slope {own.slope:.3f}. The first row below and the thresholds' figures are of "
        "other local patients. All else describes the model as it was trained."
    )


def _input(manifest: Manifest, spec: InputSpec) -> list[str]:
    if spec.marker:
        role = f"optional; adds {spec.marker.beta:g} × ln(value / {spec.marker.hinge:g}) to the logit, if positive"
    elif spec.name in manifest.any_of:
        role = f"one of {' and '.join(manifest.any_of)} is required"
    else:
        role = (
            "required, from one draw"
            if spec.name in manifest.same_draw
            else "required"
            if spec.required
            else "optional"
        )
    typical = "" if spec.typical is None else number(spec.typical)
    return [f"`{spec.name}`", f"`{spec.unit}`", role, duration(spec.max_age) if spec.max_age else "", typical]


def _estimate(estimate: Estimate | None, style: str) -> str:
    if estimate is None:
        return ""
    if not (estimate.value or estimate.ci):
        return "withheld"
    interval = f" ({estimate.ci[0]:{style}}–{estimate.ci[1]:{style}})" if estimate.ci else ""
    return f"{estimate.value:{style}}{interval}"


def _table(headers: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (headers, ["---"] * len(headers), *rows))
