"""A recipe in TOML: what a model takes, whom it is for, and how it is fitted."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from labcue.clinical.inputs import INPUTS
from labcue.errors import SettingsError, describe
from labcue.model_store.manifest import InputSpec, Level, Marker, Name, Selection
from labcue.spans import HOUR, Span, parse_span
from labcue.toml_file import read_toml
from labcue.training.cuts import Cut
from labcue.training.fitting import Options
from labcue.training.shares import Share

SHIPPED = Path(__file__).parent / "recipes"
BASES = ("sepsis", "kidney", "mortality")
# What a recipe with its own inputs does not take from the one that it is based on.
OF_THE_INPUTS = ("inputs", "same_draw", "any_of", "markers", "explained_together", "panels")

Text = Annotated[str, Field(min_length=1, max_length=300)]


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Input(Part):
    required: bool = False
    max_age: Span | None = None
    direction: Literal["up", "down"] | None = None
    # For a wrapped model: the unit that it takes, and what it takes for a missing value.
    unit: str | None = None
    missing: float | None = None


class Panel(Part):
    """Optional inputs that come and go together, and the chance that a copy of a row lacks them."""

    inputs: list[str] = Field(min_length=1)
    blanked: Share


class BlendSettings(Part):
    depth: int = Field(ge=1, le=8)
    penalty: float = Field(gt=0)
    min_child_weight: float = Field(3, ge=0)


class Recipe(Part):
    name: Name
    title: Text
    outcome: Text
    horizon: Span
    population: Text = "Adults"
    advice: Text | None = None
    based_on: Literal["sepsis", "kidney", "mortality"] | None = None
    inputs: dict[str, Input] = Field(min_length=1)
    same_draw: list[str] = []
    any_of: list[str] = []
    exclude: list[str] = []
    at_home_only: bool = False
    lookback: Span | None = None
    thresholds: dict[Level, Cut] = {"elevated": Cut.model_construct(top=0.05), "high": Cut.model_construct(top=0.01)}
    learners: list[str] = Field(["logistic", "xgboost", "blend"], min_length=1)
    split: Literal["patient", "time"] = "patient"
    fitting: Options = Options()
    panels: list[Panel] = []
    # In place of the settings among which `blend` chooses.
    blend: BlendSettings | None = None
    # A table of inputs with another model's `log_odds`. Its student takes the place of the learners.
    teacher: Path | None = None
    # For a wrapped model: the output that holds the risk.
    output: str | None = None
    markers: dict[str, Marker] = {}
    explained_together: dict[str, list[str]] = {}

    @property
    def selection(self) -> Selection:
        specs = [
            InputSpec(
                name=name,
                unit=INPUTS[name].unit,
                required=own.required or name in self.same_draw,
                max_age_hours=own.max_age and own.max_age / HOUR,
                marker=self.markers.get(name),
            )
            for name, own in self.inputs.items()
        ]
        days = self.lookback and max(1, self.lookback.days)
        rest = {"same_draw": self.same_draw, "any_of": self.any_of, "at_home_only": self.at_home_only}
        return Selection(inputs=specs, excluded=self.exclude, lookback_days=days, **rest)

    @model_validator(mode="after")
    def _can_be_served(self) -> Self:
        for name, own in self.inputs.items():
            if name not in INPUTS:
                known = ", ".join(name for name in INPUTS if ":" not in name)
                patterns = "condition:NAME, marker:NAME [UNIT], and a trend such as change:wbc 24h"
                raise ValueError(f"no input {name!r}; choose from {known}, {patterns}")
            if bool(INPUTS[name].analytes) != bool(own.max_age):
                raise ValueError(f'inputs.{name}: a test needs a max_age, such as "24h", and nothing else has one')
        levels = {"sepsis": {"elevated", "high"}, "kidney": set(), "mortality": {"elevated"}}
        if self.based_on and self.thresholds.keys() != levels[self.based_on]:
            raise ValueError(
                f"a {self.based_on} model has these thresholds: {', '.join(sorted(levels[self.based_on])) or 'none'}"
            )
        if (
            self.based_on in ("kidney", "mortality")
            and abs(self.horizon / parse_span(_shipped(self.based_on)["horizon"]) - 1) > 0.02
        ):
            raise ValueError(f"the {self.based_on} cards hold for the bundled model's horizon only")
        if unlisted := self.markers.keys() - {name for name in self.inputs if INPUTS[name].analytes}:
            raise ValueError(f"markers: {min(unlisted)} is no test among the inputs")
        optional = {name for name, spec in self.selection.by_name.items() if not (spec.required or spec.marker)}
        if others := {name for panel in self.panels for name in panel.inputs} - optional:
            raise ValueError(f"panels: {min(others)} is no optional input")
        if others := {name for ratio in self.fitting.ratios for name in ratio} - set(self.selection.columns):
            raise ValueError(f"fitting.ratios: {min(others)} is no input")
        if not (self.selection.needed_results or any(own.required for own in self.inputs.values())):
            raise ValueError("no input is required, so an empty chart would be scored")
        return self


def load_recipe(name: str) -> Recipe:
    """One of ours by its name, or a file."""
    ours = {path.stem: path for path in SHIPPED.glob("*.toml")}
    if name not in ours and not Path(name).is_file():
        raise SettingsError(f"no recipe {name!r}: give a TOML file, or one of {', '.join(sorted(ours))}")
    path = ours.get(name, Path(name))
    values = read_toml(path)
    base = _shipped(values["based_on"]) if values.get("based_on") in BASES else {}
    inherited = {key: value for key, value in base.items() if not ("inputs" in values and key in OF_THE_INPUTS)}
    try:
        recipe = Recipe.model_validate(inherited | values)
    except ValidationError as error:
        raise SettingsError(f"{path}: {describe(error)}") from None
    recipe.teacher = recipe.teacher and path.parent / recipe.teacher
    return recipe


def _shipped(name: str) -> dict[str, Any]:
    return read_toml(SHIPPED / f"{name}.toml")
