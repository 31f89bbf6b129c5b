"""A biomarker index for depression, from CRP and vitamin D."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from labcue.training.datasets import nhanes
from labcue.training.index.building import CHOSEN, VOTE, Builder
from labcue.training.index.ensemble import Options
from labcue.training.site.recipe import Recipe
from labcue.training.studies.study import Study
from labcue.training.validation.sample import Sample
from labcue.training.validation.sections import Section

PAPER = "“A generalizable computational framework for integrating heterogeneous biomarkers”, on a mental health index"
CREDIT = nhanes.CREDIT

RECIPE = {"name": "index", "title": "Index", "outcome": "a PHQ-9 of 10 or more", "horizon": "1d"}
MARKERS = ("crp", "vitamin_d_25oh")


def run(study: Study) -> None:
    recipe = Recipe.model_validate(RECIPE | {"inputs": {name: {"required": True, "max_age": "1d"} for name in MARKERS}})
    cycles = [cycle for cycle in nhanes.CYCLES if 2005 <= cycle.year <= 2009]
    table = study.nhanes(cycles, lambda cycle: tuple(name + cycle.suffix for name in ("CRP", "VID", "DPQ")))
    table = study.fewer(table, table[nhanes.PHQ9].sum(axis=1) >= 10)
    table = table[(table[nhanes.PHQ9] <= 3).all(axis=1)]
    sample = study.cohort(nhanes.as_table(table, table[nhanes.PHQ9].sum(axis=1) >= 10), recipe)
    y = sample.y

    options = Options(evaluations=200 if study.quick else 1000)
    _, sections = (builder := Builder(options, study.seed, study.progress))(recipe, sample)
    aurocs, votes = (
        {row[0]: row[1] for row in _table_with(CHOSEN, sections)},
        [str(row[2]) for row in _table_with(VOTE, sections)],
    )
    why = "Its data are private. It had eight markers and DASS-21, and NHANES has two of them and PHQ-9."
    study.beside("People", "133 patients, 122 controls", f"{len(y):,}, {int(y.sum()):,} depressed", why)
    for name, rival in {"the index": CHOSEN, "logistic regression": "", "age and sex": ""}.items():
        study.beside(f"AUROC of {name}", "", str(aurocs[rival or name]))
    mccs = [float(cell.split()[0]) for cell in votes[:-1]]
    study.beside("MCC of the five indices", "-0.47 to 0.32", f"{min(mccs):.2f} to {max(mccs):.2f}")
    why = "A vote of indices near chance is near chance. The paper's may have seen the labels; ours never does."
    study.beside("MCC of their vote", "0.60 to 1.00", votes[-1], why)
    study.sections += sections

    runs = {"Log loss, the default": builder}
    others = {"The paper's loss": (replace(options, loss="paper"), sample)}
    shuffled = sample.rows.assign(kind=np.random.default_rng(study.seed).permutation(y))
    others["Shuffled labels"] = (options, Sample(shuffled, sample.horizon, sample.resampling))
    for name, (its, rows) in () if study.quick else others.items():
        runs[name] = Builder(its, study.seed, study.progress)
        runs[name](recipe, rows)
    lines = [
        [
            name,
            *(f"{auroc:.3f}" for auroc in list(its.figures["auroc"].values())[1:6]),
            f"{its.figures['vote']['mcc']:.2f}",
        ]
        for name, its in runs.items()
    ]
    how = "Held-out AUROC. The paper's loss, as we reconstruct it, punishes a good fit, so its indices can point the "
    how += "wrong way."
    headers = ["", *list(builder.figures["auroc"])[1:6], "MCC of the vote"]
    study.sections.append(Section("The paper's loss, and shuffled labels", how, headers, lines))


def _table_with(row_name: str, sections: list[Section]) -> Sequence[Sequence[object]]:
    return next(section.rows for section in sections if any(row[0] == row_name for row in section.rows))
