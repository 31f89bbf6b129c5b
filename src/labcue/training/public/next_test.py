"""How well the next best test finds the people whose model tier a hidden UACR changes."""

import numpy as np
from scipy.special import logit

from labcue.clinical import kdigo
from labcue.model_store.explain import likely_values
from labcue.model_store.manifest import Evaluation
from labcue.training.arrays import Floats
from labcue.training.public.model import risks_from
from labcue.training.site.bundling import Outcome, quantiles
from labcue.training.validation.evaluations import of_figures
from labcue.training.validation.sample import Sample
from labcue.training.validation.statistics import Tally

SHARE = 0.1


def evaluate_next_test(outcome: Outcome, columns: list[str]) -> list[Evaluation]:
    others = [name for name in columns if name != "uacr"]
    # With UACR hidden, the model needs eGFR.
    both = ~np.isnan(outcome.judged.inputs(["uacr", "egfr"])).any(axis=1)
    hidden, known = (risks_from(outcome, columns, kept)[both] for kept in (others, columns))
    tiers = np.vectorize(kdigo.model_tier)
    people = Sample.of((tiers(hidden) != tiers(known)).astype(np.float64), np.arange(len(known)))

    values = likely_values(quantiles(outcome.judged.rows["input:uacr"]))
    what_ifs = np.column_stack([risks_from(outcome, columns, others, uacr=value)[both] for value, _ in values])
    chances = (tiers(what_ifs) != tiers(hidden)[:, None]) @ np.array([share for _, share in values])
    distance = np.abs(logit(hidden)[:, None] - logit(np.array(kdigo.MODEL_TIER_LIMITS))).min(axis=1)
    rankings = [
        ("next_test", "Next best test: by the chance that the result changes the tier", np.round(chances, 6)),
        ("next_test_distance", "Baseline: by the distance to the nearest tier limit, on the logit", -distance),
    ]
    found = []
    for name, title, score in rankings:
        figure = people.figure(in_top_tenth, people.scored(score).tallies("risk"))
        found.append(of_figures(name, title, people, people.stated("in_top_tenth", figure)))
    return found


def in_top_tenth(tally: Tally) -> Floats:
    """The share of events among the tenth that ranks first. Ties at its edge count by their share."""
    events, people = tally.events[..., ::-1], (tally.events + tally.others)[..., ::-1]
    places_left = SHARE * people.sum(-1, keepdims=True) - (people.cumsum(-1) - people)
    return np.asarray((events * np.clip(places_left / np.maximum(people, 1e-300), 0, 1)).sum(-1) / events.sum(-1))
