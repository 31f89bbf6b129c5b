"""The commands in this process, which spares each test a start-up."""

import csv
import json
from pathlib import Path

import numpy as np
from scipy.special import expit
from typer.testing import CliRunner

from labcue.cli.main import app
from tests.support.resources import flat

COUNT = "hemoglobin [g/dL],mcv [fL],platelets [10*9/L],rbc [10*12/L],wbc [10*9/L]"


def run(*arguments):
    """An error that labcue explains is raised."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def scores(*arguments, model="sepsis"):
    printed = run("score", *arguments, "--model", model, "--format", "jsonl").stdout
    return [json.loads(line) for line in printed.splitlines()]


def validated(*arguments, model="sepsis", outcome="sepsis", declared="the synthetic outcome"):
    run(
        "validate",
        *arguments,
        *(["--outcome-is", declared] if declared else []),
        "--model",
        model,
        "--outcome",
        outcome,
        "--out",
        "report",
    )
    return json.loads(Path("report/metrics.json").read_text())


def written(text, name="table.csv"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


def ndjson(*resources, name="export.ndjson"):
    return written("".join(json.dumps(resource) + "\n" for resource in flat(resources)), name)


def synthetic_counts(rows=1500, share=0.2, seed=0, name="counts.csv", **columns):
    """A wide table with two rows a patient, in which a high WBC, few platelets and age go with sepsis.

    Gives its name and its outcomes.
    """
    rng = np.random.default_rng(seed)
    wbc, hemoglobin, mcv = rng.lognormal(2.3, 0.4, rows), rng.normal(13, 1.5, rows), rng.normal(89, 4, rows)
    platelets, age = rng.lognormal(5.3, 0.45, rows), np.repeat(rng.integers(20, 90, rows // 2), 2)
    severity = 3 * (np.log(wbc) - 2.5) - 1.2 * (np.log(platelets) - 5.3) + (age - 55) / 25
    sepsis = (rng.random(rows) < expit(np.log(share / (1 - share)) + severity)).astype(int)
    values = [hemoglobin, mcv, platelets, 30 * hemoglobin / mcv, wbc]
    table = {
        "patient": [f"id-{n // 2:05}" for n in range(rows)],
        "age": age,
        "sex": np.repeat(rng.choice(["F", "M"], rows // 2), 2),
        **{header: its.round(2) for header, its in zip(COUNT.split(","), values, strict=True)},
        "sepsis": sepsis,
        **columns,
    }
    with Path(name).open("w", newline="") as stream:
        csv.writer(stream).writerows([list(table), *zip(*table.values(), strict=True)])
    return name, sepsis
