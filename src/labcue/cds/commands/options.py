"""What every command shares: the settings file and the clock."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

Config = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="Settings file. Default: ./labcue.toml, if it exists.")
]


def clock() -> datetime:
    return datetime.now(UTC)
