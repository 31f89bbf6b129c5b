"""labcue models"""

import json
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated

import typer
from rich.markdown import Markdown

from labcue.cds.settings import load_settings
from labcue.cli.commands.options import Config, ListFormat, clock
from labcue.cli.output import terminal
from labcue.cli.output.model_card import model_card
from labcue.errors import BundleError, SettingsError
from labcue.model_store.bundle import load_bundle
from labcue.services.record import instant

if TYPE_CHECKING:
    from labcue.cds.promotion import Promotions

app = typer.Typer(
    help="List the models in use, and change them. Each is loaded, so its checksum and test vectors are checked."
)

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A bundle's folder.")]


@app.callback(invoke_without_command=True)
def models(context: typer.Context, config: Config = None) -> None:
    context.obj = config
    if context.invoked_subcommand is not None:
        return
    from labcue.cds.catalog import current_catalog

    catalog, rows = current_catalog(load_settings(config)), list[tuple[object, ...]]()
    for service, bundle in catalog.bundles.items():
        if bundle.failure:
            rows.append((service, bundle.manifest.version, "", "", "", "promoted, and cannot be loaded"))
            continue
        manifest, local, shadow = bundle.manifest, bundle.validation, catalog.shadows.get(service)
        auroc = f"{manifest.auroc.value:.3f}" if manifest.auroc else ""
        here = f"{local.month}, AUROC {local.auroc:.3f}" if local else "no"
        origin = "promoted" if catalog.depths[service] else bundle.path
        rows.append((service, manifest.version, auroc, here, shadow.service.version if shadow else "", origin))
    headers = ["Model", "Version", "AUROC", "Validated here", "In shadow", "Bundle"]
    terminal.console(piped_width=300).print(terminal.table(headers, rows))
    if catalog.problems:
        raise BundleError(" ".join(catalog.problems.values()))


@app.command()
def show(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="A service's name, or a bundle's folder.")],
    config: Config = None,
) -> None:
    """Check a bundle and print its model card. Into a pipe or a file, it goes as Markdown."""
    from labcue.cli.choices import find_bundle

    card = model_card(find_bundle(name, load_settings(config or context.obj)).manifest)
    console = terminal.console()
    if console.is_terminal:
        console.print(Markdown(card))
    else:
        typer.echo(card, nl=False)


@app.command()
def promote(context: typer.Context, folder: Folder, config: Config = None) -> None:
    """Put a bundle in use. Running servers take it up within seconds."""
    bundle = load_bundle(folder)
    _change(config or context.obj, lambda promotions: promotions.promote(bundle))


@app.command()
def rollback(context: typer.Context, service: str, config: Config = None) -> None:
    """Undo a service's last promotion."""
    _change(config or context.obj, lambda promotions: promotions.roll_back(service))


@app.command()
def attach(
    context: typer.Context,
    report: Annotated[Path, typer.Argument(metavar="DIR", help="What `labcue validate` wrote.")],
    config: Config = None,
) -> None:
    """Let a bundle's cards say that it was validated here."""
    from labcue.cds.promotion import Report

    found = Report.read(report)
    _change(config or context.obj, lambda promotions: promotions.attach(found))


@app.command()
def detach(context: typer.Context, service: str, config: Config = None) -> None:
    """Withdraw the validation of the bundle in use."""
    _change(config or context.obj, lambda promotions: promotions.detach(service))


@app.command()
def shadow(context: typer.Context, folder: Folder, config: Config = None) -> None:
    """Score with a candidate beside the model in use, and show nobody."""
    bundle = load_bundle(folder)
    _change(config or context.obj, lambda promotions: promotions.shadow(bundle))


@app.command()
def unshadow(context: typer.Context, service: str, config: Config = None) -> None:
    """Stop a service's shadow."""
    _change(config or context.obj, lambda promotions: promotions.stop_shadow(service))


@app.command()
def compare(context: typer.Context, service: str, format: ListFormat = "table", config: Config = None) -> None:
    """Show what a service's last shadow said, beside the model that was in use."""
    from labcue.cds.catalog import current_catalog
    from labcue.cds.database import model_log
    from labcue.cds.database.store import Store

    settings = load_settings(config or context.obj)
    shadows = [
        e for e in current_catalog(settings).events if (e.service, e.action) == (service, "shadow") and e.checksum
    ]
    if not shadows:
        raise SettingsError(f"{service} has had no model in shadow")
    found = Store.read_once(settings.database, lambda db: model_log.comparisons(db, shadows[-1].checksum or ""))
    if format == "jsonl":
        for one in found:
            print(
                json.dumps(
                    {
                        "patient": one.patient,
                        "at": instant(one.at),
                        "source": one.source,
                        "live": one.live,
                        "shadow": one.shadow,
                    }
                )
            )
        return
    pairs = Counter(
        tuple(
            answer["level"] or ("no level" if answer["status"] == "scored" else answer["status"])
            for answer in (one.live, one.shadow)
        )
        for one in found
    )
    console = terminal.console()
    console.print(f"{shadows[-1].detail['version']} in shadow: {len(found):,} assessments.")
    console.print(terminal.table(["In use", "Shadow", "Count"], [(*pair, f"{n:,}") for pair, n in pairs.most_common()]))
    if both := [
        (one.live["risk"], one.shadow["risk"]) for one in found if None not in (one.live["risk"], one.shadow["risk"])
    ]:
        console.print("Mean risk: {:.2%} in use, {:.2%} in shadow.".format(*map(fmean, zip(*both, strict=True))))


@app.command()
def history(context: typer.Context, config: Config = None) -> None:
    """List every promotion, rollback, shadow and attached validation."""
    from labcue.cds.catalog import current_catalog

    events = current_catalog(load_settings(config or context.obj)).events
    rows = [(f"{e.time:%Y-%m-%d %H:%M} UTC", e.service, e.action, e.detail["version"] or "none") for e in events]
    terminal.console().print(terminal.table(["Time", "Model", "Action", "Version"], rows))


def _change(config: Path | None, step: Callable[["Promotions"], list[str]]) -> None:
    from sqlalchemy import Connection

    from labcue.cds.catalog import Catalog
    from labcue.cds.database.store import Store
    from labcue.cds.promotion import Promotions

    settings = load_settings(config)
    catalog = Catalog(settings)

    def change(connection: Connection) -> list[str]:
        catalog.read(connection)
        return step(Promotions(connection, catalog, settings, clock()))

    with closing(Store(settings.database)) as store:
        lines = store.transact(change)
        where = [f"This holds for servers that use {store.file.absolute()}"] if store.file else []
    for line in (*lines, *where):
        terminal.console().print(terminal.plain(line), soft_wrap=True)
