"""What some tests need beyond Python. Without it they skip, except in CI, where they fail."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LABCUE = [sys.executable, "-m", "labcue"]


def require(found, reason):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return found


def shared(name):
    path = ROOT.parent / "shared" / name
    require(path.exists(), f"../shared/{name} is not beside the checkout")
    return path


def program(*names):
    return require(next(filter(None, map(shutil.which, names)), None), f"{names[0]} is not on PATH")


def labcue(*arguments, **options):
    """The real command, in a process of its own."""
    return subprocess.run([*LABCUE, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options)
