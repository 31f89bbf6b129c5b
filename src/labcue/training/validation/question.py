"""What a validation asks: of which model, against which outcome, and by which columns."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal, Protocol

from labcue.clinical.outcomes import Until
from labcue.connectors.tables.row import Row
from labcue.connectors.tables.table import Table
from labcue.model_store.bundle import Bundle
from labcue.services.service import When
from labcue.spans import HOUR, YEAR

KFRE_YEARS = {2 * YEAR: 2, 5 * YEAR: 5}


class Grading(Protocol):
    def column(self, table: Table) -> str | None:
        """Names a column that it reads, if the table has what it needs."""

    def __call__(self, row: Row) -> bool | None: ...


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
    # How a model that was fitted to this cohort got its held-out risks.
    cross_validated: str | None = None
    # For an outcome that is worked out from a row, such as a questionnaire's score.
    grading: Grading | None = None
    # The user's declaration that the outcome is the model's own, in the words that a card is to use.
    declared: str | None = None
    # The model that is in use, if that is another.
    in_use: Bundle | None = None
    replays: bool = False
    all_levels: bool = False

    @property
    def hours(self) -> float:
        return self.horizon / HOUR

    @property
    def is_own_horizon(self) -> bool:
        return self.is_kfre or abs(self.hours / self.bundle.manifest.horizon_hours - 1) < 0.02
