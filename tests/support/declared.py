"""Makes a Snapshot raise when a service or a rule reads what its Needs do not declare."""

from datetime import timedelta
from functools import lru_cache, wraps

from labcue.clinical.care import Kind
from labcue.clinical.chart import DIAGNOSES, ENCOUNTERS, PREGNANCY
from labcue.clinical.derived import sources
from labcue.clinical.needs import Needs
from labcue.clinical.snapshot import Snapshot

# Every undeclared read. The watcher and the hooks catch exceptions, so each test also looks here.
violations = []

DRUGS = {"taking", "prescribed", "forbidden", "taking_since", "stopped_for_harm", "may_have_harmed"}
CARE = {**dict.fromkeys(DRUGS, Kind.DRUG), "allergies": Kind.ALLERGY, "has_order": Kind.ORDER}


class UndeclaredRead(AssertionError):
    pass


def require(snapshot, needs):
    if snapshot.needs is not None and not snapshot.needs.covers(needs):
        violations.append(error := UndeclaredRead(f"{dict(needs.parts)} was read, and not declared"))
        raise error


@lru_cache(1000)
def _results(analyte, within, **_):
    return Needs.results(analyte, within=within)


@lru_cache(1000)
def _condition(condition, *_, **__):
    return Needs.sections(DIAGNOSES, *([PREGNANCY] if condition.startswith("pregnancy") else []))


# Each way to read a Snapshot, and the needs of a call with these arguments.
READS = {
    **dict.fromkeys(("results", "timeline_part", "rivals", "latest"), _results),
    # A record lists whatever the source gave, so only the analytes are checked.
    "set_aside": lambda analytes, _: Needs({name: timedelta(0) for name in analytes if sources(name) in ((), (name,))}),
    "setting": lambda _: Needs.sections(ENCOUNTERS),
    "diagnoses": _condition,
    "may_have": _condition,
    "hints": _condition,
}


class DeclaredCare:
    def __init__(self, snapshot, care):
        self._snapshot, self._care = snapshot, care

    def __getattr__(self, name):
        if name in CARE:
            require(self._snapshot, Needs.sections(CARE[name]))
        return getattr(self._care, name)


def check_reads():
    def checked(method, needs_of):
        @wraps(method)
        def read(snapshot, *arguments, **options):
            if snapshot.needs is not None:
                require(snapshot, needs_of(*arguments, **options))
            return method(snapshot, *arguments, **options)

        return read

    for name, needs_of in READS.items():
        setattr(Snapshot, name, checked(getattr(Snapshot, name), needs_of))
    for name in ("stays", "visits"):
        setattr(Snapshot, name, property(checked(getattr(Snapshot, name).fget, lambda: Needs.sections(ENCOUNTERS))))
    care = Snapshot.care.fget
    Snapshot.care = property(lambda snapshot: DeclaredCare(snapshot, care(snapshot)))
