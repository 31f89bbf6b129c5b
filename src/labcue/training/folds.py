"""Cross-validation by patient, on all cores, with progress."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from labcue.connectors.cohort.workers import Progress
from labcue.training.arrays import Floats, Ints

T = TypeVar("T")


def folds_by_patient(patients: Ints, y: Floats, folds: int, rng: np.random.Generator) -> Ints:
    """Each row's fold. A patient's rows stay together, and patients with an event are dealt out evenly."""
    _, index = np.unique(patients, return_inverse=True)
    has_event = np.bincount(index, weights=y) > 0
    order = np.lexsort((rng.random(len(has_event)), has_event))
    fold = np.empty_like(order)
    fold[order] = np.arange(len(order)) % folds
    return fold[index]


def run_all(work: Callable[..., T], jobs: Sequence[tuple[Any, ...]], description: str, progress: Progress) -> list[T]:
    results = Parallel(n_jobs=-1, return_as="generator")(delayed(_on_one_thread)(work, job) for job in jobs)
    return list(progress(results, description, len(jobs)))


def _on_one_thread(work: Callable[..., T], job: tuple[Any, ...]) -> T:
    # The order of a sum depends on the number of threads, and the model must not depend on the machine.
    with threadpool_limits(1):
        return work(*job)
