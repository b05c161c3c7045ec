"""`scoring` in all its forms: a name, a function, or several of them."""

import warnings
from collections.abc import Collection, Mapping
from inspect import signature
from numbers import Number
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.metrics import check_scoring
from sklearn.utils.metadata_routing import process_routing

from hpsearch.spec.space import Params
from hpsearch.utils.errors import InputError

SINGLE = "score"


class Scorers:
    def __init__(self, estimator: Any, scoring: Any, refit: Any) -> None:
        self._refit = refit
        self._together = check_scoring(estimator, scoring)
        # One scorer, or a dict of them.
        self.functions = self._together
        if isinstance(scoring, set):
            scoring = sorted(scoring)
        if isinstance(scoring, list | tuple):
            scoring = {name: name for name in scoring}
        if isinstance(scoring, Mapping):
            self.functions = {name: check_scoring(estimator, scoring[name]) for name in scoring}
            scoring = scoring[self.guide(scoring)]
        # The guiding scorer as the user gave it.
        self.guiding = scoring

    @property
    def names(self) -> list[str]:
        """The names of several scorers. What one function gives is known only once it has run."""
        return list(self.functions) if isinstance(self.functions, dict) else []

    def guide(self, scores: Collection[str]) -> str:
        """The score that the search maximises: the one that `refit` names, or else the first."""
        if isinstance(self._refit, str) and self._refit in scores:
            return self._refit
        if list(scores) == [SINGLE] or self._refit is False or callable(self._refit):
            return next(iter(scores))
        message = f"with several scores, name the one to maximise: {', '.join(scores)}."
        raise InputError(message, "refit")

    def of(
        self, model: Any, X: Any, y: Any, params: Params
    ) -> tuple[dict[str, float], list[Exception]]:
        """The scores that could be had, and the errors of the scorers that failed."""
        found: dict[str, Any] = {}
        errors = []
        for name in self.names or [SINGLE]:
            own = self._routed(name, params)
            try:
                found |= self._scores(name, model, X, y, own)
            except Exception as error:
                errors.append(error)
        return {name: _number(name, value) for name, value in found.items()}, errors

    def guiding_score(
        self, model: Any, X: Any, y: Any, params: Params, unrouted: Params | None = None
    ) -> float:
        """`unrouted` arguments reach the scorer whether or not it asked for them."""
        name = self.guide(self.names or [SINGLE])
        scores = self._scores(name, model, X, y, (unrouted or {}) | self._routed(name, params))
        name = name if self.names else self.guide(scores)
        return _number(name, scores[name])

    def _routed(self, name: str, params: Params) -> Params:
        """The arguments that this scorer asked for, under its own names."""
        if self.names and params and get_config()["enable_metadata_routing"]:
            return dict(process_routing(self._together, "score", **params)[name]["score"])
        return params

    def _scores(self, name: str, model: Any, X: Any, y: Any, params: Params) -> dict[str, Any]:
        scorer = self.functions[name] if self.names else self.functions
        found = _call(scorer, model, (X,) if y is None else (X, y), params)
        return found if isinstance(found, dict) and not self.names else {name: found}


def _number(name: str, value: Any) -> float:
    if np.size(value) != 1 or not isinstance(number := np.asarray(value).item(), Number):
        raise ValueError(f"scoring must return a number, but '{name}' is {value!r}.")
    return float(number)  # type: ignore[arg-type]


def _call(scorer: Any, model: Any, data: tuple[Any, ...], params: Params) -> Any:
    if "sample_weight" not in params or get_config()["enable_metadata_routing"]:
        return scorer(model, *data, **params)
    # The signature of one of scikit-learn's scorers does not tell what the metric inside takes.
    if hasattr(scorer, "get_metadata_routing") or "sample_weight" in signature(scorer).parameters:
        try:
            return scorer(model, *data, **params)
        except TypeError as error:
            if "sample_weight" not in str(error):
                raise
    message = f"The scoring {scorer} does not support sample_weight: it takes no sample_weight"
    warnings.warn(f"{message} argument, so it scores without.", stacklevel=2)
    others = {name: value for name, value in params.items() if name != "sample_weight"}
    return scorer(model, *data, **others)
