"""scikit-learn's histogram boosting. It has no format of its own, so `Trees` are stored.

Nor has it a public way to its trees, so this reads the attributes that its pickles hold.
"""

import io
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, ClassVar

import numpy as np

from hpsearch.model.boosting import library as shared
from hpsearch.model.boosting.library import Library, Loss, Problem, without
from hpsearch.model.boosting.stepping import SteppedFit
from hpsearch.model.boosting.trees import CODES, Trees, as_sets, numbered
from hpsearch.spec.space import Params

_CLASSES = {"log_loss": shared.BINARY, "multinomial": shared.MULTICLASS}


class HistGradientBoosting(Library):
    title, package = "scikit-learn", None
    defaults: ClassVar[Params] = {
        "max_iter": shared.MOST_ROUNDS, "n_iter_no_change": None, "loss": None,
        "random_state": None, "class_weight": None, "learning_rate": 0.1, "max_leaf_nodes": 31,
        "max_depth": None, "min_samples_leaf": 20, "l2_regularization": 0.0, "max_features": 1.0,
        "max_bins": 255, "quantile": None, "monotonic_cst": None, "interaction_cst": None,
    }  # fmt: skip
    aliases: ClassVar[dict[str, str]] = {"n_iter_no_change": "early_stopping_rounds"}
    losses: ClassVar[dict[str, Loss]] = {
        "squared_error": shared.SQUARED,
        "absolute_error": shared.ABSOLUTE,
        "quantile": shared.OTHER,
        "poisson": shared.POISSON,
        "gamma": shared.GAMMA,
        **_CLASSES,
    }
    binning = ()
    not_monotone: ClassVar[Params] = {"loss": ["absolute_error", "quantile"]}
    rounds, patience, objective = "max_iter", "n_iter_no_change", "loss"
    resumes = False

    def binned(self, problem: Problem, settings: Params) -> Any:
        """It takes no binned rows. It would put the categories first, and not tell constraints."""
        is_code = np.isin(np.arange(len(problem.inputs)), problem.categorical)
        order = np.argsort(~is_code, kind="stable")
        return problem.X[:, order].astype(np.float64), order

    @contextmanager
    def growth(
        self, problem: Problem, binned: Any, settings: Params, X_val: np.ndarray, earlier: bytes
    ) -> Iterator["_Growth"]:
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        (X, order), params, kind = binned, dict(settings), HistGradientBoostingRegressor
        if params["loss"] in _CLASSES:
            params, kind = without(params, "loss"), HistGradientBoostingClassifier
        if signs := params.get("monotonic_cst"):
            params["monotonic_cst"] = np.take(signs, order)
        if isinstance(groups := params.get("interaction_cst"), list):
            params["interaction_cst"] = [np.argsort(order)[each].tolist() for each in groups]
        if "max_features" in params:
            params["max_features"] = float(params["max_features"])
        codes = list(range(len(problem.categorical)))
        model = kind(**params, categorical_features=codes or None)
        with closing(growth := _Growth(model, problem, X, order, X_val)):
            yield growth

    def load(self, content: bytes) -> Trees:
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            kinds = int, int, float, int, float, int, int, bool, int, bool
            found: Any = (arrays[f"arr_{i}"].astype(kind) for i, kind in enumerate(kinds))
            return Trees(*found)

    def margins(self, model: Trees, X: np.ndarray) -> np.ndarray:
        if X.shape[1] <= model.feature.max():
            raise ValueError(f"the trees read more than these {X.shape[1]} inputs.")
        return model.margins(X)

    def trees(self, content: bytes) -> Trees:
        return self.load(content)


class _EnoughError(Exception):
    """The only way to end its fit from outside."""


class _Growth(SteppedFit):
    def __init__(
        self, model: Any, problem: Problem, X: np.ndarray, order: np.ndarray, X_val: np.ndarray
    ) -> None:
        self._model, self._order, self._X_val = model, order, X_val
        self._codes = [np.unique(X[:, i]).astype(int) for i in range(len(problem.categorical))]
        self._margins, self._summed = np.zeros((len(X_val), problem.outputs)), 0
        # A scorer is its only callback. With no validation fraction, it sets no rows aside.
        hook = {"scoring": self._score, "validation_fraction": None, "early_stopping": True}
        model.set_params(**hook, n_iter_no_change=model.max_iter + 1)

        def fit() -> None:
            weights = None if problem.weights is None else np.array(problem.weights)
            with suppress(_EnoughError):
                model.fit(X, np.array(problem.y), weights)

        super().__init__(fit)

    def _score(self, model: Any, *rows: Any, **weights: Any) -> float:
        if model.n_iter_ and not self.after_round():
            raise _EnoughError
        return 0.0

    def margins(self) -> np.ndarray:
        if self.done > self._summed:
            new = self._trees(self._summed, self.done).margins(self._X_val)
            self._margins, self._summed = self._margins + new, self.done
        return self._margins

    def content(self, rounds: int) -> bytes:
        np.savez(content := io.BytesIO(), *self._trees(0, rounds)[:-1])
        return content.getvalue()

    def _trees(self, first: int, end: int) -> Trees:
        trees = [tree for each in self._model._predictors[first:end] for tree in each]
        nodes, base = np.concatenate([t.nodes for t in trees]), self._model._baseline_prediction[0]
        is_leaf, missing_left = nodes["is_leaf"] > 0, nodes["missing_go_to_left"] > 0
        is_set = (nodes["is_categorical"] > 0) & ~is_leaf
        words = [
            each.raw_left_cat_bitsets[each.nodes["bitset_idx"][own]]
            for each in trees
            for own in [(each.nodes["is_categorical"] > 0) & (each.nodes["is_leaf"] == 0)]
        ]
        # It numbers the categories that it saw, and takes any other for a missing value.
        ranked, columns = as_sets(np.concatenate(words)), nodes["feature_idx"][is_set]
        sets = np.repeat(missing_left[is_set, None], CODES, axis=1)
        for column, codes in enumerate(self._codes):
            sets[np.ix_(columns == column, codes)] = ranked[columns == column, : len(codes)]
        return Trees(
            np.array([len(each.nodes) for each in trees]),
            np.arange(len(trees)) % len(base),
            base * (first == 0),
            np.where(is_leaf, -1, self._order[nodes["feature_idx"]]),
            np.where(is_leaf, nodes["value"], nodes["num_threshold"]),
            nodes["left"].astype(int),
            nodes["right"].astype(int),
            missing_left,
            numbered(is_set),
            sets,
        )
