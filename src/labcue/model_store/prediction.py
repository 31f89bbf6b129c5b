"""Running a bundle on Snapshots. Every patient's row and what-if rows go through the graph in one call."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from labcue.clinical.results import Result
from labcue.clinical.snapshot import Snapshot
from labcue.model_store import levels
from labcue.model_store.bundle import Bundle
from labcue.model_store.explain import Outcome, WhatIf, changed_row, likely_values, typical_changes
from labcue.model_store.manifest import Manifest
from labcue.model_store.selection import Refusal, Selected, Status, select

MODEL_FAILED = Refusal(Status.ABSTAINED, "model_failed", "the promoted model cannot be loaded")


class Prediction(NamedTuple):
    selected: Selected
    # The score is None if the patient was not scored; `selected.refusal` says why.
    score: levels.Score | None
    # Sorted by the risk with the input at its typical value, so the inputs that raise the risk most come first.
    why: list[WhatIf]
    is_explained: bool = False


class _Rows(NamedTuple):
    """One patient's row, and the changes to it that are scored too."""

    own: list[float]
    typical: dict[str, dict[str, float]]

    def each(self, manifest: Manifest) -> Iterator[list[float]]:
        yield self.own
        yield from (changed_row(manifest, self.own, change) for change in self.typical.values())


def predict(bundle: Bundle, snapshots: Sequence[Snapshot], *, explain: bool) -> Iterator[Prediction]:
    """Scores each snapshot. `explain` adds reasons."""
    manifest = bundle.manifest
    selections = [select(snapshot, manifest) for snapshot in snapshots]
    if bundle.failure:
        selections = [_without_model(selected) for selected in selections]
    asked = [None if selected.refusal else _rows(manifest, selected, explain) for selected in selections]
    matrix = [row for rows in asked if rows for row in rows.each(manifest)]
    risks = iter(bundle.graph.predict(matrix).tolist() if matrix else ())
    for selected, rows in zip(selections, asked, strict=True):
        if rows is None:
            yield Prediction(selected, None, [])
            continue
        score = levels.score(manifest, next(risks), selected.results)
        why = [WhatIf(name, change, next(risks)) for name, change in rows.typical.items()]
        yield Prediction(selected, score, sorted(why, key=lambda what_if: what_if.risk), explain)


def likely_outcomes(bundle: Bundle, selected: Selected, names: Collection[str]) -> dict[str, list[Outcome]]:
    """What each of these inputs might show, if the patient lacks it."""
    manifest, own = bundle.manifest, selected.row(bundle.manifest.columns)
    missing = {name: likely_values(manifest.by_name[name].quantiles) for name in selected.missing if name in names}
    matrix = [changed_row(manifest, own, {name: value}) for name, values in missing.items() for value, _ in values]
    risks = iter(bundle.graph.predict(matrix).tolist() if matrix else ())
    return {name: [Outcome(*pair, next(risks)) for pair in values] for name, values in missing.items()}


def piecemeal_results(bundle: Bundle, snapshot: Snapshot, prediction: Prediction) -> list[Result]:
    """Returns the newest result of each same-draw input, if these span several draws and would raise the level.

    They do not set the score, since the model never saw a mix of draws. They are reported so that an older
    complete draw cannot hide them.
    """
    manifest, selected, score = bundle.manifest, prediction.selected, prediction.score
    refusal = selected.refusal
    if not (refusal.code == "incomplete" and snapshot.age is not None if refusal else selected.newer):
        return []
    newest = {name: r for name in manifest.same_draw if (r := snapshot.latest(name, manifest.by_name[name].max_age))}
    if len(newest) < len(manifest.same_draw):
        return []
    row = changed_row(manifest, selected.row(manifest.columns), {name: r.value for name, r in newest.items()})
    mixed = levels.score(manifest, bundle.graph.predict([row]).item(), selected.results)
    return list(newest.values()) if levels.RANK[mixed.level] > levels.RANK[score.level if score else None] else []


def _without_model(selected: Selected) -> Selected:
    """Marks the inputs as refused for a failed model, unless the patient is excluded anyway or has no result."""
    is_moot = selected.refusal and (selected.refusal.status is Status.NOT_APPLICABLE or not selected.results)
    return selected if is_moot else replace(selected, refusal=MODEL_FAILED)


def _rows(manifest: Manifest, selected: Selected, explain: bool) -> _Rows:
    return _Rows(selected.row(manifest.columns), typical_changes(manifest, selected) if explain else {})
