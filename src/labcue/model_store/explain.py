"""Why a risk is what it is: the same patient with one input at its typical value. Any graph will do."""

from typing import NamedTuple

from labcue.model_store.manifest import Manifest
from labcue.model_store.selection import Selected


class WhatIf(NamedTuple):
    # An input, or a group of the manifest's `explained_together`.
    name: str
    typical: dict[str, float]
    risk: float


def typical_changes(manifest: Manifest, selected: Selected) -> dict[str, dict[str, float]]:
    grouped = {name for names in manifest.explained_together.values() for name in names}
    singles = {name: [name] for name in manifest.columns if name not in grouped and name != "sex"}
    changes = {}
    for label, names in (singles | manifest.explained_together).items():
        typical = {name: manifest.by_name[name].typical for name in names if name in selected.values}
        if change := {name: value for name, value in typical.items() if value is not None}:
            changes[label] = change
    return changes


def changed_row(manifest: Manifest, row: list[float], change: dict[str, float]) -> list[float]:
    changed = row.copy()
    for name, value in change.items():
        changed[manifest.columns.index(name)] = value
    return changed
