"""The methods and attributes that a search takes from its best estimator."""

from typing import Any

from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

_DOCSTRING = """Call `{method}` of the best estimator. It needs `refit`.

Parameters
----------
X : array-like
    Rows, in any form that the estimator takes.

Returns
-------
array-like
    What `best_estimator_.{method}` returns.
"""


def _delegated(method: str) -> Any:
    """The best estimator's method, which the search has only if that has it."""

    def is_available(search: "BestEstimatorMixin") -> bool:
        search._require_refit(method)
        return hasattr(getattr(search, "best_estimator_", search.estimator), method)

    def call(self: "BestEstimatorMixin", X: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.best_estimator_, method)(X)

    call.__name__, call.__doc__ = method, _DOCSTRING.format(method=method)
    return available_if(is_available)(call)


class BestEstimatorMixin:
    estimator: Any
    refit: Any
    best_estimator_: Any

    predict = _delegated("predict")
    predict_proba = _delegated("predict_proba")
    predict_log_proba = _delegated("predict_log_proba")
    decision_function = _delegated("decision_function")
    score_samples = _delegated("score_samples")
    transform = _delegated("transform")
    inverse_transform = _delegated("inverse_transform")

    @property
    def classes_(self) -> Any:
        """The best estimator's classes."""
        return self.best_estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        """The number of columns that the best estimator was fitted on."""
        return int(self.best_estimator_.n_features_in_)

    @property
    def feature_names_in_(self) -> Any:
        """The names of the columns that the best estimator was fitted on."""
        return self.best_estimator_.feature_names_in_

    def _require_refit(self, method: str) -> None:
        if not self.refit:
            raise AttributeError(f"`{method}` needs the best estimator, and refit is False.")
