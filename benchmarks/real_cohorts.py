"""Validates the bundled models and KFRE on the public cohorts, by the commands that a site would run.

    python -m benchmarks.real_cohorts ../shared/data OUT

Each report goes to a folder of OUT. Those are made of licensed data, and are not to be committed.
"""

import argparse
import json
import subprocess
from pathlib import Path

import numpy as np

from labcue.training.datasets import nhanes, sbc
from tests.support.outside import LABCUE, ROOT

SURVEY = ["--weight", "weight_mec", "--stratum", "stratum", "--psu", "psu"]


def greifswald(data, path):
    """Each case's first complete count, outside the ICU, against sepsis at any time in the stay."""
    return _counts(sbc.first_outside_icu(sbc.greifswald(data / "sbc")), path)


def leipzig(data, path):
    return _counts(sbc.leipzig(data / "sbc")[1], path)


def _counts(rows, path):
    sbc.as_table(rows).rename(columns={"outcome": "sepsis"}).to_csv(path, index=False)
    return path


def nhanes_2009(data, path):
    cycle = next(cycle for cycle in nhanes.CYCLES if cycle.year == 2009)
    rows = nhanes.adults(data / "nhanes", cycle, (*cycle.panel, "HUQ_F"))
    is_cardiorenal = rows.cause.isin(nhanes.CARDIORENAL_CAUSES)
    table = (
        nhanes.as_table(rows, rows.died == 1)
        .rename(columns={"outcome": "died"})
        .assign(
            cardiorenal=(rows.died == 1) & is_cardiorenal,
            other_death=(rows.died == 1) & ~is_cardiorenal,
            weight_mec=rows.WTMEC2YR,
            stratum=rows.SDMVSTRA,
            psu=rows.SDMVPSU,
            **{"follow_up [months]": rows.months},
        )
    )
    table.to_csv(path, index_label="patient")
    return path


def runs(data, out):
    mimic = [data / "fhir/mimic-demo", "--config", ROOT / "examples/mimic.toml"]
    leicester = [data / "kfre-leicester/kfre_data.csv.gz", "--config", ROOT / "examples/leicester.toml"]
    leicester += ["--columns", ROOT / "examples/leicester-columns.toml", "--model", "kfre", "--outcome", "rrt"]
    survey = nhanes_2009(data, out / "nhanes.csv")
    kidney = [survey, "--model", "kidney", "--outcome", "cardiorenal", "--competing", "other_death"]
    sepsis = ["--model", "sepsis", "--outcome", "sepsis"]
    return {
        "greifswald": [greifswald(data, out / "greifswald.csv"), *sepsis],
        "leipzig": [leipzig(data, out / "leipzig.csv"), *sepsis],
        "mimic-sepsis": [*mimic, *sepsis],
        "mimic-sepsis-48h": [*mimic, *sepsis, "--horizon", "48h"],
        "mimic-mortality": [*mimic, "--model", "mortality", "--outcome", "death", "--until", "1y"],
        "nhanes-kidney": kidney,
        "nhanes-kidney-weighted": [*kidney, *SURVEY],
        "nhanes-mortality": [survey, "--model", "mortality", "--outcome", "died", *SURVEY],
        "leicester-2y": [*leicester, "--horizon", "2y"],
        "leicester-5y": [*leicester, "--horizon", "5y"],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for name, arguments in runs(options.data.absolute(), out := options.out.absolute()).items():
        command = [*LABCUE, "validate", *arguments, "--title", name, "--out", out / name]
        run = subprocess.run(command, capture_output=True, text=True, cwd=out)
        print(f"\n{name}\n{run.stdout if run.returncode == 0 else run.stderr}", flush=True)
        if run.returncode == 0:
            m = json.loads((out / name / "metrics.json").read_text())
            keys = (
                "rows",
                "analysed",
                "patients",
                "events",
                "auroc",
                "auroc_ci",
                "calibration_slope",
                "observed_expected",
            )
            print({key: m[key] and np.round(m[key], 3).tolist() for key in keys})


if __name__ == "__main__":
    main()
