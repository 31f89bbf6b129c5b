"""Every learner, by the name that a recipe gives it."""

from collections.abc import Iterable
from importlib.util import find_spec

from labcue.errors import SettingsError
from labcue.training.learners import blend, boosters, ebm, rusboost, scikit
from labcue.training.learners.base import Learner

LEARNERS = {
    "logistic": Learner("Logistic regression", scikit.logistic, [{"C": 1}, {"C": 0.03}]),
    "ridge": Learner("Ridge regression", scikit.ridge, [{"alpha": 1}, {"alpha": 300}]),
    "random-forest": Learner("Random forest", scikit.random_forest, [{"min_samples_leaf": n} for n in (15, 60)]),
    "extra-trees": Learner("Extra trees", scikit.extra_trees, [{"min_samples_leaf": n} for n in (10, 40)]),
    "adaboost": Learner("AdaBoost", scikit.adaboost, [{"max_depth": 1}, {"max_depth": 2}]),
    "gradient-boosting": Learner("Gradient boosting", scikit.gradient_boosting, [{"max_depth": 2}, {"max_depth": 3}]),
    "rusboost": Learner(
        "RUSBoost", rusboost.rusboost, [{"trees": 150, "splits": n, "leaf": 5, "rate": 0.1} for n in (6, 20)]
    ),
    "xgboost": Learner("XGBoost", boosters.xgboost, [{"max_depth": 2}, {"max_depth": 4}]),
    "lightgbm": Learner("LightGBM", boosters.lightgbm, [{"num_leaves": 4}, {"num_leaves": 12}]),
    "catboost": Learner("CatBoost", boosters.catboost, [{"depth": 3}, {"depth": 6}]),
    "ebm": Learner("Explainable boosting machine", ebm.ebm, [{"interactions": 0}, {"interactions": 3}]),
    "blend": Learner(
        "Curves averaged with XGBoost", blend.blend, [{"depth": 2, "penalty": 10}, {"depth": 3, "penalty": 3}]
    ),
}
_MODULES = {"lightgbm": "lightgbm", "catboost": "catboost", "ebm": "interpret"}


def require(names: Iterable[str]) -> None:
    for name in names:
        if name not in LEARNERS:
            raise SettingsError(f"no learner {name!r}; choose from {', '.join(LEARNERS)}")
        if name in _MODULES and find_spec(_MODULES[name]) is None:
            raise SettingsError(f"{name} needs labcue's `studies` extra")
