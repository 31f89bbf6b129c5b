"""report.html and metrics.json."""

import json
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader
from markupsafe import Markup

from labcue.json_object import Json
from labcue.training.validation import words
from labcue.training.validation.plots import plots
from labcue.training.validation.sections import Section
from labcue.training.validation.small_cells import SMALLEST
from labcue.training.validation.verdict import TOO_FEW

REPORT, METRICS = "report.html", "metrics.json"


def write_report(metrics: Json, title: str | None, folder: Path, sections: Sequence[Section] = ()) -> None:
    values = {
        "m": metrics,
        "plots": {name: Markup(svg) for name, svg in plots(metrics).items()},
        "can_tell": min(metrics["patients_with_event"], metrics["patients_without_event"]) >= TOO_FEW,
    }
    write_page(REPORT, {"title": title} | metrics, sections, folder, title=title, **values)


def write_page(
    template: str,
    metrics: Json,
    sections: Sequence[Section],
    folder: Path,
    **values: object,
) -> None:
    environment = Environment(loader=PackageLoader("labcue.training.validation"), autoescape=True)
    environment.filters |= {style.__name__: style for style in (words.percent, words.decimal, words.amount, words.span)}
    environment.filters |= {
        "interval": words.between,
        "percents": lambda interval: words.between(interval, words.percent),
        "count": lambda count: f"fewer than {SMALLEST}" if count is None else f"{count:,}",
    }
    page = environment.get_template(template).render(sections=sections, smallest=SMALLEST, **values)
    figures = metrics | {"sections": [section.as_json() for section in sections if not section.is_minor]}
    folder.mkdir(exist_ok=True)
    (folder / REPORT).write_text(page, "utf-8")
    (folder / METRICS).write_text(json.dumps(figures, indent=1, allow_nan=False) + "\n", "utf-8")
