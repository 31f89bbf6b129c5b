"""`labcue.score` and `labcue.validate`, for a notebook. They run the commands' own code, on paths or a DataFrame."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from html import escape
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from labcue.cds.settings import load_settings
from labcue.cli.commands.cohort_options import CohortOptions
from labcue.cli.commands.score import score as score_command
from labcue.cli.commands.validate import validated
from labcue.errors import InputError, SettingsError
from labcue.json_object import Json
from labcue.training.validation.report import REPORT

File = str | PathLike[str]
Cohort = pd.DataFrame | File | Sequence[File]


@dataclass(frozen=True)
class Validation:
    # As in metrics.json.
    metrics: Json
    # Each assessment's risk and outcome.
    rows: pd.DataFrame
    html: str

    def __repr__(self) -> str:
        return " ".join(self.metrics["verdict"][key] for key in ("answer_in_words", "reason", "headline"))

    def _repr_html_(self) -> str:
        return f'<iframe sandbox srcdoc="{escape(self.html)}" style="width: 100%; height: 800px; border: 0"></iframe>'


def score(
    cohort: Cohort,
    model: File | Sequence[File] | None = None,
    *,
    at: str = "latest",
    columns: File | None = None,
    config: File | None = None,
    cores: int = 1,
) -> pd.DataFrame:
    """Returns the table that `labcue score` writes. For a DataFrame, `line` is the position of the row in it."""
    with TemporaryDirectory() as folder, _as_files(cohort) as inputs:
        models, out = [str(one) for one in _listed(model)] if model else None, Path(folder) / "scores.parquet"
        score_command(inputs, models, at, out=out, columns=_path(columns), cores=cores, config=_path(config))
        return _with_positions(pd.read_parquet(out), cohort)


def validate(
    cohort: Cohort,
    model: File,
    outcome: str,
    *,
    out: File | None = None,
    horizon: str | None = None,
    outcomes: pd.DataFrame | File | None = None,
    config: File | None = None,
    **options: Any,
) -> Validation:
    """`options` are those of `labcue validate`, such as `by=["site"]` or `outcome_is="..."`."""
    if not isinstance(outcome, str) or not isinstance(horizon, str | None):
        raise SettingsError('`outcome` is the name of a column or a rule, and `horizon` a text such as "6h"')
    paths: dict[str, Any] = {name: _path(options[name]) for name in ("columns", "rows") if name in options}
    lists: dict[str, Any] = {name: _listed(options[name]) for name in ("by", "baseline") if options.get(name)}
    with (
        TemporaryDirectory() as folder,
        _as_files(cohort) as inputs,
        _as_files([] if outcomes is None else outcomes) as told,
    ):
        given: dict[str, Any] = {"cores": 1, **options, **paths, **lists}
        own = CohortOptions(**given, outcomes=next(iter(told), None))
        findings = validated(
            inputs, str(model), outcome, report := Path(out or folder), horizon, own, load_settings(_path(config))
        )
        return Validation(
            findings.metrics, _with_positions(findings.rows(), cohort), (report / REPORT).read_text("utf-8")
        )


@contextmanager
def _as_files(cohort: Cohort) -> Iterator[list[Path]]:
    if not isinstance(cohort, pd.DataFrame):
        yield list(map(Path, _listed(cohort)))
        return
    with TemporaryDirectory() as folder:
        # A named index, such as the patient's id, is a column. A column that mixes text and numbers is read as text.
        levels = [name for name in cohort.index.names if name and name not in cohort.columns]
        table = cohort.reset_index(levels).reset_index(drop=True).rename(columns=str)
        table.astype(dict.fromkeys(table.columns[table.dtypes == "object"], "string")).to_parquet(
            path := Path(folder) / "table.parquet"
        )
        try:
            yield [path]
        except InputError as error:
            told = re.sub(rf"{re.escape(str(path))}(?:, line (\d+))?", _in_frame, str(error))
            raise InputError(told) from None


def _in_frame(place: re.Match[str]) -> str:
    return f"the DataFrame, position {int(place[1]) - 1}" if place[1] else "the DataFrame"


def _with_positions(table: pd.DataFrame, cohort: Cohort) -> pd.DataFrame:
    if not isinstance(cohort, pd.DataFrame):
        return table
    return table.assign(line=table.line - 1).sort_values("line", kind="stable", ignore_index=True)


def _listed(given: File | Sequence[File]) -> list[Any]:
    return [given] if isinstance(given, str | PathLike) else list(given)


def _path(given: File | None) -> Path | None:
    return None if given is None else Path(given)
