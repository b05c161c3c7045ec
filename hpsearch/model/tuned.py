"""The final model. Saved models name this module and the fitted attributes."""

from typing import Any, Self
from warnings import warn

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import ClassifierTags, RegressorTags, Tags, check_consistent_length
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from hpsearch.data.columns.typed import Typed, TypedColumns
from hpsearch.data.encoders.inputs import described_layout
from hpsearch.data.encoders.table import TableEncoder
from hpsearch.data.rows import Rows
from hpsearch.data.target import Target, has_label
from hpsearch.data.trend import fit_trend
from hpsearch.model.column_settings import tell_inputs
from hpsearch.model.dict_rows import typed_columns
from hpsearch.model.intervals import Calibration, bounds, level_warning, missing_warning
from hpsearch.model.metrics.metric import SKILL, Metric
from hpsearch.model.outputs import Outputs
from hpsearch.model.packing import unpacked
from hpsearch.model.target_scale import RescaledModel
from hpsearch.nn.base import tell_groups
from hpsearch.nn.fitted import FittedNetwork, checked
from hpsearch.utils.errors import InputError

_CELLS_A_BLOCK = 1 << 24


def _gives(method: str) -> Any:
    return available_if(
        lambda self: self.outputs.task != "regression" and self.outputs.method == method
    )


class TunedModel(BaseEstimator):
    """A study's final model: preprocessing and one estimator, or a weighted blend of several.

    It is a scikit-learn estimator that takes raw rows. Get one from `load_model` or from
    the result of `run_study`; the constructor is there for `sklearn.clone`.

    A dict is one row. None is a missing value, as is a key that only some of a list's dicts lack.
    A model of images also takes a picture's path, or a list or column of paths, and opens them.

    Parameters
    ----------
    encoder : TableEncoder
        The unfitted preprocessing, which knows the columns and their kinds.
    estimator : estimator
        The unfitted estimator, with the winning trial's settings.
    target : Target
        The names and classes of the target columns.
    outputs : Outputs
        The task, and the method of the estimators whose outputs are blended.
    threshold : float, optional
        Of two classes, the positive one is predicted from this probability up, or this margin if
        there are no probabilities. `fit` keeps it. None predicts the likelier class.

    Attributes
    ----------
    members_ : list of tuple
        Each fitted estimator, with its weight and the index of its encoder.
    encoders_ : list of TableEncoder
        The fitted preprocessing.
    intervals_ : list of dict
        For each numeric target, what `predict_interval` needs. Only a study makes it.
    interval_caveats_ : list of str
        What weakens those intervals, such as groups, time or few rows.
    caveat_ : str or None
        The warning that comes with an early, untested model. None for a run's final model.
    classes_ : ndarray or list
        The classes, or a list with an entry for each of several targets. A regression has none.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The columns that the model reads.
    n_features_in_ : int
        Their number.

    Examples
    --------
    >>> import pandas as pd
    >>> from tempfile import TemporaryDirectory
    >>> from hpsearch import run_study
    >>> study = {"data": {"dataset": "iris"}, "search": {"trials": 2}, "final": "best"}
    >>> with TemporaryDirectory() as folder:
    ...     model = run_study(study, folder).model
    >>> rows = pd.DataFrame([[5.0, 3.5, 1.4, 0.2]], columns=model.feature_names_in_)
    >>> model.predict(rows).tolist()
    [0]
    >>> model.predict_proba(rows).shape
    (1, 3)
    """

    intervals_: list[Calibration]
    interval_caveats_: list[str]
    caveat_: str | None = None

    def __init__(
        self,
        encoder: TableEncoder,
        estimator: Any,
        target: Target,
        outputs: Outputs,
        threshold: float | None = None,
    ) -> None:
        self.encoder = encoder
        self.estimator = estimator
        self.target = target
        self.outputs = outputs
        self.threshold = threshold

    def fit(self, X: Any, y: Any) -> Self:
        """Replace the fitted estimators with one, trained on these rows.

        Parameters
        ----------
        X : DataFrame, array-like, dict or list of dict
            Raw rows. A DataFrame's columns may be in any order.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets, spelt as in the training file.

        Returns
        -------
        self
        """
        typed, codes = typed_columns(self.encoder.schema, X).frame, self.target.encode(y)
        check_consistent_length(typed, codes)
        encoder = clone(self.encoder)
        rows = encoder.learn(Rows(typed, codes)), codes
        if not (getattr(self.estimator, "reconstruction", 0) or (known := has_label(codes)).all()):
            rows = rows[0][known], codes[known]
        tell_groups(estimator := clone(self.estimator), encoder.layout.sizes)
        rows = tell_inputs(estimator, rows[0], described_layout(encoder).inputs), rows[1]
        scale = self.outputs.scale
        trend = fit_trend(encoder, rows[0], scale.learnt(rows[1]), None)
        fitted = scale.fit(estimator, *rows, None, trend)
        self.encoders_: list[TableEncoder] = [encoder]
        self.members_: list[tuple[Any, float, int]] = [(fitted, 1.0, 0)]
        if hasattr(self, "intervals_"):  # They were the replaced estimators'.
            del self.intervals_, self.interval_caveats_
        self.caveat_ = None
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict the targets.

        Parameters
        ----------
        X : DataFrame, array-like, dict or list of dict
            Raw rows. A DataFrame's columns may be in any order.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            Classes as the training file spelt them, or numbers.
        """
        columns = decided(self, self._raw_outputs(X))
        if len(columns) == 1:
            return columns[0]
        is_numeric = all(column.dtype.kind in "iuf" for column in columns)
        return np.column_stack(columns if is_numeric else [each.astype(object) for each in columns])

    def predict_interval(self, X: Any, level: float = 0.9) -> np.ndarray:
        """Predict a range for each numeric target, wider where the data is noisier.

        Parameters
        ----------
        X : DataFrame, array-like, dict or list of dict
            Raw rows. A DataFrame's columns may be in any order.
        level : float, default=0.9
            The share of new rows whose target should lie in its range.

        Returns
        -------
        ndarray of shape (n_samples, 2) or (n_samples, n_numeric_targets, 2)
            The low and high ends. The second shape is for a model of several targets.

        Raises
        ------
        ValueError
            If no target is a number, or the model is not as a study left it.
        """
        self._check_fitted()
        check_intervals(self, level)
        typed = typed_columns(self.encoder.schema, X)
        ends, warnings = interval_bounds(self, typed, blended_outputs(self, typed), level)
        for warning in warnings:
            warn(warning, stacklevel=2)
        return ends if len(self.target.names) > 1 else ends[:, 0]

    @_gives("predict_proba")
    def predict_proba(self, X: Any) -> Any:
        """Predict each class's probability.

        Parameters
        ----------
        X : DataFrame, array-like, dict or list of dict
            Raw rows. A DataFrame's columns may be in any order.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list of them
            A column for each of `classes_`. With several targets, a matrix for each class target.
        """
        parts = self.outputs.by_target(self._raw_outputs(X))
        shares = [part / part.sum(axis=1, keepdims=True) for part in parts if part.shape[1] > 1]
        return shares if self.outputs.task == "multitask" else shares[0]

    @_gives("decision_function")
    def decision_function(self, X: Any) -> np.ndarray:
        """Predict each class's margin, for an estimator that gives no probabilities.

        Parameters
        ----------
        X : DataFrame, array-like, dict or list of dict
            Raw rows. A DataFrame's columns may be in any order.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, the margin of the second.
        """
        margins = self._raw_outputs(X)
        return margins[:, 1] if margins.shape[1] == 2 else margins

    def score(self, X: Any, y: Any) -> float:
        """Score the predictions.

        Parameters
        ----------
        X : DataFrame, array-like, dict or list of dict
            Raw rows. A DataFrame's columns may be in any order.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets, spelt as in the training file.

        Returns
        -------
        float
            Accuracy, R², or for targets of mixed kinds their mean skill.
        """
        usual = {"classification": "accuracy", "regression": "r2", "multitask": SKILL}
        codes, outputs = self.target.encode(y), self._raw_outputs(X)
        check_consistent_length(codes, outputs)
        outputs = self.outputs.called(outputs, self.target.positive, self.threshold)
        # A class that training never saw counts as an error.
        known = slice(None) if self.outputs.task == "classification" else has_label(codes)
        return Metric(usual[self.outputs.task], self.outputs).of(codes[known], outputs[known])

    @property
    def classes_(self) -> Any:
        """The classes, as the training file spelt them."""
        if self.outputs.task == "regression":
            raise AttributeError("a regression has no classes")
        return self.target.classes if self.outputs.task == "multitask" else self.target.classes[0]

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The columns that the model reads."""
        return np.array(list(self.encoder.schema.kinds), dtype=object)

    @property
    def n_features_in_(self) -> int:
        """The number of columns that the model reads."""
        return len(self.encoder.schema.kinds)

    def __setstate__(self, state: dict[str, Any]) -> None:
        members = {"members_": unpacked(state["members_"])} if "members_" in state else {}
        super().__setstate__(state | members)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.target_tags.multi_output = len(self.outputs.widths) > 1
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        if self.outputs.task == "classification":
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        elif self.outputs.task == "regression":
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags

    def _check_fitted(self) -> None:
        if not hasattr(self, "members_"):  # scikit-learn's check takes as long as a member.
            check_is_fitted(self)

    def _raw_outputs(self, X: Any) -> np.ndarray:
        self._check_fitted()
        return blended_outputs(self, typed_columns(self.encoder.schema, X))


def blended_outputs(model: TunedModel, typed: Typed) -> np.ndarray:
    """The model's outputs for rows that are typed already, a block at a time."""
    columns, total = TypedColumns.of(typed), np.zeros((len(typed), sum(model.outputs.widths)))
    for place, encoder in enumerate(model.encoders_):
        members = [(member, weight) for member, weight, own in model.members_ if own == place]
        for rows, block in columns.blocks(max(_CELLS_A_BLOCK // max(encoder.width, 1), 1)):
            encoded, sums = encoder.encode(block), total[rows]
            for_networks = checked(encoded)
            for member, weight in members:
                inputs = for_networks if is_a_network(member) else encoded
                sums += weight * model.outputs.of(member, inputs)
    return total


def is_a_network(member: Any) -> bool:
    return isinstance(member.model if isinstance(member, RescaledModel) else member, FittedNetwork)


def numeric_targets(model: TunedModel) -> list[int]:
    """The positions of the numeric targets."""
    return [place for place, classes in enumerate(model.target.classes) if classes is None]


def check_intervals(model: TunedModel, level: float) -> None:
    """Refuse intervals that the model cannot give."""
    if not numeric_targets(model):
        raise InputError("prediction intervals are for numbers, and this model predicts classes.")
    if not (isinstance(level, int | float | np.floating) and 0 < level < 1):
        raise InputError(f"an interval's level lies between 0 and 1, such as 0.9, not {level!r}.")
    if not hasattr(model, "intervals_"):
        raise InputError(
            "this model has no prediction intervals. A study calibrates them as it ends, so a "
            "model lacks them after `fit`, before its run has ended, or if an earlier release "
            "made it. Run the study to its end, with more --trials if it has ended before."
        )


def interval_bounds(
    model: TunedModel, typed: Typed, outputs: np.ndarray, level: float
) -> tuple[np.ndarray, list[str]]:
    """The ends, of shape (rows, numeric targets, 2), and warnings about the level and the rows."""
    parts = model.outputs.by_target(outputs)
    ends = [
        bounds(calibration, typed, parts[place][:, 0], level)
        for calibration, place in zip(model.intervals_, numeric_targets(model), strict=True)
    ]
    warnings = dict.fromkeys(
        warning
        for each in model.intervals_
        for warning in (level_warning(each, level), missing_warning(each, typed))
    )
    return np.stack(ends, axis=1), list(filter(None, warnings))


def decided(model: TunedModel, outputs: np.ndarray) -> list[np.ndarray]:
    """Each target's predictions, from its part of the outputs."""
    target, layout = model.target, model.outputs
    parts = layout.by_target(layout.called(outputs, target.positive, model.threshold))
    return [
        part[:, 0] if classes is None else classes[part.argmax(axis=1)]
        for part, classes in zip(parts, target.classes, strict=True)
    ]
