"""Output is written to a draft, and moved into place only if the run finishes."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from labcue.errors import SettingsError
from labcue.model_store.bundle import MANIFEST


@contextmanager
def output_file(path: Path | None, inputs: list[Path]) -> Iterator[TextIO]:
    if path is None:
        yield sys.stdout
    elif path.exists() and any(map(path.samefile, inputs)):
        raise SettingsError(f"--out {path} is one of the inputs")
    elif path.is_dir() or not path.parent.is_dir():
        raise SettingsError(f"--out {path} must be a file in a folder that exists")
    elif path.exists() and not path.is_file():  # a device or a pipe
        with path.open("w", encoding="utf-8", newline="") as stream:
            yield stream
    else:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".labcue-") as scratch:
            draft = Path(scratch) / "draft"
            with draft.open("w", encoding="utf-8", newline="") as stream:
                yield stream
            draft.replace(path.resolve())


def require_no_bundle(out: Path) -> None:
    if (out / MANIFEST).exists():
        raise SettingsError(f"--out {out} holds a bundle, whose own report would be lost; give another folder")


@contextmanager
def output_folder(path: Path) -> Iterator[Path]:
    """Yields a draft folder. On success its files move into `path`, replacing only files of the same name."""
    if path.exists() and not path.is_dir():
        raise SettingsError(f"--out {path} must be a folder")
    path.absolute().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(
        dir=path if path.exists() else path.absolute().parent, prefix=".labcue-"
    ) as scratch:
        yield (draft := Path(scratch) / "draft")
        path.mkdir(exist_ok=True)
        for file in draft.iterdir():
            file.replace(path / file.name)
