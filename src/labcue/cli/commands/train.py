"""labcue train"""

from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from labcue.cds.settings import load_settings
from labcue.cli.commands import cohort_options
from labcue.cli.commands.cohort_options import CohortOptions, with_cohort_options
from labcue.cli.commands.options import Config, train_extra
from labcue.cli.output import terminal
from labcue.cli.output.model_card import model_card
from labcue.errors import SettingsError
from labcue.model_store.bundle import LONGEST_OUTCOME, load_bundle, require_free

BUNDLED = ("sepsis", "kidney", "mortality")


@with_cohort_options
def train(
    recipe: Annotated[str, typer.Argument(help="A TOML file, or one of ours, such as sepsis, kidney or mortality.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the bundle.")],
    inputs: Annotated[list[Path] | None, typer.Argument(metavar="[INPUT]...", help="Your cohort.")] = None,
    outcome: Annotated[str | None, typer.Option(metavar="COLUMN|RULE", help="As for validate.")] = None,
    learner: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="In place of the recipe's. May be repeated, or `all`.")
    ] = None,
    onnx: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Wrap and measure this model, and fit none.")
    ] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="In place of INPUT: a bundled model's public files.")
    ] = None,
    seed: cohort_options.Seed = 0,
    config: Config = None,
    *,
    options: CohortOptions,
) -> None:
    """Train a model on your cohort or a public one, measure it, and write its bundle."""
    settings = load_settings(config)
    require_free(out)
    if data and not (inputs or outcome or learner or onnx) and recipe in BUNDLED:
        return _from_public_files(recipe, data, out, seed)
    if data or not (inputs and outcome):
        raise SettingsError(f"give INPUT and --outcome; or, to make {', '.join(BUNDLED)} again, --data alone")
    from labcue.cli.choices import model_in_use
    from labcue.cli.output.files import output_folder

    with train_extra():
        from labcue.training.learners import registry
        from labcue.training.site import bundling, run, training, wrapping
        from labcue.training.site.recipe import load_recipe
    own = load_recipe(recipe)
    own.learners = list(registry.LEARNERS) if learner == ["all"] else list(dict.fromkeys(learner or own.learners))
    registry.require(own.learners)
    own.teacher = None if learner else own.teacher
    method: run.Method = partial(training.train, seed=seed, progress=terminal.track)
    if onnx:
        method = partial(wrapping.measured, wrapping.wrapped(onnx, own))
    elif wrong := [name for name, spec in own.inputs.items() if spec.unit or spec.missing is not None]:
        raise SettingsError(f"inputs.{wrong[0]}: `unit` and `missing` are for a model that is wrapped with --onnx")
    unfitted = bundling.unfitted(own)
    # A recipe that is based on one of ours inherits an outcome, which the user's column need not be.
    asked = {
        "declared": None if own.based_on else own.outcome[:LONGEST_OUTCOME],
        "in_use": model_in_use(unfitted.manifest, settings),
    }
    job = cohort_options.job_for(unfitted, inputs, outcome, options, settings, **asked)
    with output_folder(out) as draft, job.running() as cohort:
        findings = run.build(cohort, own, method, draft, title=options.title, seed=seed, fits=not onnx)
        (draft / "model-card.md").write_text(model_card(load_bundle(draft).manifest), "utf-8")
    cohort_options.write_rows(findings, options.rows)
    cohort_options.show(findings, out)
    return cohort_options.say_how_to_serve(findings, out)


def _from_public_files(name: str, data: Path, out: Path, seed: int) -> None:
    from labcue.cli.output.files import output_folder

    with train_extra():
        module = import_module(f"labcue.training.public.{name}")
    with TemporaryDirectory() as scratch, output_folder(out) as draft:
        module.prepare(data, Path(scratch), seed, terminal.track).make(draft, seed, terminal.track)
        (draft / "model-card.md").write_text(card := model_card(load_bundle(draft).manifest), "utf-8")
    typer.echo(card, nl=False)
    typer.echo(f"Wrote {out}", err=True)
