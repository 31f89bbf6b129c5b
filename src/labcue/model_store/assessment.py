"""One model's answer for one patient at one time."""

from datetime import datetime

from msgspec import Struct

from labcue.clinical.kidney import KidneyFindings
from labcue.clinical.mortality import MortalityFindings
from labcue.clinical.plan import Plan
from labcue.clinical.results import Result, SetAside
from labcue.clinical.sepsis import SepsisFindings
from labcue.model_store.bundle import Validation
from labcue.model_store.explain import WhatIf
from labcue.model_store.levels import Score
from labcue.model_store.manifest import Level, Manifest
from labcue.model_store.next_test import NextTest
from labcue.model_store.selection import Selected, Status

Findings = KidneyFindings | MortalityFindings | SepsisFindings


class Assessment(Struct, frozen=True, gc=False):
    patient: str
    manifest: Manifest
    validation: Validation | None
    at: datetime
    selected: Selected
    score: Score | None
    # The score's level, unless a rule holds it back.
    level: Level | None
    # Lowest risk first: the inputs that raise this patient's risk the most lead.
    why: list[WhatIf]
    next_tests: tuple[NextTest, ...]
    findings: Findings | None
    plan: Plan
    # The drug classes and orders of ours among those that the clinician is writing.
    drafted: frozenset[str]
    # Diagnoses that may be one of our conditions without our knowing.
    unmapped_codes: int
    set_aside: list[SetAside]
    # The part of `set_aside` that a clinician must hear of.
    unusable: list[SetAside]
    # The newest values, if they are of several draws and look worse than what was scored.
    piecemeal: list[Result]
    # There are recent results, and no birth date to read them by.
    lacks_age: bool
    # Sections and analytes that the source did not give.
    unknown: list[str]

    @property
    def status(self) -> Status:
        return self.selected.refusal.status if self.selected.refusal else Status.SCORED
