"""labcue train"""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, TypeVar

import typer
from rich.progress import track

from labcue.cds.commands.options import Config
from labcue.cds.output import terminal
from labcue.cds.output.model_card import model_card
from labcue.cds.settings import ServiceId, load_settings
from labcue.errors import InputError, SettingsError
from labcue.model_store.bundle import require_free, save_bundle

T = TypeVar("T")

FOLDERS = {"sepsis": "sbc", "kidney": "nhanes", "mortality": "nhanes"}


def train(
    recipe: ServiceId,
    data: Annotated[Path, typer.Option(metavar="DIR", help="The raw files, or a folder with sbc/ and nhanes/.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the bundle.")],
    seed: Annotated[int, typer.Option(min=0, max=2**30)] = 0,
    config: Config = None,
) -> None:
    """Train a model from its public cohort, measure it, and write its bundle."""
    load_settings(config)
    try:
        from labcue.training.recipes import kidney, mortality, sepsis
    except ModuleNotFoundError as error:
        raise SettingsError(f"training needs {error.name}: install labcue with its `train` extra") from None
    require_free(out)
    if not data.is_dir():
        raise InputError(f"--data {data} is not a folder")
    folder = data / FOLDERS[recipe] if (data / FOLDERS[recipe]).is_dir() else data
    recipes = {"sepsis": sepsis, "kidney": kidney, "mortality": mortality}
    manifest, onnx = recipes[recipe].train(folder, seed, _progress)
    typer.echo(model_card(save_bundle(out, manifest, onnx).manifest), nl=False)
    typer.echo(f"Wrote {out}", err=True)


def _progress(steps: Iterable[T], description: str, total: int) -> Iterable[T]:
    console = terminal.console(stderr=True)
    if console.is_terminal:
        return track(steps, description, total, console=console)
    console.print(f"{description} ({total:,})")
    return steps
