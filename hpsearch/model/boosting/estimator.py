"""Boosted trees of any library. The class's path and attributes are a stored format."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from importlib.util import find_spec
from typing import Any, Self

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator

from hpsearch.data.encoders.layout import Input
from hpsearch.model.boosting.library import (
    BINARY,
    MULTICLASS,
    Growth,
    Library,
    Problem,
    library_named,
    without,
)
from hpsearch.model.boosting.trees import Trees
from hpsearch.model.column_settings import placed, usable
from hpsearch.spec.space import Params

Binner = Callable[[int, Problem, Params], Any]
"""What gives the binned rows for a target, such as a cache."""


class BoostedTrees(BaseEstimator):
    """A model of LightGBM, XGBoost, CatBoost or scikit-learn, which takes encoded rows.

    Parameters
    ----------
    library : {"lightgbm", "xgboost", "catboost", "hist_gradient_boosting"}
    settings : dict
        The library's own settings, with columns by their names and classes by their codes.
    loss : {"squared", "absolute", "poisson", "gamma", "classes"}
        What it minimises, unless `settings` name an objective.
    positive : int
        The code of the positive one of two classes, which the library gets as its class 1.
    inputs : sequence of tuple
        Each input's name, the column that it comes from, and its role.

    Attributes
    ----------
    boosters_ : list
        The library's own model for each target.
    contents_ : list of ndarray
        The bytes of each in the library's format, compressed by zlib.
    n_iter_ : int
        The rounds.
    classes_ : ndarray
        The codes of the classes that it has learnt.
    """

    def __init__(
        self,
        library: str,
        settings: Params,
        loss: str = "squared",
        positive: int = 1,
        inputs: Sequence[tuple[str, str | None, str]] = (),
    ) -> None:
        self.library = library
        self.settings = settings
        self.loss = loss
        self.positive = positive
        self.inputs = inputs

    @property
    def adapter(self) -> Library:
        return library_named(self.library)

    @property
    def rounds(self) -> Any:
        """The most rounds that a fit takes."""
        name = self.adapter.rounds
        return self.adapter.checked(self.settings).get(name, self.adapter.defaults[name])

    def tell_inputs(self, inputs: Sequence[Input]) -> None:
        self.inputs = [(each.name, each.column, each.role) for each in inputs]

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        """Take all the rounds, with no early stopping."""
        with self.growing(X, y, sample_weight, X[:0]) as fit:
            fit.grow(self.rounds)
            return self.keep(fit, self.rounds)

    @contextmanager
    def growing(
        self,
        X: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray | None,
        X_val: np.ndarray,
        binner: Binner | None = None,
        earlier: Sequence[bytes] = (),
    ) -> Iterator["Fit"]:
        """A fit for the caller to step through. `earlier` has each target's model to go on from."""
        library, self.n_features_in_ = self.adapter, X.shape[1]
        plain = [Input(f"x{place}", f"x{place}", "number") for place in range(X.shape[1])]
        inputs = [Input(*each) for each in self.inputs] or plain
        settings = {n: v for n, v in library.checked(self.settings).items() if v is not None}
        X, outputs = usable(X, settings, inputs), 1
        if self.loss == "classes":
            weights = _with_classes(weights, y, settings.get("class_weight"))
            y, outputs = self._ranked(y), len(self.classes_) if len(self.classes_) > 2 else 1
        settings = placed(without(settings, library.patience, "class_weight"), inputs)
        settings[library.objective] = self._objective(settings.get(library.objective), outputs)
        settings = {"random_state": 0, library.rounds: self.rounds} | settings
        self.link_ = library.loss_of(settings[library.objective]).link
        with ExitStack() as stack:
            growths = []
            for place, column in enumerate(y.reshape(len(y), -1).T):
                problem = Problem(X, np.ascontiguousarray(column), weights, inputs, outputs)
                rows = (
                    binner(place, problem, settings)
                    if binner
                    else library.binned(problem, settings)
                )
                before = earlier[place] if earlier else b""
                growth = library.growth(problem, rows, settings, X_val, before)
                growths.append(stack.enter_context(growth))
            yield Fit(self, growths)

    def keep(self, fit: "Fit", rounds: int) -> Self:
        """Become the model of a fit's first rounds."""
        packed = (zlib.compress(each.content(rounds), 1) for each in fit.growths)
        self.contents_, self.n_iter_ = [np.frombuffer(each, np.uint8) for each in packed], rounds
        self.__dict__.pop("boosters_", None)
        return self

    @cached_property
    def boosters_(self) -> list[Any]:
        return list(map(self.adapter.load, self.contents()))

    def contents(self) -> list[bytes]:
        """Each target's model in the library's format."""
        return [zlib.decompress(each.tobytes()) for each in self.contents_]

    def trees(self) -> list[Trees]:
        return list(map(self.adapter.trees, self.contents()))

    def is_sound(self, inputs: int) -> bool:
        """Whether the library can follow the trees safely. A missing one raises an ImportError."""
        if not hasattr(self, "contents_"):
            return True
        if (package := self.adapter.package) and not find_spec(package):
            raise ModuleNotFoundError(name=package)
        return all(self.adapter.is_sound(each, inputs) for each in self.contents())

    def margins(self, X: np.ndarray) -> np.ndarray:
        return np.hstack([self.adapter.margins(each, X) for each in self.boosters_])

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Predict the numbers, with a column for each target, or the classes' codes."""
        outputs = self.linked(self.margins(X))
        return self.classes_[outputs.argmax(axis=1)] if self.loss == "classes" else outputs

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """Predict the probability of each of `classes_`."""
        return self.linked(self.margins(X))

    def linked(self, margins: np.ndarray) -> np.ndarray:
        if self.link_ == "logistic":
            return expit(margins * self.signs)
        if self.link_ == "softmax":
            return softmax(margins, axis=1)
        return np.exp(margins) if self.link_ == "exp" else margins

    @property
    def signs(self) -> np.ndarray:
        """What a margin means for each of two classes."""
        return np.array([1.0, -1.0] if self.positive == 0 else [-1.0, 1.0])

    def __getstate__(self) -> dict[str, Any]:
        return without(super().__getstate__(), "boosters_")

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A file's boosters would not have been through `is_sound`."""
        super().__setstate__(without(state, "boosters_"))

    def _ranked(self, y: np.ndarray) -> np.ndarray:
        """The classes as the library wants them. A fold may lack some."""
        self.classes_ = np.unique(y).astype(int)
        if len(self.classes_) == 1:
            self.classes_ = np.union1d(self.classes_, [int(self.classes_[0] == 0)])
        ranks = np.searchsorted(self.classes_, y)
        return 1 - ranks if len(self.classes_) == 2 and self.positive == 0 else ranks

    def _objective(self, given: Any, outputs: int) -> str:
        library, kind = self.adapter, self.loss
        if given is not None:
            is_for_classes = library.loss_of(given) in (BINARY, MULTICLASS)
            if is_for_classes != (kind == "classes"):
                task = "classes" if kind == "classes" else "numbers"
                raise ValueError(f"{library.objective} {given} does not predict {task}.")
            if not is_for_classes:
                return str(given)
        if kind == "classes":
            kind = "multiclass" if outputs > 1 else "binary"
        return next(name for name, loss in library.losses.items() if loss.kind == kind)


class Fit:
    """A fit under way. It predicts its validation rows, whatever rows it is given."""

    def __init__(self, model: BoostedTrees, growths: Sequence[Growth]) -> None:
        self.model, self.growths = model, growths
        self.classes_ = getattr(model, "classes_", None)

    def grow(self, rounds: int) -> None:
        for each in self.growths:
            each.grow(rounds)

    def predict(self, X: np.ndarray) -> np.ndarray:
        outputs = self.predict_proba(X)
        return outputs if self.classes_ is None else self.classes_[outputs.argmax(axis=1)]

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.model.linked(np.hstack([each.margins() for each in self.growths]))


def _with_classes(weights: np.ndarray | None, y: np.ndarray, by_class: Any) -> np.ndarray | None:
    if by_class is None:
        return weights
    from sklearn.utils.class_weight import compute_sample_weight

    if isinstance(by_class, dict):
        by_class = {code: by_class.get(code, 1.0) for code in np.unique(y).tolist()}
    own = compute_sample_weight(by_class, y)
    return np.asarray(own if weights is None else own * weights)
