"""A short, seeded version of benchmarks/fault_run.py."""

import random

import pytest

from benchmarks import fault_run, mimic_feed
from tests.support.outside import shared

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def events():
    return mimic_feed.events(shared("data/fhir/mimic-demo"), random.Random(1), days=8, most=40)


@pytest.fixture(scope="module")
def calm(events):
    return fault_run.replay(events, None, seconds=10, seed=1, disturbed=False)


@pytest.mark.parametrize("database", ["postgresql", pytest.param("sqlite", marks=pytest.mark.release)], indirect=True)
def test_kills_and_a_faulty_feed_lose_and_double_no_alert(events, calm, database):
    watchers = 2 if database.startswith("postgresql") else 1
    run = fault_run.replay(events, database, seconds=25, seed=1, disturbed=True, watchers=watchers)
    assert calm.standing.total() >= 10
    assert run.faults.keys() >= {"kills", "5xx", "empty page"}
    assert (run.standing, run.unnotified, run.events_doubled) == (calm.standing, 0, 0)
