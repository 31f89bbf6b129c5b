"""Sepsis with medical ICU admission within six hours, from the blood count, on the Leipzig cohort."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from labcue.connectors.cohort.workers import Progress
from labcue.model_store.levels import RANK
from labcue.model_store.manifest import Evaluation, InputSpec, Manifest
from labcue.services.cards.wording import label
from labcue.training.datasets import sbc
from labcue.training.datasets.files import within
from labcue.training.datasets.tables import sample_of
from labcue.training.public import markers
from labcue.training.public.model import PublicModel, baseline
from labcue.training.site.bundling import Outcome, unfitted
from labcue.training.site.recipe import Recipe, load_recipe
from labcue.training.validation.evaluations import RANKING, evaluation, of_figures
from labcue.training.validation.sample import Sample

CREDIT = (
    "Gibb, Ahrens, Steinbach, Schmidt, Kaiser and others, University Hospital Leipzig and University Medicine "
    "Greifswald; doi:10.5281/zenodo.6922967; CC BY 4.0. Labels are the hospitals' ICD-10 coding."
)
TEACHERS = (
    " The teachers are the XGBoost models of Walke and others (doi:10.1093/jalm/jfaf091; Apache-2.0). D. Walke also "
    "exported the Leipzig sample."
)
TAUGHT = [
    "Its trees learned no outcome. They imitate two models that Walke and others fitted to 1,015,074 Leipzig counts "
    "of 2014-19: 0.8 of their one-count model's log-odds and 0.2 of their trend model's, on our rows of 2020-21 and "
    "on 150,000 synthetic ones, up to the age of 90. Our labelled rows give only the curves on top, the calibration "
    "and the thresholds.",
    "Its figures may be a little high. About fifteen designs were compared on these Leipzig rows, and we do not know "
    "whether the teachers' authors looked at them. This model was scored in Greifswald once, after it was frozen, but "
    "about ten prototypes and the marker terms have seen those rows.",
]
AGE_BANDS = {"under 50": (0, 50), "50 to 64": (50, 65), "65 to 79": (65, 80), "from 80": (80, np.inf)}
LOW_WBC = 4


def recipe_for(folder: Path, scratch: Path) -> tuple[Recipe, str, pd.DataFrame]:
    """Also returns the labelled file's name and rows. The teachers learned from the full file, so it needs none."""
    source, table = sbc.leipzig(folder)
    if source != sbc.LEIPZIG_SAMPLE:
        return load_recipe("sepsis-joint"), source, table
    sbc.teachers(folder).to_parquet(teacher := scratch / "teacher.parquet")
    return load_recipe("sepsis-public").model_copy(update={"teacher": teacher}), source, table


def prepare(data: Path, scratch: Path, seed: int, progress: Progress) -> PublicModel:
    recipe, source, table = recipe_for(folder := within(data, "sbc"), scratch)
    return PublicModel(
        recipe,
        sbc.as_table(table),
        release="2.0",
        data=f"University Hospital Leipzig, blood counts outside the ICU ({source})",
        credit=CREDIT + (TEACHERS if recipe.teacher else ""),
        telling=[["age", *recipe.same_draw]],
        describe=partial(_describe, recipe=recipe, greifswald=sbc.greifswald(folder), progress=progress),
    )


def _describe(
    manifest: Manifest, outcome: Outcome, recipe: Recipe, greifswald: pd.DataFrame, progress: Progress
) -> dict[str, Any]:
    def scored(table: pd.DataFrame) -> Sample:
        rows = sample_of(sbc.as_table(table), unfitted(recipe), progress)
        return rows.scored(outcome.predict(rows.inputs(manifest.columns)))

    sample, elsewhere = outcome.judged, scored(sbc.first_outside_icu(greifswald))
    inputs, of_markers = _with_markers(
        manifest, {name: scored(sbc.first_with(greifswald, name)) for name in recipe.markers}
    )
    title = "Greifswald: first count of a stay, outside the ICU, against sepsis at any time in the stay"
    performance = [
        evaluation("cross_validated", "Leipzig, cross-validated", sample),
        baseline("wbc_alone", "WBC alone", outcome, sample.column("input:wbc")),
        *(_with_procalcitonin(outcome) if "procalcitonin" in manifest.columns else []),
        evaluation("greifswald", title, elsewhere, RANKING),
        *_sensitivities(sample),
    ]
    limits = [*_limits(manifest, outcome, elsewhere), *of_markers, *(TAUGHT if recipe.teacher else [])]
    return {"inputs": inputs, "performance": performance, "limits": limits}


def _with_procalcitonin(outcome: Outcome) -> list[Evaluation]:
    sample, value = outcome.judged, outcome.judged.column("input:procalcitonin")
    return [
        evaluation("joint", "Leipzig, the counts that have a procalcitonin", sample.where(~np.isnan(value))),
        baseline("procalcitonin_alone", "procalcitonin alone, on those", outcome, value),
    ]


@np.errstate(all="ignore")
def _sensitivities(sample: Sample) -> list[Evaluation]:
    age, found = sample.column("age"), []
    groups = {"All": age >= 0} | {f"Age {name}": (age >= low) & (age < high) for name, (low, high) in AGE_BANDS.items()}
    for title, among in (groups | {f"WBC below {LOW_WBC}": sample.column("input:wbc") < LOW_WBC}).items():
        part, figures = sample.where(among), dict[str, Any]()
        for key, column in (("sensitivity", "level"), ("sensitivity_with_rules", "level_with_rules")):
            is_flagged = part.column(column) >= RANK["elevated"]
            figures |= part.stated(key, part.ratio(part.y * is_flagged, part.y))
        found.append(of_figures(title.lower().replace(" ", "_"), title, part, figures))
    return found


def _with_markers(manifest: Manifest, cohorts: dict[str, Sample]) -> tuple[list[InputSpec], list[str]]:
    """Each marker is fitted on top of those before it, since they rise together. One that does not help is left out."""
    specs, fitted, sentences = dict(manifest.by_name), dict[str, tuple[float, float]](), []
    limit = float(logit(manifest.threshold("elevated").risk))
    for name, rows in cohorts.items():
        marker, y = specs[name].marker, rows.y
        assert marker
        offset, term = logit(rows.column("risk")), markers.terms(rows.column(f"input:{name}"), marker.hinge)
        offset += sum(
            beta * markers.terms(rows.column(f"input:{other}"), hinge) for other, (beta, hinge) in fitted.items()
        )
        beta = markers.useful_part(whole := markers.fit_beta(offset, term, y), offset, term, y, limit)
        without, with_it = (offset + weight * term >= limit for weight in (0, beta or whole))
        flags, cases = f"{without.sum()} to {with_it.sum()}", f"{y[without].sum():.0f} to {y[with_it].sum():.0f}"
        sentences.append(
            f"Among {len(y)} Greifswald cases with {label(name)} ({y.sum():.0f} septic), its term takes the flags "
            f"from {flags}, and the cases found from {cases}. "
            + (f"So {beta / whole:.0%} of the fitted term is kept." if beta else "So it is left out.")
        )
        fitted[name] = beta, marker.hinge
        specs[name] = specs[name].model_copy(update={"marker": marker.model_copy(update={"beta": beta})})
    caveat = "A marker's term was fitted to those same cases, procalcitonin's also in the ICU. It is not validated."
    kept = [spec for spec in specs.values() if not spec.marker or spec.marker.beta]
    return kept, [*sentences, *([caveat] if cohorts else [])]


def _limits(manifest: Manifest, outcome: Outcome, elsewhere: Sample) -> list[str]:
    sample, is_case = outcome.judged, elsewhere.is_event
    half = np.median(sample.column("risk")[sample.is_event])
    alerts_per_case = 1 / sample.is_event[sample.column("risk") >= half].mean()
    shares = [
        f"`{t.level}` flags {(flagged := elsewhere.column('risk') >= t.risk)[is_case].mean():.0%} of cases "
        f"and {flagged[~is_case].mean():.1%} of controls"
        for t in manifest.thresholds
    ]
    rows = np.tile([manifest.by_name[name].typical for name in manifest.columns], (3, 1)).astype(np.float64)
    rows[1:, manifest.columns.index("wbc")] = 2, 40
    typical, low, high = outcome.predict(rows)
    return [
        f"{1 - manifest.thresholds[0].sensitivity.value:.0%} of septic counts reach no level. "
        "The absence of a card does not rule out sepsis.",
        f"To find half of the cases, it takes {alerts_per_case:.0f} alerts for each.",
        f"It was calibrated and measured on {sample.is_event.sum()} septic counts from one hospital, "
        f"{sample.is_event[sample.column('age') < 40].sum()} of them from patients under 40.",
        "The flag rates are those of the count alone. Where CRP or procalcitonin is measured, they are higher.",
        "The risk and the PPV hold for Leipzig's mix of wards and clinics. An emergency department will see more.",
        "Sepsis that was treated on a ward or in a surgical ICU is not part of the outcome.",
        "The rows hold only the count, so the rules, which read vital signs and other labs too, can add little here.",
        "The training rows do not record pregnancy or the differential count, so only WBC below 1 was left out.",
        f"The thresholds do not travel. In Greifswald, by the count alone, {'; '.join(shares)}.",
        f"A typical count scores {typical:.3%}; with a WBC of 2, {low:.3%}; and with a WBC of 40, {high:.2%}.",
    ]
