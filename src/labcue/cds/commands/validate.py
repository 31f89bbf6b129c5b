"""labcue validate, and labcue recalibrate"""

import re
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from labcue.cds.commands.options import Cluster, ColumnsFile, Config, Cores, Inputs, clock, train_extra, when
from labcue.cds.output import terminal
from labcue.cds.settings import Settings, load_settings
from labcue.connectors.fhir import times
from labcue.errors import SettingsError
from labcue.model_store.bundle import require_free, save_bundle

if TYPE_CHECKING:
    from labcue.training.validation.job import Findings, Job


def _column(help: str, panel: str) -> Any:
    return typer.Option(metavar="COLUMN", help=help, rich_help_panel=panel)


Model = Annotated[str, typer.Option(metavar="NAME", help="sepsis, kidney, mortality, kfre or a bundle's folder.")]
Outcome = Annotated[str, typer.Option(metavar="COLUMN|RULE", help="A column of 1 and 0; over FHIR, sepsis or death.")]
Outcomes = Annotated[
    Path | None, typer.Option(metavar="TABLE", help="Has the outcome's columns, by patient.", rich_help_panel="Outcome")
]
OnlyCases = Annotated[
    bool, typer.Option("--only-cases", help="Whom --outcomes does not list had no event.", rich_help_panel="Outcome")
]
FollowUp = Annotated[str | None, _column("When the event came or follow-up ended. Default: follow_up.", "Outcome")]
Competing = Annotated[str | None, _column("1 if a competing event ended it. Default: competing.", "Outcome")]
Until = Annotated[
    str | None,
    typer.Option(
        metavar="DAY|SPAN",
        help="Outcomes are known until then, or so long after the last contact.",
        rich_help_panel="Outcome",
    ),
]
At = Annotated[str, typer.Option(metavar="each|first|latest|TIME", help="Which of a patient's assessments count.")]
By = Annotated[list[str] | None, _column("A further subgroup. May be repeated.", "Report")]
Baseline = Annotated[list[str] | None, _column("A further score to compare with. May be repeated.", "Report")]
Title = Annotated[str | None, typer.Option(metavar="TEXT", help="The cohort's name.", rich_help_panel="Report")]
Weight = Annotated[str | None, _column("Each row's weight.", "Survey")]
Stratum = Annotated[str | None, _column("With --psu.", "Survey")]
Psu = Annotated[str | None, _column("The sampling unit, for a jackknife.", "Survey")]

SPANS = {"h": timedelta(hours=1), "d": timedelta(days=1), "y": timedelta(days=365.25)}


def validate(
    inputs: Inputs,
    model: Model,
    outcome: Outcome,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For report.html and metrics.json.")],
    at: At = "each",
    horizon: Annotated[
        str | None,
        typer.Option(metavar="SPAN", help="Such as 24h, 30d or 5y. Default: the model's.", rich_help_panel="Outcome"),
    ] = None,
    outcomes: Outcomes = None,
    only_cases: OnlyCases = False,
    follow_up: FollowUp = None,
    competing: Competing = None,
    until: Until = None,
    by: By = None,
    baseline: Baseline = None,
    title: Title = None,
    weight: Weight = None,
    stratum: Stratum = None,
    psu: Psu = None,
    columns: ColumnsFile = None,
    cores: Cores = None,
    cluster: Cluster = None,
    config: Config = None,
) -> None:
    """Measure a model on your own cohort, and write a report."""
    job = _job(load_settings(config), locals())
    from labcue.cds.output.files import output_folder
    from labcue.training.validation.report import write_report

    with output_folder(out) as draft, job.running() as run:
        write_report((findings := run(job.question)).metrics, title, draft)
    _show(findings, out)


def recalibrate(
    inputs: Inputs,
    model: Model,
    outcome: Outcome,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, for the bundle and its report.")],
    flag: Annotated[
        list[str] | None, typer.Option(metavar="LEVEL=PERCENT", help="The share to flag, such as high=0.5%.")
    ] = None,
    at: At = "each",
    outcomes: Outcomes = None,
    only_cases: OnlyCases = False,
    follow_up: FollowUp = None,
    competing: Competing = None,
    until: Until = None,
    by: By = None,
    baseline: Baseline = None,
    title: Title = None,
    weight: Weight = None,
    stratum: Stratum = None,
    psu: Psu = None,
    columns: ColumnsFile = None,
    cores: Cores = None,
    cluster: Cluster = None,
    config: Config = None,
) -> None:
    """Fit a model's calibration and thresholds to half of your patients, and judge the new bundle on the rest."""
    if model == "kfre":
        raise SettingsError("KFRE is a published equation, and no bundle; choose its baseline with site.kfre_region")
    job = _job(load_settings(config), locals())
    from labcue.cds.output.files import output_folder
    from labcue.training.validation.report import write_report

    shares = dict(_share(text, [t.level for t in job.question.bundle.manifest.thresholds]) for text in flag or [])
    require_free(out)
    with output_folder(out) as draft, job.running() as run:
        manifest, onnx, before = run.recalibrated(job.question, shares)
        findings = run(replace(job.question, bundle=save_bundle(draft, manifest, onnx), half="held out"))
        write_report(findings.metrics, title, draft)
    _show(findings, out)
    rows = [
        (
            key.replace("_", " "),
            *("" if figures[key] is None else f"{figures[key]:.3g}" for figures in (before, findings.metrics)),
        )
        for key in ("observed_expected", "calibration_slope", "ici", "brier")
    ]
    terminal.console().print(terminal.table(["Held-out patients", "Before", "After"], rows))
    typer.echo(f"Wrote version {manifest.version}. To use it: labcue models promote {out}")


def _job(settings: Settings, options: dict[str, Any]) -> "Job":
    with train_extra():
        from labcue.training.validation.job import Job
        from labcue.training.validation.question import KFRE_YEARS, Question
    from labcue.cds.catalog import find_bundles
    from labcue.connectors.cohort.cohort import Source
    from labcue.connectors.cohort.subjects import Reading
    from labcue.connectors.cohort.workers import Workers
    from labcue.connectors.tables.columns import load_columns
    from labcue.model_store.needs import analytes_of

    now, site, is_kfre, is_first = clock(), settings.site, options["model"] == "kfre", options["at"] == "first"
    [bundle] = find_bundles(["kidney" if is_kfre else options["model"]], settings)
    horizon = max(KFRE_YEARS) if is_kfre else timedelta(hours=bundle.manifest.horizon_hours)
    horizon = _span(text, "--horizon") if (text := options.get("horizon")) else horizon
    if is_kfre and horizon not in KFRE_YEARS:
        raise SettingsError("--horizon must be 2y or 5y for KFRE")
    if options["stratum"] and not options["psu"]:
        raise SettingsError("--stratum needs --psu")
    if options["only_cases"] and not options["outcomes"]:
        raise SettingsError("--only-cases needs --outcomes")
    at, until = "each" if is_first else when(options["at"], now, site), options["until"]
    # Any result is a contact, for the rule on death.
    analytes = None if options["outcome"] == "death" else analytes_of([bundle.manifest])
    reading = Reading(site, now, load_columns(options["columns"]), at if isinstance(at, datetime) else None, analytes)
    source = Source.of(options["inputs"], reading)
    question = Question(
        bundle,
        options["outcome"],
        horizon,
        is_kfre=is_kfre,
        at=at,
        first_only=is_first,
        until=until and (day.last if (day := times.parse(until, site.timezone)) else _span(until, "--until")),
        follow_up=options["follow_up"],
        competing=options["competing"],
        only_cases=options["only_cases"],
        by=tuple(options["by"] or ()),
        baselines=tuple(options["baseline"] or ()),
        design={key: options[key] for key in ("weight", "stratum", "psu") if options[key]},
        replays=bundle.manifest.rules in ("sepsis", "kidney") and not (is_kfre or source.is_wide),
        all_levels=settings.notify.all_levels,
    )
    return Job(
        source,
        question,
        options["outcomes"],
        Workers(terminal.track, cores=options["cores"], cluster=options["cluster"]),
    )


def _show(findings: "Findings", out: Path) -> None:
    from labcue.cds.output.tally import show_totals
    from labcue.training.validation.report import REPORT

    metrics, console = findings.metrics, terminal.console(piped_width=110)
    steps = [(step.stage, step.reason, step.rows) for step in findings.steps]
    show_totals([("judged", "", metrics["analysed"]), *steps], findings.ledger)
    console.print(f"\n{metrics['verdict']['headline']}", style="bold")
    for finding in metrics["verdict"]["findings"]:
        console.print(terminal.plain(f"{finding['topic']}: {finding['text']}"))
    console.print(terminal.plain(f"Report: {out / REPORT}"), soft_wrap=True)


def _span(text: str, option: str) -> timedelta:
    if not (match := re.fullmatch(r"(\d{1,4}(?:\.\d+)?) ?(h|hours?|d|days?|y|years?)", text.lower())) or not float(
        match[1]
    ):
        raise SettingsError(
            f"{option} {text!r}: give {'a day, or ' * (option == '--until')}a span such as 24h, 30d or 5y"
        )
    if (span := float(match[1]) * SPANS[match[2][0]]) > 100 * SPANS["y"]:
        raise SettingsError(f"{option} {text!r} is over 100 years")
    return span


def _share(text: str, levels: list[str]) -> tuple[str, float]:
    if not levels:
        raise SettingsError("--flag: this model has no thresholds")
    if not (match := re.fullmatch(r"(\w+)=(\d\d?(?:\.\d+)?)%", text)) or match[1] not in levels or not float(match[2]):
        raise SettingsError(f"--flag {text!r}: give {' or '.join(levels)} and a percentage, such as {levels[0]}=3%")
    return match[1], float(match[2]) / 100
