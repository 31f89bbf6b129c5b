"""labcue monitor"""

from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from labcue.cds.settings import Settings, load_settings
from labcue.cli.commands.cohort_options import Title
from labcue.cli.commands.options import ColumnsFile, Config, clock, train_extra
from labcue.cli.output import terminal
from labcue.errors import SettingsError

if TYPE_CHECKING:
    from labcue.cds.catalog import Catalog
    from labcue.training.monitoring.performance import Outcomes

USUAL_PERIOD = timedelta(weeks=12)


def _day(help: str) -> Any:
    return typer.Option(metavar="DAY", formats=["%Y-%m-%d"], help=help)


def monitor(
    out: Annotated[Path, typer.Option(metavar="DIR", help="For report.html and metrics.json.")],
    since: Annotated[datetime | None, _day("The first day. Default: twelve weeks before the last.")] = None,
    until: Annotated[datetime | None, _day("The last day. Default: today.")] = None,
    outcomes: Annotated[
        list[str] | None,
        typer.Option(metavar="SERVICE=TABLE", help="A list of that model's outcomes, with patient and time."),
    ] = None,
    complete_until: Annotated[datetime | None, _day("The last day for which those lists are complete.")] = None,
    title: Title = None,
    columns: ColumnsFile = None,
    config: Config = None,
) -> None:
    """Report on a running site: its cards and alerts, how they were answered, drift, and live performance."""
    settings, now = load_settings(config), clock()
    from labcue.cds.catalog import current_catalog
    from labcue.cds.database.store import Store
    from labcue.cli.output.files import output_folder, require_no_bundle

    with train_extra():
        from labcue.cli.monitoring import read_log
        from labcue.training.monitoring.figures import figures
        from labcue.training.monitoring.report import write_monitoring_report
        from labcue.training.validation.report import REPORT
    zone = settings.site.timezone or UTC
    last = min(until.date() if until else date.max, now.astimezone(zone).date())
    first = since.date() if since else last - USUAL_PERIOD - timedelta(days=last.weekday())
    if first > last:
        raise SettingsError(f"--since {first} is after the last day, {last}")
    require_no_bundle(out)
    if bool(outcomes) != bool(complete_until):
        raise SettingsError(
            "--outcomes and --complete-until go together: only up to that day does no entry mean no outcome"
        )

    if complete_until and complete_until.date() > now.astimezone(zone).date():
        raise SettingsError(f"--complete-until {complete_until.date()} has not come yet")

    def start_of(day: date) -> datetime:
        return datetime.combine(day, time(), zone)

    catalog, complete = (
        current_catalog(settings),
        min(now, start_of(complete_until.date() + timedelta(days=1))) if complete_until else now,
    )
    told = _outcomes(outcomes or [], complete, catalog, settings, columns)
    log = Store.read_once(
        settings.database, lambda db: read_log(db, start_of(first), start_of(last + timedelta(days=1)), catalog)
    )
    eras = [*(era for its in catalog.eras.values() for era in its), *catalog.shadows.values()]
    manifests = [era.service.bundle.manifest for era in eras if era.service.bundle and not era.service.bundle.failure]
    found = figures(log, first, last, zone, told, {one.version: one.auroc.value for one in manifests if one.auroc})
    with output_folder(out) as draft:
        write_monitoring_report(found, title, draft)
    lines = [f"{one['topic']}: {one['text']}" for one in found["findings"]] or ["Nothing in these figures stands out."]
    for line in (*lines, f"Report: {out / REPORT}"):
        terminal.console(piped_width=110).print(terminal.plain(line), soft_wrap=True)


def _outcomes(
    given: list[str], until: datetime, catalog: "Catalog", settings: Settings, columns: Path | None
) -> dict[str, "Outcomes"]:
    from labcue.connectors.tables.columns import load_columns
    from labcue.connectors.tables.sheets import is_table
    from labcue.connectors.tables.table import Table
    from labcue.training.monitoring.performance import Outcomes, read_events

    found = {}
    for text in given:
        service, _, path = text.partition("=")
        if service not in catalog.bundles or service in found or not is_table(Path(path)):
            raise SettingsError(
                f"--outcomes {text!r}: give each of {', '.join(catalog.bundles)} at most once, with its table, "
                "such as sepsis=icu.csv"
            )
        horizon = timedelta(hours=catalog.bundles[service].manifest.horizon_hours)
        found[service] = Outcomes(
            read_events(Table(Path(path), load_columns(columns), settings.site), horizon), horizon, until
        )
    return found
