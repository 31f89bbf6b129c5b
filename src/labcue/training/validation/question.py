"""What a validation asks: of which model, against which outcome, and by which columns."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal

from labcue.clinical.outcomes import Until
from labcue.model_store.assess import When
from labcue.model_store.bundle import Bundle

HOUR, YEAR = timedelta(hours=1), timedelta(days=365.25)
KFRE_YEARS = {2 * YEAR: 2, 5 * YEAR: 5}


@dataclass(frozen=True)
class Question:
    bundle: Bundle
    outcome: str
    horizon: timedelta
    # The kidney rules' equation is judged, and not the bundle's model.
    is_kfre: bool = False
    at: When = "each"
    first_only: bool = False
    until: Until = None
    follow_up: str | None = None
    competing: str | None = None
    # Those whom the outcome table does not list had no event.
    only_cases: bool = False
    by: tuple[str, ...] = ()
    baselines: tuple[str, ...] = ()
    # Of `weight`, `stratum` and `psu`.
    design: dict[str, str] = field(default_factory=dict)
    # A recalibration fits on one half of the patients, and is judged on the other.
    half: Literal["fitted", "held out"] | None = None
    replays: bool = False
    all_levels: bool = False

    @property
    def hours(self) -> float:
        return self.horizon / HOUR

    @property
    def is_own_horizon(self) -> bool:
        return self.is_kfre or abs(self.hours / self.bundle.manifest.horizon_hours - 1) < 0.02
