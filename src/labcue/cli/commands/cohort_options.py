"""The options and the output of the commands that take a cohort with outcomes."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from labcue.cds.settings import Settings
from labcue.cli.commands.options import Cluster, ColumnsFile, Cores, clock, when
from labcue.cli.output import terminal
from labcue.clinical.outcomes import TITLES
from labcue.connectors.fhir import times
from labcue.errors import SettingsError
from labcue.model_store.bundle import LONGEST_OUTCOME, Bundle, load_bundle
from labcue.spans import parse_span

if TYPE_CHECKING:
    from labcue.training.validation.job import Findings, Job

OWN_RULES = {"sepsis": "sepsis", "mortality": "death"}


def _column(help: str, panel: str) -> Any:
    return typer.Option(metavar="COLUMN", help=help, rich_help_panel=panel)


Model = Annotated[str, typer.Option(metavar="NAME", help="sepsis, kidney, mortality, kfre or a bundle's folder.")]
Outcome = Annotated[str, typer.Option(metavar="COLUMN|RULE", help="A column of 1 and 0; over FHIR, sepsis or death.")]
Title = Annotated[str | None, typer.Option(metavar="TEXT", help="The cohort's name.", rich_help_panel="Report")]
Seed = Annotated[int, typer.Option(min=0, max=2**30)]


@dataclass(frozen=True)
class CohortOptions:
    """The options that `validate`, `recalibrate` and `train` share."""

    at: Annotated[
        str, typer.Option(metavar="each|first|latest|TIME", help="Which of a patient's assessments count.")
    ] = "each"
    outcome_is: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT",
            help="Declares the outcome to be the model's own, in the words that cards are to use.",
            rich_help_panel="Outcome",
        ),
    ] = None
    outcomes: Annotated[
        Path | None,
        typer.Option(metavar="TABLE", help="Has the outcome's columns, by patient.", rich_help_panel="Outcome"),
    ] = None
    only_cases: Annotated[
        bool,
        typer.Option(
            "--only-cases", help="Patients who are not in --outcomes had no event.", rich_help_panel="Outcome"
        ),
    ] = False
    follow_up: Annotated[
        str | None, _column("When the event came or follow-up ended. Default: follow_up.", "Outcome")
    ] = None
    competing: Annotated[str | None, _column("1 if a competing event ended it. Default: competing.", "Outcome")] = None
    until: Annotated[
        str | None,
        typer.Option(
            metavar="DAY|SPAN",
            help="Outcomes are known until then, or so long after the last contact.",
            rich_help_panel="Outcome",
        ),
    ] = None
    by: Annotated[list[str] | None, _column("A further subgroup. May be repeated.", "Report")] = None
    baseline: Annotated[list[str] | None, _column("A further score to compare with. May be repeated.", "Report")] = None
    title: Title = None
    rows: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A .csv or .parquet of each row's risk, outcome and fold.", rich_help_panel="Report"
        ),
    ] = None
    weight: Annotated[str | None, _column("Each row's weight.", "Survey")] = None
    stratum: Annotated[str | None, _column("With --psu.", "Survey")] = None
    psu: Annotated[str | None, _column("The sampling unit, for a jackknife.", "Survey")] = None
    columns: ColumnsFile = None
    cores: Cores = None
    cluster: Cluster = None


def with_cohort_options(command: Callable[..., None]) -> Callable[..., None]:
    """Offers each field of CohortOptions as an option, and hands them to the command together as `options`."""
    shared, own = signature(CohortOptions).parameters, signature(command).parameters

    @wraps(command)
    def run(**given: Any) -> None:
        command(options=CohortOptions(**{name: given.pop(name) for name in shared}), **given)

    parameters = [*(parameter for name, parameter in own.items() if name != "options"), *shared.values()]
    run.__signature__ = Signature([p.replace(kind=Parameter.KEYWORD_ONLY) for p in parameters])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def job_for(
    bundle: Bundle, inputs: list[Path], outcome: str, options: CohortOptions, settings: Settings, **question_fields: Any
) -> "Job":
    """Builds the validation job that the options describe. `question_fields` are passed on to its Question."""
    from labcue.cli.choices import analytes_of
    from labcue.connectors.cohort.cohort import Source
    from labcue.connectors.cohort.subjects import Reading
    from labcue.connectors.cohort.workers import Workers
    from labcue.connectors.tables.columns import load_columns
    from labcue.services.registry import service_for
    from labcue.training.validation.job import Job
    from labcue.training.validation.question import Question

    now, site, until = clock(), settings.site, options.until
    if options.stratum and not options.psu:
        raise SettingsError("--stratum needs --psu")
    if options.only_cases and not options.outcomes:
        raise SettingsError("--only-cases needs --outcomes")
    if options.outcome_is is not None and not (
        0 < len(options.outcome_is.strip()) <= LONGEST_OUTCOME and options.outcome_is.isprintable()
    ):
        raise SettingsError(f"--outcome-is takes one line of at most {LONGEST_OUTCOME} characters")
    if options.rows:
        _require_rows_file(options.rows, [*inputs, *filter(None, [options.outcomes])])
    in_use = question_fields.get("in_use")
    at = when("each" if options.at == "first" else options.at, now, site)
    reading = Reading(
        site,
        now,
        load_columns(options.columns),
        at if isinstance(at, datetime) else None,
        analytes_of(service_for(one, settings.setup) for one in (bundle, in_use) if one),
        # The `death` outcome counts any result as a contact with the patient, so every result must be read.
        reads_all=outcome == "death",
        anchor=outcome,
    )
    source = Source.of(inputs, reading)
    # The rule `sepsis` is the sepsis model's outcome, and `death` the mortality model's.
    is_own_rule = not (source.tables or options.outcomes) and OWN_RULES.get(bundle.manifest.rules or "") == outcome
    declared = options.outcome_is or question_fields.get("declared") or (TITLES[outcome] if is_own_rule else None)
    design = {"weight": options.weight, "stratum": options.stratum, "psu": options.psu}
    question = Question(
        bundle,
        outcome,
        **{"horizon": timedelta(hours=bundle.manifest.horizon_hours), **question_fields, "declared": declared},
        at=at,
        first_only=options.at == "first",
        until=(day.last if (day := times.parse(until, site.timezone)) else span(until, "--until")) if until else None,
        follow_up=options.follow_up,
        competing=options.competing,
        only_cases=options.only_cases,
        by=tuple(options.by or ()),
        baselines=tuple(options.baseline or ()),
        design={key: column for key, column in design.items() if column},
        replays=not (question_fields.get("is_kfre") or source.is_wide),
        all_levels=settings.notify.all_levels,
    )
    job = Job(source, question, options.outcomes, Workers(terminal.track, cores=options.cores, cluster=options.cluster))
    for table in [*source.tables, job.outcomes] if job.outcomes else []:
        table.require_patient("--outcomes needs")
    return job


def _require_rows_file(path: Path, inputs: list[Path]) -> None:
    if path.suffix.lower() not in (".csv", ".parquet") or path.is_dir() or not path.parent.is_dir():
        raise SettingsError(f"--rows {path} must be a .csv or .parquet file in a folder that exists")
    if path.exists() and any(path.samefile(one) for one in inputs if one.exists()):
        raise SettingsError(f"--rows {path} is one of the inputs")


def write_rows(findings: "Findings", path: Path | None) -> None:
    from labcue.cli.output.scores import as_cell

    if path and path.suffix.lower() == ".parquet":
        findings.rows().to_parquet(path, index=False)
    elif path:
        rows = findings.rows()
        rows.assign(patient=rows.patient.map(as_cell)).to_csv(path, index=False)


def span(text: str, option: str) -> timedelta:
    try:
        return parse_span(text)
    except ValueError as error:
        raise SettingsError(f"{option} {text!r} {error}{', or a day' * (option == '--until')}") from None


def show(findings: "Findings", out: Path) -> None:
    from labcue.cli.output.tally import show_totals
    from labcue.training.validation.report import REPORT

    metrics, console = findings.metrics, terminal.console(piped_width=110)
    steps = [(step.stage, step.reason, step.rows) for step in findings.steps]
    show_totals([("judged", "", metrics["analysed"]), *steps], findings.ledger)
    verdict = metrics["verdict"]
    console.print()
    console.print(terminal.plain(f"{verdict['answer_in_words']} {verdict['reason']}"), style="bold")
    console.print(terminal.plain(verdict["headline"]))
    if metrics["patient_column"]:
        console.print(terminal.plain(f"Patients are told apart by the column {metrics['patient_column']}."))
    for finding in metrics["verdict"]["findings"]:
        console.print(terminal.plain(f"{finding['topic']}: {finding['text']}"))
    console.print(terminal.plain(f"Report: {out / REPORT}"), soft_wrap=True)


def say_how_to_serve(findings: "Findings", folder: Path) -> None:
    manifest, answer = load_bundle(folder).manifest, findings.metrics["verdict"]["answer"]
    if manifest.why_unusable:
        use = f"It cannot be put in use: it {manifest.why_unusable}."
    elif answer == "no":
        use = "Its report says not to switch it on."
    elif manifest.rules or manifest.recalibration:
        use = f"To use it: labcue models promote {folder}"
    else:
        use = f'To serve it, add to labcue.toml:\n\n[services.{manifest.name}]\nbundle = "{folder.as_posix()}"'
    first = "Settle what its report leaves open first. " if answer == "not yet" and not manifest.why_unusable else ""
    typer.echo(f"Wrote version {manifest.version}. {first}{use}")
