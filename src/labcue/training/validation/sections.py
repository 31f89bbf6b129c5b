"""Further tables and charts for a report, and the table that compares scores on the same rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from labcue.json_object import Json
from labcue.training.arrays import Floats
from labcue.training.validation import statistics
from labcue.training.validation.sample import Figure, Sample


@dataclass
class Section:
    title: str
    how: str
    headers: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()
    # Each chart's SVG, by its heading.
    charts: Mapping[str, str] = field(default_factory=dict)
    # Paragraphs below the table.
    notes: Sequence[str] = ()
    # Lines that are set as a formula, above it.
    formula: Sequence[str] = ()
    # Whether it comes straight after the answer.
    is_first: bool = False
    # Whether it is a part of the section before it. In any table, a row of one cell is a heading.
    is_minor: bool = False

    def as_json(self) -> Json:
        return {
            "title": self.title,
            "how": self.how,
            "rows": [dict(zip(self.headers, map(str, row), strict=True)) for row in self.rows],
        }


def shown(sample: Sample, figure: Figure, style: str = ".3f") -> str:
    """With its interval."""
    if not np.isfinite(figure.value):
        return "–"
    interval = sample.resampling.interval(*figure)
    return f"{figure.value:{style}}" + (f" ({interval[0]:{style}} to {interval[1]:{style}})" if interval else "")


@np.errstate(all="ignore")
def compared(sample: Sample, risks: Mapping[str, Floats], against: str) -> tuple[list[str], list[list[str]]]:
    """Headers and rows, with each score's gain in AUROC over `against` on the same resamples."""
    scored = {name: sample.scored(risk) for name, risk in risks.items()}
    aurocs, rows = {name: its.auroc() for name, its in scored.items()}, []
    for name, its in scored.items():
        auroc, exact = aurocs[name], its.tally("risk")
        rows.append(
            [
                name,
                shown(its, auroc),
                "" if name == against else shown(its, auroc - aurocs[against], "+.3f"),
                f"{statistics.auprc(exact):.3f}",
                f"{statistics.brier(exact):.4f}",
                f"{statistics.quantile_ici(exact, int(its.is_event.sum())):.4f}",
                f"{statistics.calibration_slope(exact):.2f}",
            ]
        )
    return ["", "AUROC", f"Gain over: {against}", "PR-AUC", "Brier", "Quantile ICI", "Slope"], rows
