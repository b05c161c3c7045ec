"""LightGBM. A model is stored as its text, which `lightgbm.Booster(model_str=...)` reads."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np

from hpsearch.model.boosting import library as shared
from hpsearch.model.boosting.library import Library, Loss, Problem, only, threads, without
from hpsearch.model.boosting.trees import CODES, Trees, as_sets
from hpsearch.spec.space import Params

_IS_CATEGORICAL, _DEFAULT_IS_LEFT, _KNOWS_NAN = 1, 2, 8
_QUIET = {"verbosity": -1, "feature_pre_filter": False}


class LightGBM(Library):
    title, package = "LightGBM", "lightgbm"
    defaults: ClassVar[Params] = {
        "n_estimators": shared.MOST_ROUNDS, "early_stopping_rounds": None, "objective": None,
        "random_state": None, "class_weight": None, "learning_rate": 0.1, "num_leaves": 31,
        "max_depth": -1, "min_child_samples": 20, "min_child_weight": 1e-3, "min_split_gain": 0.0,
        "subsample": 1.0, "subsample_freq": 1, "pos_bagging_fraction": 1.0,
        "neg_bagging_fraction": 1.0, "colsample_bytree": 1.0, "colsample_bynode": 1.0,
        "reg_alpha": 0.0, "reg_lambda": 0.0, "extra_trees": False, "path_smooth": 0.0,
        "max_delta_step": 0.0, "boosting_type": "gbdt", "data_sample_strategy": "bagging",
        "top_rate": 0.2, "other_rate": 0.1, "linear_tree": False, "linear_lambda": 0.0,
        "min_data_per_group": 100, "max_cat_threshold": 32, "cat_l2": 10.0, "cat_smooth": 10.0,
        "max_cat_to_onehot": 4, "max_bin": 255, "min_data_in_bin": 3, "subsample_for_bin": 200_000,
        "is_unbalance": False, "scale_pos_weight": 1.0, "boost_from_average": True, "alpha": 0.9,
        "fair_c": 1.0, "poisson_max_delta_step": 0.7, "tweedie_variance_power": 1.5,
        "monotone_constraints": None, "monotone_constraints_method": "basic",
        "monotone_penalty": 0.0, "interaction_constraints": None, "feature_contri": None,
    }  # fmt: skip
    aliases: ClassVar[dict[str, str]] = {
        "n_estimators": "num_iterations num_iteration n_iter num_tree num_trees num_round "
        "num_rounds nrounds num_boost_round max_iter",
        "early_stopping_rounds": "early_stopping_round n_iter_no_change",
        "objective": "objective_type app application loss",
        "random_state": "seed random_seed",
        "learning_rate": "eta shrinkage_rate",
        "num_leaves": "num_leaf max_leaves max_leaf max_leaf_nodes",
        "min_child_samples": "min_data_in_leaf min_data_per_leaf min_data min_samples_leaf",
        "min_child_weight": "min_sum_hessian_in_leaf min_sum_hessian_per_leaf min_sum_hessian "
        "min_hessian",
        "min_split_gain": "min_gain_to_split",
        "subsample": "bagging_fraction sub_row bagging",
        "subsample_freq": "bagging_freq",
        "colsample_bytree": "feature_fraction sub_feature",
        "colsample_bynode": "feature_fraction_bynode sub_feature_bynode",
        "reg_alpha": "lambda_l1 l1_regularization",
        "reg_lambda": "lambda_l2 lambda l2_regularization",
        "extra_trees": "extra_tree",
        "max_delta_step": "max_tree_output max_leaf_output",
        "boosting_type": "boosting boost",
        "max_bin": "max_bins",
        "subsample_for_bin": "bin_construct_sample_cnt",
        "is_unbalance": "unbalance unbalanced_sets",
        "monotone_constraints": "mc monotone_constraint monotonic_cst",
        "feature_contri": "feature_contrib fc fp feature_penalty",
    }
    losses: ClassVar[dict[str, Loss]] = {
        **dict.fromkeys(["regression", "regression_l2", "l2", "mse", "rmse"], shared.SQUARED),
        **dict.fromkeys(["regression_l1", "l1", "mae"], shared.ABSOLUTE),
        **dict.fromkeys(["huber", "fair", "quantile", "mape"], shared.OTHER),
        "poisson": shared.POISSON,
        "gamma": shared.GAMMA,
        "tweedie": shared.OTHER_OF_LOGS,
        "binary": shared.BINARY,
        **dict.fromkeys(["multiclass", "softmax"], shared.MULTICLASS),
    }
    binning = ("max_bin", "min_data_in_bin", "subsample_for_bin", "linear_tree")
    not_monotone: ClassVar[Params] = {
        "linear_tree": [True],
        "objective": ["regression_l1", "l1", "mae", "quantile", "mape"],
    }

    def checked(self, settings: Params) -> Params:
        settings = super().checked(settings)
        if settings.get("boosting_type", "gbdt") not in ("gbdt", "gbrt", "goss"):
            raise ValueError(
                "boosting_type must be gbdt or goss, as only those can go back to their best "
                "round. For the others, tune the class lightgbm.LGBMClassifier or LGBMRegressor."
            )
        return settings

    def binned(self, problem: Problem, settings: Params) -> Any:
        from lightgbm import Dataset

        return Dataset(
            problem.X,
            problem.y,
            weight=problem.weights,
            feature_name=problem.names,
            categorical_feature=problem.categorical,
            params=only(settings, self.binning) | _QUIET | {"num_threads": threads()},
        ).construct()

    @contextmanager
    def growth(
        self, problem: Problem, binned: Any, settings: Params, X_val: np.ndarray, earlier: bytes
    ) -> Iterator["_Growth"]:
        from lightgbm import Booster

        # Left to itself it times both layouts, and the choice changes the last digits.
        params = {"subsample_freq": 1, "force_col_wise": True, "metric": "None", **_QUIET}
        params |= without(settings, self.rounds) | {"num_threads": threads()}
        params["num_class"] = problem.outputs
        before = self.load(earlier) if earlier else None
        if before:  # The shared rows must not be left with this fit's starting scores.
            binned = binned.subset(range(len(problem.y))).construct()
            binned.set_init_score(self.margins(before, problem.X).ravel("F"))
        yield _Growth(Booster(params, binned), before, X_val, problem.outputs)

    def load(self, content: bytes) -> Any:
        from lightgbm import Booster

        return Booster(model_str=content.decode())

    def margins(self, model: Any, X: np.ndarray) -> np.ndarray:
        return _margins(model, X)

    def trees(self, content: bytes) -> Trees:
        return _parsed(content.decode())


def _margins(booster: Any, X: np.ndarray, **rounds: int) -> np.ndarray:
    found = booster.predict(X, raw_score=True, num_threads=threads(), **rounds)
    return np.asarray(found).reshape(len(X), -1)


class _Growth:
    def __init__(self, booster: Any, before: Any, X_val: np.ndarray, outputs: int) -> None:
        self._booster, self._before, self._X_val = booster, before, X_val
        self._done = self._skipped = before.current_iteration() if before else 0
        self._margins, self._summed = np.zeros((len(X_val), outputs)), 0
        if before and len(X_val):
            self._margins += _margins(before, X_val)

    def grow(self, rounds: int) -> None:
        for _ in range(self._done, rounds):
            self._booster.update()
        self._done = rounds

    def margins(self) -> np.ndarray:
        # A round that finds no split leaves no tree.
        if (kept := self._booster.current_iteration()) > self._summed:
            new = _margins(self._booster, self._X_val, start_iteration=self._summed)
            self._margins, self._summed = self._margins + new, kept
        return self._margins

    def content(self, rounds: int) -> bytes:
        if self._before and rounds <= self._skipped:
            return str(self._before.model_to_string(rounds)).encode()
        text = self._booster.model_to_string(rounds - self._skipped)
        return str(_joined(self._before.model_to_string(), text) if self._before else text).encode()


def _joined(first: str, second: str) -> str:
    """One model with the trees of both. `tree_sizes` only serves to read trees side by side."""
    head, _, rest = second.partition("\nTree=0\n")
    own = first[first.index("\nTree=0\n") : first.index("\nend of trees")]
    return f"{re.sub(r'tree_sizes=.*', '', head)}{own}\nTree=0\n{rest}" if rest else first


def _parsed(text: str) -> Trees:
    """Read the text without the library, which trusts it. Leaves follow their tree's splits."""
    head, *blocks = text.partition("\nend of trees")[0].split("\nTree=")
    rows = [dict(line.split("=") for line in each.splitlines()[1:] if line) for each in blocks]

    def numbers(key: str, counts: np.ndarray, dtype: type = int) -> np.ndarray:
        lines = [row.get(key, "") for row in rows]
        if [line.count(" ") + bool(line) for line in lines] != counts.tolist():
            raise ValueError(f"a tree has too many or too few of {key}")
        return np.array(" ".join(lines).split(), dtype)

    leaves, owned = (numbers(key, np.ones(len(rows), int)) for key in ("num_leaves", "num_cat"))
    splits, sizes = leaves - 1, 2 * leaves - 1
    is_split = np.repeat(np.tile([True, False], len(rows)), np.c_[splits, leaves].ravel())

    def nodes(of_splits: np.ndarray, of_leaves: Any) -> np.ndarray:
        every = np.empty(len(is_split), of_splits.dtype)
        every[is_split], every[~is_split] = of_splits, of_leaves
        return every

    def children(key: str) -> np.ndarray:
        child, own = numbers(key, splits), np.repeat(splits, splits)
        return nodes(np.where(child < 0, own + ~child, np.where(child < own, child, -1)), 0)

    kind, threshold = numbers("decision_type", splits), numbers("threshold", splits, float)
    is_set, feature = kind & _IS_CATEGORICAL > 0, numbers("split_feature", splits)
    within = np.where(is_set, threshold, 0).astype(int)
    if (feature < 0).any() or ((within < 0) | (within >= np.repeat(owned, splits)))[is_set].any():
        raise ValueError("a split reads something that is not there")
    # A column that had no missing value in training takes one for 0.
    missing_left = np.where(kind & _KNOWS_NAN, kind & _DEFAULT_IS_LEFT > 0, threshold >= 0)
    (outputs,) = map(int, re.findall(r"(?m)^num_tree_per_iteration=(\d+)$", head))
    return Trees(
        sizes,
        np.arange(len(rows)) % outputs,
        np.zeros(outputs),
        nodes(feature, -1),
        nodes(threshold, numbers("leaf_value", leaves, float)),
        children("left_child"),
        children("right_child"),
        nodes(missing_left & ~is_set, False),
        nodes(np.where(is_set, within + np.repeat(owned.cumsum() - owned, splits), -1), -1),
        as_sets(np.array([each for row in rows for each in _category_words(row)], np.uint32)),
        "linear_tree" * any(row.get("is_linear") == "1" for row in rows),
    )


def _category_words(row: dict[str, str]) -> Iterator[list[int]]:
    words = list(map(int, row.get("cat_threshold", "").split()))
    ends = list(map(int, row.get("cat_boundaries", "").split()))
    for place in range(int(row["num_cat"])):
        if not 0 <= ends[place] <= ends[place + 1] <= len(words):
            raise ValueError("a set of categories lies outside its array")
        yield (words[ends[place] : ends[place + 1]] + [0] * (CODES // 32))[: CODES // 32]
