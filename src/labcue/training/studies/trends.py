"""What trends add to the newest values, in patients of an ICU."""

import pandas as pd

from labcue.training.datasets import physionet
from labcue.training.datasets.files import within
from labcue.training.site.recipe import Recipe
from labcue.training.studies.study import Study, data_of
from labcue.training.validation.sections import Section, compared

PAPER = "Reyna et al. 2020, the PhysioNet challenge on sepsis in the ICU"
CREDIT = "Reyna and others, doi:10.13026/v64v-d857; CC BY 4.0."

LABS = [header.split()[0] for header in physionet.COUNT.values()] + ["creatinine", "lactate"]
VITAL_SIGNS = [header.split()[0] for header in physionet.VITAL_SIGNS.values()]
LAB_TRENDS = [f"{kind}:{name} 48h" for name in LABS[:4] for kind in ("change", "ratio")]
VITAL_TRENDS = [f"{kind}:{name} 24h" for name in VITAL_SIGNS for kind in ("change", "slope")]
STEPS = {
    "Newest labs": LABS,
    "Newest labs, and their trends": [*LABS, *LAB_TRENDS],
    "Newest labs and vital signs": [*LABS, *VITAL_SIGNS],
    "Newest labs and vital signs, and the trends of both": [*LABS, *VITAL_SIGNS, *LAB_TRENDS, *VITAL_TRENDS],
}
# Sepsis comes late in long stays, so an early hour's lack of a trend would itself tell the outcome.
EVERY_HOURS, FROM_HOUR = 4, 24
QUICK_PATIENTS = 800


def run(study: Study) -> None:
    inputs: dict[str, object] = {"age": {"required": True}, "sex": {}} | {
        name: {} for name in LAB_TRENDS + VITAL_TRENDS
    }
    inputs |= {name: {"max_age": "48h"} for name in LABS} | {name: {"max_age": "8h"} for name in VITAL_SIGNS}
    recipe = Recipe.model_validate(
        {"name": "trends", "title": "Trends", "outcome": "sepsis", "horizon": "6h", "inputs": inputs}
    )
    cohort = study.cohort(_table(study), recipe)
    data, method = data_of(cohort, recipe.selection.columns), study.tuned(["xgboost"])
    risks = {}
    for name, columns in STEPS.items():
        [risks[name]] = study.trial(method, data.only(["age", "sex", *columns]), name).risks.values()

    how = (
        f"{len(data.y):,} assessments of {cohort.patients():,} patients, {cohort.patients(cohort.is_event):,} of them "
        f"septic: every {EVERY_HOURS} hours from hour {FROM_HOUR} in the ICU. XGBoost, in folds by patient."
    )
    names = list(STEPS)
    for without, with_trends in (names[:2], names[2:]):
        headers, rows = compared(cohort, {name: risks[name] for name in (without, with_trends)}, without)
        study.sections.append(Section(without, how, headers, rows))
        study.beside(f"AUROC: {without.lower()}", "", str(rows[0][1]))
        study.beside(f"AUROC: {with_trends.lower()}", "", str(rows[1][1]), f"The gain: {rows[1][2]}.")


def _table(study: Study) -> pd.DataFrame:
    """One row for each four hours, with their last values. The early rows only give history."""
    hours = physionet.hours(within(study.folder, "physionet2019"))
    patients = hours.patient[hours.hour >= FROM_HOUR].unique()
    hours = hours[hours.patient.isin(patients[:QUICK_PATIENTS] if study.quick else patients)]
    table = hours.groupby(["patient", (hours.hour // EVERY_HOURS).rename("block")]).last().reset_index()
    time = pd.Timestamp("2000-01-01", tz="UTC") + pd.to_timedelta(table.hour, "h")
    return table.assign(time=time, outcome=table.outcome.where(table.hour >= FROM_HOUR)).drop(columns=["block", "hour"])
