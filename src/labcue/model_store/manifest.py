"""The bundle's manifest.json: format version 1."""

from datetime import timedelta
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from labcue.clinical.changes import Trend
from labcue.clinical.inputs import INPUTS
from labcue.clinical.populations import EXCLUSIONS

FORMAT_VERSION = 1
QUANTILES = (0.01, 0.05, 0.15, 0.25, 0.35, 0.45, 0.5, 0.55, 0.65, 0.75, 0.85, 0.95, 0.99)

Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9-]{0,63}$")]
Level = Literal["elevated", "high"]
Probability = Annotated[float, Field(ge=0, le=1)]


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Marker(Record):
    """An input outside the graph that adds beta * max(0, ln(value / hinge)) to the logit."""

    hinge: float = Field(gt=0)
    beta: float = Field(ge=0)
    highest_level: Level = "high"


class InputSpec(Record):
    name: str
    unit: str
    required: bool = False
    max_age_hours: float | None = Field(None, gt=0, le=1_000_000)
    marker: Marker | None = None
    quantiles: dict[float, float] = {}
    # The share of the training rows that had it.
    present: Probability | None = None

    @cached_property
    def max_age(self) -> timedelta:
        return timedelta(hours=self.max_age_hours or 0)

    @property
    def typical(self) -> float | None:
        return self.quantiles.get(0.5)

    @model_validator(mode="after")
    def _is_registered(self) -> Self:
        if self.name not in INPUTS:
            raise ValueError(f"a chart holds no input {self.name!r}")
        if (known := INPUTS[self.name]).unit != self.unit:
            raise ValueError(f"{self.name} comes in {known.unit}, not {self.unit}")
        if known.analytes and self.max_age_hours is None:
            raise ValueError(f"{self.name} needs max_age_hours")
        return self


class Selection(Record):
    """Whom a model applies to and what it takes from a chart: fixed before training, and used by it."""

    inputs: list[InputSpec] = Field(min_length=1)
    # Required inputs that must share one timestamp.
    same_draw: list[str] = []
    # Optional inputs of which at least one is needed.
    any_of: list[str] = []
    excluded: list[str] = []
    at_home_only: bool = False
    # How long a diagnosis counts after it was recorded. None means that it never expires.
    lookback_days: int | None = Field(None, gt=0, le=40_000)

    @cached_property
    def lookback(self) -> timedelta | None:
        return timedelta(days=self.lookback_days) if self.lookback_days else None

    @cached_property
    def by_name(self) -> dict[str, InputSpec]:
        return {spec.name: spec for spec in self.inputs}

    @cached_property
    def columns(self) -> list[str]:
        """The graph's inputs, in order."""
        return [spec.name for spec in self.inputs if spec.marker is None]

    @cached_property
    def trends(self) -> dict[str, Trend]:
        return {spec.name: trend for spec in self.inputs if (trend := INPUTS[spec.name].trend)}

    @cached_property
    def max_age(self) -> timedelta:
        """The longest `max_age` of any input."""
        return max(spec.max_age for spec in self.inputs)

    @cached_property
    def needed_results(self) -> list[InputSpec]:
        return [s for s in self.inputs if INPUTS[s.name].analytes and (s.required or s.name in self.any_of)]

    @cached_property
    def optional_results(self) -> list[InputSpec]:
        return [spec for spec in self.inputs if INPUTS[spec.name].analytes and spec not in self.needed_results]

    @model_validator(mode="after")
    def _names_are_known(self) -> Self:
        if len(self.by_name) < len(self.inputs):
            raise ValueError("an input is listed twice")
        for name, trend in self.trends.items():
            if self.by_name[name].required:
                raise ValueError(f"{name} cannot be required: a patient's first result would never be assessed")
            if trend.analyte not in self.by_name:
                raise ValueError(
                    f"{name} needs {trend.analyte} as an input too, which says how old its last value may be"
                )
        results = {spec.name for spec in self.needed_results}
        unknown = {*self.same_draw, *self.any_of} - results | set(self.excluded) - set(EXCLUSIONS)
        if unknown:
            raise ValueError(f"unknown in same_draw, any_of or excluded: {', '.join(sorted(unknown))}")
        return self


class Estimate(Record):
    value: float
    ci: tuple[float, float] | None = None


class Evaluation(Record):
    name: str
    title: str
    rows: int
    events: int
    metrics: dict[str, Estimate]


class Threshold(Record):
    level: Level
    risk: Probability
    flag_rate: Estimate
    sensitivity: Estimate
    ppv: Estimate
    # Whether its held-out PPV was above the base rate. That is known also where the PPV is withheld.
    beats_base_rate: bool | None = None


class TestVector(Record):
    inputs: list[float | None]
    risk: Probability


class Training(Record):
    data: str
    credit: str
    rows: int = Field(gt=0)
    events: int
    left_out: dict[str, int]
    learner: str
    validation: str
    seed: int


class Sketch(Record):
    """Recognises the rows that a bundle was fitted to: see `sketch.py`."""

    inputs: list[str] = Field(min_length=1)
    # Whether a row's hash includes its patient's id, as for a site's data. Rows with missing inputs then count too.
    with_id: bool = False
    one_in: int = Field(ge=1)
    bits: str = Field(pattern=r"^([A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}([A-Za-z0-9+/]{2}|[A-Za-z0-9+/]=|==)$")


class Recalibration(Record):
    """A local correction: the new logit is `intercept + slope * logit` of the base version."""

    base_version: str
    intercept: float
    slope: float = Field(gt=0)
    rows: int
    events: int
    event_rate: Probability


class Manifest(Selection):
    format_version: Literal[1]
    name: Name
    version: str = Field(pattern=r"^[0-9A-Za-z.+-]{1,64}$")
    title: str
    outcome: str
    horizon_hours: float = Field(gt=0)
    population: str
    # What the card of a model without rules says to do.
    advice: str | None = None
    # The built-in service whose rules and cards go with the model. A site's own model has none.
    rules: Name | None = None
    # Groups of inputs that an explanation must change together, keyed by the name that it shows for the group.
    explained_together: dict[str, list[str]] = {}
    thresholds: list[Threshold] = []
    performance: list[Evaluation]
    training: Training
    # The outcome's rate, given only if censoring or weights make it differ from training.events / training.rows.
    event_share: Probability | None = None
    recalibration: Recalibration | None = None
    sketches: list[Sketch] = []
    # Between the graph's inputs in training, of their normal scores.
    correlations: list[list[float]] | None = None
    limits: list[str] = []
    test_vectors: list[TestVector] = Field(min_length=1)
    # SHA-256 over model.onnx and the rest of this manifest.
    checksum: str = ""

    @property
    def event_rate(self) -> float:
        if self.recalibration:
            return self.recalibration.event_rate
        return self.event_share or self.training.events / self.training.rows

    @property
    def auroc(self) -> Estimate | None:
        """The first held-out one."""
        return next((e.metrics["auroc"] for e in self.performance if "auroc" in e.metrics), None)

    @property
    def may_be_chance(self) -> bool:
        return not (self.auroc and self.auroc.ci and self.auroc.ci[0] > 0.5)

    @property
    def why_unusable(self) -> str | None:
        """Why its own held-out figures forbid putting it in use."""
        if self.may_be_chance:
            return "is not shown to be better than chance: the interval of its held-out AUROC includes 0.5"
        for threshold in self.thresholds:
            is_stated_low = threshold.ppv.ci is not None and threshold.ppv.value <= self.event_rate
            if is_stated_low if threshold.beats_base_rate is None else not threshold.beats_base_rate:
                return f"has a level, `{threshold.level}`, whose flags are right no more often than the base rate"
        return None

    @property
    def limits_by_level(self) -> dict[Level, float]:
        return {threshold.level: threshold.risk for threshold in self.thresholds}

    def threshold(self, level: Level) -> Threshold:
        return next(threshold for threshold in self.thresholds if threshold.level == level)

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if any(len(vector.inputs) != len(self.columns) for vector in self.test_vectors):
            raise ValueError(f"a test vector does not have {len(self.columns)} inputs")
        if any(name not in self.columns for group in self.explained_together.values() for name in group):
            raise ValueError("explained_together names what is no input of the graph")
        if any(name not in self.by_name for sketch in self.sketches for name in sketch.inputs):
            raise ValueError("a sketch names what is no input")
        if self.correlations and {len(self.correlations), *map(len, self.correlations)} != {len(self.columns)}:
            raise ValueError("correlations must have a row and a column for each input of the graph")
        return self
