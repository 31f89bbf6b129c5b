"""Finding and opening a cohort's files."""

from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd

from labcue.errors import InputError


def find(folder: Path, *names: str) -> Path:
    """The first of these files that is there, gzipped or not, in any letter case."""
    present = {path.name.lower(): path for path in folder.glob("*")}
    for name in names:
        if path := present.get(name.lower()) or present.get(f"{name.lower()}.gz"):
            return path
    raise InputError(f"{folder} has no {' or '.join(names)}; docs/training.md lists the files")


def within(data: Path, name: str) -> Path:
    """The cohort's own folder, or else the one that was given."""
    if not data.is_dir():
        raise InputError(f"--data {data} is not a folder")
    return data / name if (data / name).is_dir() else data


def read(path: Path, reader: Callable[[Path], pd.DataFrame], columns: Iterable[str] = ()) -> pd.DataFrame:
    try:
        table = reader(path)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    if absent := [column for column in columns if column not in table]:
        raise InputError(f"{path} lacks the columns {', '.join(absent)}; use the file as it was published")
    return table
