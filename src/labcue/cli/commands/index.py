"""labcue index"""

from pathlib import Path
from typing import Annotated, Literal

import typer
from pydantic import ValidationError

from labcue.cds.settings import load_settings
from labcue.cli.commands import cohort_options
from labcue.cli.commands.options import ColumnsFile, Config, train_extra
from labcue.cli.output import terminal
from labcue.cli.output.model_card import model_card
from labcue.errors import InputError, SettingsError, describe
from labcue.model_store.bundle import LONGEST_OUTCOME, load_bundle, require_free


def index(
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="A wide table, with a column for each marker.")],
    outcome: Annotated[str, typer.Option(metavar="COLUMN", help="Of 1 and 0, unless --scheme or --from is given.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, for the report and the bundle.")],
    marker: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="May be repeated. Default: those with a unit.")
    ] = None,
    scheme: Annotated[
        Literal["1x3", "2x2"] | None, typer.Option(help="DASS-21: yes from mild, or from moderate.")
    ] = None,
    lowest: Annotated[
        float | None, typer.Option("--from", metavar="SCORE", help="The outcome is a score of this or more.")
    ] = None,
    loss: Literal["log", "robust", "paper"] = "log",
    percentiles: Annotated[
        bool, typer.Option("--percentiles", help="With --scheme, vote by the paper's cuts.")
    ] = False,
    keep_outliers: Annotated[bool, typer.Option("--keep-outliers")] = False,
    evaluations: Annotated[int, typer.Option(min=200, max=100_000, help="For each search.")] = 1000,
    name: Annotated[str, typer.Option(help="Of the bundle.")] = "index",
    describe_as: Annotated[
        str | None, typer.Option("--risk-of", metavar="TEXT", help="The outcome, as a card names it.")
    ] = None,
    horizon: Annotated[str, typer.Option(metavar="SPAN", help="Within which the outcome comes.")] = "1d",
    max_age: Annotated[str, typer.Option(metavar="SPAN", help="For how long a result counts.")] = "30d",
    title: cohort_options.Title = None,
    seed: cohort_options.Seed = 0,
    columns: ColumnsFile = None,
    config: Config = None,
) -> None:
    """Build one index from several markers, cross-validate it, and write its formula, report and bundle."""
    settings = load_settings(config)
    from labcue.cli.output.files import output_folder
    from labcue.connectors.tables.columns import load_columns
    from labcue.connectors.tables.sheets import is_table
    from labcue.connectors.tables.table import Table

    with train_extra("studies"):
        from labcue.training.index import building, grading
        from labcue.training.index.ensemble import Options
        from labcue.training.index.markers import find_markers
        from labcue.training.site import bundling, run
        from labcue.training.site.recipe import Recipe
    require_free(out)
    if not is_table(table):
        raise InputError(f"{table} must be a table: .csv, .xlsx or .parquet")
    if (scheme and lowest is not None) or (percentiles and not scheme):
        raise SettingsError("give --scheme or --from, and --percentiles only with --scheme")
    grade = grading.Dass(outcome, scheme) if scheme else grading.Cut(outcome, lowest) if lowest is not None else None
    header = Table(table, load_columns(columns), settings.site, anchor=outcome)
    # Looking up the outcome's columns marks them as used, so that `find_markers` does not take them for markers.
    if grade:
        grade.column(header)
    else:
        header.column(outcome)
    inputs = {
        one: {"required": True} | ({} if one == "age" else {"max_age": max_age})
        for one in find_markers(header, marker or [])
    }
    recipe_fields = {
        "name": name,
        "title": f"{name.capitalize()} of {len(inputs)} markers",
        "outcome": describe_as or outcome,
    }
    try:
        recipe = Recipe.model_validate(recipe_fields | {"horizon": horizon, "inputs": inputs})
    except ValidationError as error:
        raise SettingsError(describe(error)) from None

    cut = grading.SCHEMES[scheme][1] if scheme and percentiles else None
    builder = building.Builder(Options(loss, evaluations, keep_outliers, cut), seed, terminal.track)
    job = cohort_options.job_for(
        bundling.unfitted(recipe),
        [table],
        outcome,
        cohort_options.CohortOptions(columns=columns),
        settings,
        grading=grade,
        declared=recipe.outcome[:LONGEST_OUTCOME],
    )
    with output_folder(out) as draft, job.running() as cohort:
        findings = run.build(cohort, recipe, builder, draft, title=title, seed=seed, more={"index": builder.figures})
        (draft / "model-card.md").write_text(model_card(load_bundle(draft).manifest), "utf-8")
    cohort_options.show(findings, out)
    ranges = (f"  {name}: {low:.4g} to {high:.4g}" for name, (low, high) in builder.figures["ranges"].items())
    rivals = (f"  {name}: {auroc:.3f}" for name, auroc in builder.figures["auroc"].items())
    formula = [builder.figures["formula"], builder.figures["risk"], "with each marker scaled to run from 0 to 1 over:"]
    typer.echo("\n".join(["", *formula, *ranges, "", "Held-out AUROC:", *rivals, ""]))
    cohort_options.say_how_to_serve(findings, out)
