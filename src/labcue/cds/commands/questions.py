"""The options and the output of the commands that take a cohort with outcomes."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from labcue.cds.commands.options import clock, when
from labcue.cds.output import terminal
from labcue.cds.settings import Settings
from labcue.connectors.fhir import times
from labcue.errors import SettingsError
from labcue.model_store.bundle import Bundle, load_bundle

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

Seed = Annotated[int, typer.Option(min=0, max=2**30)]


def job_for(bundle: Bundle, settings: Settings, options: dict[str, Any], **asked: Any) -> "Job":
    """`options` are a command's own, and `asked` further fields of its Question."""
    from labcue.connectors.cohort.cohort import Source
    from labcue.connectors.cohort.subjects import Reading
    from labcue.connectors.cohort.workers import Workers
    from labcue.connectors.tables.columns import load_columns
    from labcue.model_store.needs import analytes_of
    from labcue.model_store.timeline import can_be_watched
    from labcue.training.validation.job import Job
    from labcue.training.validation.question import Question

    given, now, site, manifest = options.get, clock(), settings.site, bundle.manifest
    if given("stratum") and not given("psu"):
        raise SettingsError("--stratum needs --psu")
    if given("only_cases") and not given("outcomes"):
        raise SettingsError("--only-cases needs --outcomes")
    at, until = when("each" if given("at", "each") == "first" else given("at", "each"), now, site), given("until")
    reading = Reading(
        site,
        now,
        load_columns(given("columns")),
        at if isinstance(at, datetime) else None,
        analytes_of([manifest]),
        # Any result is a contact, for the rule on death.
        reads_all=options["outcome"] == "death",
        anchor=None if given("outcomes") else options["outcome"],
    )
    source = Source.of(options["inputs"], reading)
    question = Question(
        bundle,
        options["outcome"],
        **{"horizon": timedelta(hours=manifest.horizon_hours), **asked},
        at=at,
        first_only=given("at") == "first",
        until=until and (day.last if (day := times.parse(until, site.timezone)) else span(until, "--until")),
        follow_up=given("follow_up"),
        competing=given("competing"),
        only_cases=given("only_cases", False),
        by=tuple(given("by") or ()),
        baselines=tuple(given("baseline") or ()),
        design={key: options[key] for key in ("weight", "stratum", "psu") if given(key)},
        replays=can_be_watched(manifest) and not (asked.get("is_kfre") or source.is_wide),
        all_levels=settings.notify.all_levels,
    )
    return Job(
        source, question, given("outcomes"), Workers(terminal.track, cores=given("cores"), cluster=given("cluster"))
    )


def span(text: str, option: str) -> timedelta:
    from labcue.training.validation.question import parse_span

    try:
        return parse_span(text)
    except ValueError as error:
        raise SettingsError(f"{option} {text!r} {error}{', or a day' * (option == '--until')}") from None


def show(findings: "Findings", out: Path) -> None:
    from labcue.cds.output.tally import show_totals
    from labcue.training.validation.report import REPORT

    metrics, console = findings.metrics, terminal.console(piped_width=110)
    steps = [(step.stage, step.reason, step.rows) for step in findings.steps]
    show_totals([("judged", "", metrics["analysed"]), *steps], findings.ledger)
    console.print(f"\n{metrics['verdict']['headline']}", style="bold")
    for finding in metrics["verdict"]["findings"]:
        console.print(terminal.plain(f"{finding['topic']}: {finding['text']}"))
    console.print(terminal.plain(f"Report: {out / REPORT}"), soft_wrap=True)


def say_how_to_serve(folder: Path) -> None:
    manifest = load_bundle(folder).manifest
    if manifest.may_be_chance:
        use = "It cannot be put in use: its held-out interval includes chance."
    elif manifest.rules:
        use = f"To use it: labcue models promote {folder}"
    else:
        use = f'To serve it, add to labcue.toml:\n\n[services.{manifest.name}]\nbundle = "{folder.as_posix()}"'
    typer.echo(f"Wrote version {manifest.version}. {use}")
