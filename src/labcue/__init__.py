"""Clinical decision support from routine labs."""

import os
from importlib import import_module
from typing import Any

# ONNX Runtime reports to its maker unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def __getattr__(name: str) -> Any:
    """The notebook's functions need pandas, so they are imported only when they are asked for."""
    if name not in ("score", "validate"):
        raise AttributeError(name)
    return getattr(import_module("labcue.notebook"), name)
