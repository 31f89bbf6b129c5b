"""labcue validate, and labcue recalibrate"""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from labcue.cds.settings import Settings, load_settings
from labcue.cli.commands.cohort_options import (
    CohortOptions,
    Model,
    Outcome,
    job_for,
    say_how_to_serve,
    show,
    span,
    with_cohort_options,
    write_rows,
)
from labcue.cli.commands.options import Config, Inputs, train_extra
from labcue.cli.output import terminal
from labcue.errors import SettingsError
from labcue.model_store.bundle import require_free, save_bundle

if TYPE_CHECKING:
    from labcue.training.validation.job import Findings


@with_cohort_options
def validate(
    inputs: Inputs,
    model: Model,
    outcome: Outcome,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For report.html and metrics.json.")],
    horizon: Annotated[
        str | None,
        typer.Option(metavar="SPAN", help="Such as 24h, 30d or 5y. Default: the model's.", rich_help_panel="Outcome"),
    ] = None,
    config: Config = None,
    *,
    options: CohortOptions,
) -> None:
    """Measure a model on your own cohort, and write a report."""
    show(validated(inputs, model, outcome, out, horizon, options, load_settings(config)), out)


def validated(
    inputs: list[Path],
    model: str,
    outcome: str,
    out: Path,
    horizon: str | None,
    options: CohortOptions,
    settings: Settings,
) -> "Findings":
    from labcue.cli.choices import find_bundle, model_in_use
    from labcue.cli.output.files import output_folder, require_no_bundle

    with train_extra():
        from labcue.training.validation.question import KFRE_YEARS
        from labcue.training.validation.report import write_report
    require_no_bundle(out)
    bundle = find_bundle("kidney" if model == "kfre" else model, settings)
    asked: dict[str, Any] = (
        {"is_kfre": True, "horizon": max(KFRE_YEARS)}
        if model == "kfre"
        else {"in_use": model_in_use(bundle.manifest, settings)}
    )
    asked |= {"horizon": span(horizon, "--horizon")} if horizon else {}
    if model == "kfre" and asked["horizon"] not in KFRE_YEARS:
        raise SettingsError("--horizon must be 2y or 5y for KFRE")
    job = job_for(bundle, inputs, outcome, options, settings, **asked)

    with output_folder(out) as draft, job.running() as run:
        findings = run(job.question)
        write_report(findings.metrics, options.title, draft)
    write_rows(findings, options.rows)
    return findings


@with_cohort_options
def recalibrate(
    inputs: Inputs,
    model: Model,
    outcome: Outcome,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, for the bundle and its report.")],
    flag: Annotated[
        list[str] | None, typer.Option(metavar="LEVEL=PERCENT", help="The share to flag, such as high=0.5%.")
    ] = None,
    config: Config = None,
    *,
    options: CohortOptions,
) -> None:
    """Fit a model's calibration and thresholds to half of your patients, and judge the new bundle on the rest."""
    if model == "kfre":
        raise SettingsError("KFRE is a published equation, and no bundle; choose its baseline with site.kfre_region")
    settings = load_settings(config)
    from labcue.cli.choices import find_bundle
    from labcue.cli.output.files import output_folder

    with train_extra():
        from labcue.training.validation.report import write_report
    job = job_for(find_bundle(model, settings), inputs, outcome, options, settings)

    shares = dict(_share(text, [t.level for t in job.question.bundle.manifest.thresholds]) for text in flag or [])
    require_free(out)
    with output_folder(out) as draft, job.running() as run:
        manifest, onnx, before = run.recalibrated(job.question, shares)
        findings = run(replace(job.question, bundle=save_bundle(draft, manifest, onnx), half="held out"))
        write_report(findings.metrics, options.title, draft)
    write_rows(findings, options.rows)
    show(findings, out)
    rows = [
        (
            key.replace("_", " "),
            *("" if figures[key] is None else f"{figures[key]:.3g}" for figures in (before, findings.metrics)),
        )
        for key in ("observed_expected", "calibration_slope", "ici", "brier")
    ]
    terminal.console().print(terminal.table(["Held-out patients", "Before", "After"], rows))
    say_how_to_serve(findings, out)


def _share(text: str, levels: list[str]) -> tuple[str, float]:
    if not levels:
        raise SettingsError("--flag: this model has no thresholds")
    if not (match := re.fullmatch(r"(\w+)=(\d\d?(?:\.\d+)?)%", text)) or match[1] not in levels or not float(match[2]):
        raise SettingsError(f"--flag {text!r}: give {' or '.join(levels)} and a percentage, such as {levels[0]}=3%")
    return match[1], float(match[2]) / 100
