"""However a cohort is split, and wherever its parts run, the result is the same."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest

from labcue.connectors.cohort import fhir_split, table_split
from labcue.errors import InputError
from tests.support.commands import ndjson, run, scores, synthetic_counts, written
from tests.support.resources import SEPTIC, ago, bundle, concept, condition, count, encounter, flat, lab, patient


@pytest.fixture
def export():
    icu = {"resourceType": "Location", "id": "w", "type": [concept("http://snomed.info/sct", "309904001")]}
    resources = [icu, encounter("IMP", ago(1), subject="p3", location=[{"location": {"reference": "Location/w"}}])]
    for n, id in enumerate(f"p{n}" for n in range(30)):
        results = count(SEPTIC, wbc=5 + n, subject=id)
        resources += [patient(40 + n, id=id), results, count(days=3, subject=id), condition("I10", subject=id)]
        resources += [results[0] | {"status": "entered-in-error"}] if n % 7 == 0 else [lab("2951-2", 140, subject=id)]
    random.Random(0).shuffle(resources := flat(resources))
    return ndjson(resources)


def test_small_stretches_and_many_shards_give_the_scores_and_totals_of_one(export, monkeypatch):
    options = [
        "score",
        export,
        "--model",
        "sepsis",
        "--model",
        "mortality",
        "--no-explain",
        "--at",
        "each",
        "--format",
        "jsonl",
        "--cores",
        1,
    ]
    whole = run(*options)
    monkeypatch.setattr(fhir_split, "STRETCH", 3001)
    monkeypatch.setattr(fhir_split, "HELD", 2)
    parts = run(*options)
    assert '"reason_code": "icu"' in whole.stdout
    assert parts.stderr.partition("Totals")[2] == whole.stderr.partition("Totals")[2]
    for ours, theirs in zip(*(map(json.loads, found.stdout.splitlines()) for found in (parts, whole)), strict=True):
        # A float32's last digit depends on its place in a batch.
        assert ours == theirs | {"risk": theirs["risk"] and pytest.approx(theirs["risk"], rel=1e-5)}


def test_a_broken_line_in_a_later_stretch_is_named_by_its_number(export, monkeypatch):
    monkeypatch.setattr(fhir_split, "STRETCH", 3001)
    lines = Path(export).read_text().splitlines()
    with pytest.raises(InputError, match="line 201 is not JSON"):
        scores(written("\n".join([*lines[:200], "{", *lines[200:]]), export), "--cores", 1)


def test_a_stray_result_in_a_bundle_is_set_aside_whichever_shard_it_falls_in(monkeypatch):
    monkeypatch.setattr(fhir_split, "STRETCH", 500)
    Path("in").mkdir()
    for n in range(8):
        own = bundle(patient(id=f"p{n}"), count(subject=f"p{n}"), lab("wbc", 30, subject=f"stray{n}"))
        written(json.dumps(own), f"in/{n}.json")
    found = [(s["patient"], [entry["reason_code"] for entry in s["set_aside"]]) for s in scores("in", "--cores", 1)]
    assert found == [(f"p{n}", ["other_patient"]) for n in range(8)]


def test_local_processes_and_a_dask_cluster_give_the_same_report(monkeypatch):
    monkeypatch.setattr(table_split, "PER_SHARD", 20_000)
    table, _ = synthetic_counts()
    script = "from distributed import LocalCluster\n"
    script += "with LocalCluster(n_workers=2, threads_per_worker=1, host='127.0.0.1', dashboard_address=None) as c:\n"
    script += "    print(c.scheduler_address, flush=True); input()"

    def report(*options):
        run("validate", table, "--model", "sepsis", "--outcome", "sepsis", "--out", "out", *options)
        return Path("out/metrics.json").read_text()

    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as dask:
        assert report("--cluster", dask.stdout.readline().strip()) == report("--cores", 2) == report("--cores", 1)
        dask.communicate("\n")
