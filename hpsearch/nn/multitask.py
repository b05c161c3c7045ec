"""One network for several targets. Saved models name this module, so the class stays here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import Tags, check_consistent_length

from hpsearch.nn import checks
from hpsearch.nn.base import BaseNetwork
from hpsearch.nn.checks import documented, parameter
from hpsearch.nn.fitted import ATTRIBUTES
from hpsearch.nn.intake import CLASS_HEADS, class_indices, mean_and_scale, to_probabilities
from hpsearch.nn.scoring import skill

_TASKS = checks.list_of(
    "a list of 'classification' and 'regression'", checks.one_of("classification", "regression")
)
_WEIGHTS = checks.list_of("a list of numbers from 0 up", checks.NON_NEGATIVE)


@documented(ATTRIBUTES)
@dataclass(kw_only=True, eq=False, repr=False)
class MultiTaskNetwork(BaseNetwork):
    """A multilayer perceptron for several targets, which may mix classes and numbers.

    The hidden layers are shared, and each column of `y` has its own outputs. NaN or
    None in `y` is a missing label.

    Attributes
    ----------
    tasks_ : list of str
        The kind of each column of `y`.
    classes_ : list of (ndarray or None)
        Each task's classes, or None for a regression.
    target_mean_, target_scale_ : ndarray of shape (n_tasks,)
        What each regression's target is centred on, and divided by.
    prediction_dtype_ : str
        That which all tasks share. Otherwise floats if all classes are plain numbers, and
        objects if any are words, booleans or pandas' nullable integers.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from hpsearch import MultiTaskNetwork
    >>> X = np.random.default_rng(0).standard_normal((300, 3))
    >>> y = pd.DataFrame({"sum": X.sum(axis=1), "side": np.where(X[:, 0] > 0, "R", "L")})
    >>> network = MultiTaskNetwork(random_state=0).fit(X, y)
    >>> network.tasks_
    ['regression', 'classification']
    >>> total, side = network.predict([[1, 1, 0]])[0]
    >>> round(total), side
    (2, 'R')
    """

    tasks: Sequence[str] | None = parameter(
        None,
        _TASKS.or_none(),
        "The kind of each column of `y`. With None, a column of numbers is a regression, and any "
        "other, or a pandas category, holds classes.",
    )
    task_weights: Sequence[float] | None = parameter(
        None,
        _WEIGHTS.or_none(),
        "Each task's weight in the loss and in `score`. None weighs them equally.",
    )

    def check_params(self) -> None:
        """Raise a ValueError that names any parameter, or pair of them, that cannot work."""
        super().check_params()
        if self.task_weights is not None:
            if not any(self.task_weights):
                raise ValueError("task_weights must hold a weight above 0.")
            if self.tasks is not None and len(self.tasks) != len(self.task_weights):
                raise ValueError("task_weights must have one weight for each of tasks.")

    def predict(self, X: Any) -> np.ndarray:
        """Predict every task.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The inputs.

        Returns
        -------
        ndarray of shape (n_samples, n_tasks)
            Of `prediction_dtype_`.
        """
        columns = [
            part[:, 0] if classes is None else classes[part.argmax(axis=1)]
            for part, classes in zip(self._by_task(self._outputs(X)), self.classes_, strict=True)
        ]
        numeric = all(column.dtype.kind in "iuf" for column in columns)
        # A network that an earlier release pickled lacks the attribute.
        dtype = getattr(self, "prediction_dtype_", float if numeric else object)
        return np.stack([column.astype(dtype) for column in columns], axis=1)

    def predict_proba(self, X: Any) -> list[np.ndarray]:
        """Predict the probabilities of the classification tasks.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The inputs.

        Returns
        -------
        list of ndarray of shape (n_samples, n_classes)
            A matrix for each such task, with a column for each of its `classes_`.
        """
        parts = zip(self._by_task(self._outputs(X)), self.classes_, strict=True)
        return [part for part, classes in parts if classes is not None]

    def score(self, X: Any, y: Any) -> float:
        """Score the predictions by the weighted mean of each task's skill.

        Skill is R² for numbers, and 1 − log loss / the labels' entropy for classes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The inputs.
        y : array-like of shape (n_samples, n_tasks)
            The true targets, which may have missing values.

        Returns
        -------
        float
            0 for the best constant prediction, and 1 for a perfect one.
        """
        outputs, y = self._outputs(X), self._read_targets(y)
        check_consistent_length(outputs, y)
        return self._skill(self._encode(y), outputs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.single_output = False
        return tags

    def _by_task(self, outputs: np.ndarray) -> list[np.ndarray]:
        """Each task's probabilities, or its value in the target's units."""
        parts = np.split(outputs, np.cumsum([head[2] for head in self.heads_])[:-1], axis=1)
        return [
            part.astype(float) * scale + mean if kind == "linear" else to_probabilities(part, kind)
            for part, (kind, _, _), mean, scale in zip(
                parts, self.heads_, self.target_mean_, self.target_scale_, strict=True
            )
        ]

    def _skill(self, targets: np.ndarray, outputs: np.ndarray) -> float:
        truth = targets * self.target_scale_ + self.target_mean_
        widths = [head[2] for head in self.heads_]
        return skill(truth, np.hstack(self._by_task(outputs)), widths, self._head_weights())

    def _read_targets(self, y: Any) -> Any:
        import pandas as pd  # Knows every spelling of a missing value; slow to import.

        if np.ndim(y) != 2:
            raise ValueError("y must be two-dimensional, with a column for each task.")
        return pd.DataFrame(y).infer_objects()

    def _learn_targets(self, y: Any, weights: np.ndarray, classes: Any) -> None:
        count = y.shape[1]
        given = {"tasks": self.tasks, "task_weights": self.task_weights, "classes": classes}
        for name, value in given.items():
            if value is not None and len(value) != count:
                raise ValueError(f"{name} has {len(value)} entries, but y has {count} columns.")
        self.tasks_: list[str] = []
        self.classes_: list[np.ndarray | None] = []
        self.heads_, self.target_mean_, self.target_scale_ = [], np.zeros(count), np.ones(count)
        for task, (name, column) in enumerate(y.items()):
            listed = None if classes is None else classes[task]
            if self.tasks is not None:
                self.tasks_.append(str(self.tasks[task]))
            else:
                numeric = listed is None and column.dtype.kind in "iuf"
                self.tasks_.append("regression" if numeric else "classification")
            if self.tasks_[task] == "regression":
                moments = mean_and_scale(_numbers(name, column), weights)
                self.target_mean_[task], self.target_scale_[task] = moments
                self.classes_.append(None)
                self.heads_.append(["linear", "columns", 1])
                continue
            found = np.unique(column.dropna().to_numpy() if listed is None else listed)
            if len(found) < 2:
                raise ValueError(f"The class task {name!r} needs at least two classes.")
            self.classes_.append(found)
            self.heads_.append([CLASS_HEADS[self.loss], "label", len(found)])
        self.prediction_dtype_ = _prediction_dtype(self.classes_, y.dtypes)

    def _encode(self, y: Any) -> np.ndarray:
        targets = np.full(y.shape, np.nan)
        for task, (name, column) in enumerate(y.items()):
            if (classes := self.classes_[task]) is None:
                targets[:, task] = _numbers(name, column)
            else:
                known = column.notna().to_numpy()
                targets[known, task] = class_indices(column[known].to_numpy(), classes)
        return (targets - self.target_mean_) / self.target_scale_

    def _head_weights(self) -> list[float]:
        if self.task_weights is None:
            return super()._head_weights()
        return [float(weight) for weight in self.task_weights]

    def _quick_score(self, targets: np.ndarray) -> Callable[[np.ndarray], float] | None:
        return (lambda outputs: self._skill(targets, outputs)) if self.scoring is None else None


def _prediction_dtype(classes: Sequence[np.ndarray | None], given: Sequence[Any]) -> str:
    dtypes = [np.dtype(float) if each is None else each.dtype for each in classes]
    kinds = {dtype.kind for dtype in dtypes}
    if kinds in ({"i"}, {"u"}, {"b"}):
        return np.result_type(*dtypes).name
    has_nullable = any(
        own.kind in "iu" and not isinstance(theirs, np.dtype) and theirs != "category"
        for own, theirs in zip(dtypes, given, strict=True)
    )
    return "float64" if kinds <= set("iuf") and not has_nullable else "object"


def _numbers(name: Any, column: Any) -> np.ndarray:
    try:
        values = column.to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"The regression task {name!r} must hold numbers: {error}.") from None
    if np.isinf(values).any():
        raise ValueError(f"The regression task {name!r} holds an infinite value.")
    return values
