"""Every patient's row and what-if rows, in one call of the graph."""

from collections.abc import Iterator
from typing import NamedTuple

from labcue.model_store import levels, next_test
from labcue.model_store.bundle import Bundle
from labcue.model_store.explain import WhatIf, changed_row, typical_changes
from labcue.model_store.manifest import Manifest
from labcue.model_store.next_test import Outcome
from labcue.model_store.selection import Selected


class Scored(NamedTuple):
    score: levels.Score | None
    why: list[WhatIf]
    # For each missing test, what it might show.
    outcomes: dict[str, list[Outcome]]


class _Questions(NamedTuple):
    row: list[float]
    typical: dict[str, dict[str, float]]
    missing: dict[str, list[tuple[float, float]]]

    def rows(self, manifest: Manifest) -> Iterator[list[float]]:
        yield self.row
        yield from (changed_row(manifest, self.row, change) for change in self.typical.values())
        for name, values in self.missing.items():
            yield from (changed_row(manifest, self.row, {name: value}) for value, _ in values)


def score_all(bundle: Bundle, selections: list[Selected], *, explain: bool) -> Iterator[Scored]:
    manifest = bundle.manifest
    asked = [None if selected.refusal else _questions(manifest, selected, explain) for selected in selections]
    rows = [row for questions in asked if questions for row in questions.rows(manifest)]
    risks = iter(bundle.graph.predict(rows).tolist() if rows else ())
    for selected, questions in zip(selections, asked, strict=True):
        if questions is None:
            yield Scored(None, [], {})
            continue
        score = levels.score(manifest, next(risks), selected.results)
        why = [WhatIf(name, change, next(risks)) for name, change in questions.typical.items()]
        outcomes = {
            name: [Outcome(*pair, next(risks)) for pair in values] for name, values in questions.missing.items()
        }
        yield Scored(score, sorted(why, key=lambda what_if: what_if.risk), outcomes)


def _questions(manifest: Manifest, selected: Selected, explain: bool) -> _Questions:
    if not explain:
        return _Questions(selected.row(manifest.columns), {}, {})
    missing = {spec.name: next_test.likely_values(spec.quantiles) for spec in next_test.candidates(manifest, selected)}
    return _Questions(selected.row(manifest.columns), typical_changes(manifest, selected), missing)
