"""SearchCV. Pickled searches name this module, so the class stays here."""

import os
from contextlib import nullcontext
from copy import deepcopy
from numbers import Integral, Real
from pathlib import Path
from time import perf_counter
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, check_random_state, get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from hpsearch.errors import InputError, did_you_mean
from hpsearch.listener import Listener
from hpsearch.nn import ensure_compiled
from hpsearch.search.coordinator import SearchPlan
from hpsearch.search.records import memory_study
from hpsearch.searchcv.epochs import EpochCrossValidation
from hpsearch.searchcv.folder import DIRECTION, stored_in
from hpsearch.searchcv.objective import CrossValidation
from hpsearch.searchcv.sample import Sample, by_rows
from hpsearch.searchcv.scorers import SINGLE, Scorers
from hpsearch.searchcv.search import run_trials
from hpsearch.searchcv.space import Candidates
from hpsearch.searchcv.table import cv_results
from hpsearch.spec import defaults
from hpsearch.spec.search import SearchSpec
from hpsearch.spec.source import validated
from hpsearch.spec.space import Params
from hpsearch.views.progress import TerminalListener


def _delegated(method: str) -> Any:
    """The best estimator's method, which the search has only if that has it."""

    def is_available(search: "SearchCV") -> bool:
        search._require_refit(method)
        return hasattr(getattr(search, "best_estimator_", search.estimator), method)

    def call(self: "SearchCV", X: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.best_estimator_, method)(X)

    call.__name__, call.__doc__ = method, f"`{method}` of the best estimator."
    return available_if(is_available)(call)


class SearchCV(MetaEstimatorMixin, BaseEstimator):
    """A search with pruning that stands in for scikit-learn's `RandomizedSearchCV`.

    `space` maps parameter names to lists, SciPy distributions or a study file's ranges.
    `param_distributions` and `n_iter` are other names for `space` and `trials`. With `out`, a
    folder, trials are stored and a later `fit` goes on from them. docs/searchcv.md has the rest.
    """

    def __init__(
        self,
        estimator: Any,
        space: Any = None,
        *,
        sampler: str = "tpe",
        pruner: str | dict[str, Any] | None = "median",
        trials: int | None = None,
        timeout: float | str | None = None,
        cv: Any = None,
        scoring: Any = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        reproducible: bool = False,
        refit: Any = True,
        out: str | os.PathLike[str] | None = None,
        verbose: int = 0,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        param_distributions: Any = None,
        n_iter: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.space = space
        self.sampler = sampler
        self.pruner = pruner
        self.trials = trials
        self.timeout = timeout
        self.cv = cv
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.reproducible = reproducible
        self.refit = refit
        self.out = out
        self.verbose = verbose
        self.error_score = error_score
        self.return_train_score = return_train_score
        self.param_distributions = param_distributions
        self.n_iter = n_iter

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Search, then refit. `groups` goes to the splitter, and the rest to the estimator."""
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        try:
            self._fit(X, y, params)
        except InputError as error:
            message = str(error).replace("--out", "`out`")
            error.args = (f"{error.key}: {message}" if error.key else message,)
            raise
        return self

    def score(self, X: Any, y: Any = None, **params: Any) -> float:
        """The best estimator's score by the scorer that the search maximised."""
        self._require_refit("score")
        check_is_fitted(self)
        if get_config()["enable_metadata_routing"]:
            params = process_routing(self, "score", **params).scorer.score
        return self._scorers().guiding_score(self.best_estimator_, X, y, params)

    predict = _delegated("predict")
    predict_proba = _delegated("predict_proba")
    predict_log_proba = _delegated("predict_log_proba")
    decision_function = _delegated("decision_function")
    score_samples = _delegated("score_samples")
    transform = _delegated("transform")
    inverse_transform = _delegated("inverse_transform")

    @property
    def classes_(self) -> Any:
        return self.best_estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        return int(self.best_estimator_.n_features_in_)

    @property
    def feature_names_in_(self) -> Any:
        return self.best_estimator_.feature_names_in_

    def get_metadata_routing(self) -> MetadataRouter:
        scoring = MethodMapping().add(caller="fit", callee="score")
        return (
            MetadataRouter(owner=self)
            .add(
                estimator=self.estimator,
                method_mapping=MethodMapping().add(caller="fit", callee="fit"),
            )
            .add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
            .add(
                scorer=check_scoring(self.estimator, self.scoring),
                method_mapping=scoring.add(caller="score", callee="score"),
            )
        )

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), deepcopy(get_tags(self.estimator))
        tags.estimator_type = inner.estimator_type
        tags.input_tags, tags.target_tags = inner.input_tags, inner.target_tags
        tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        tags.transformer_tags = inner.transformer_tags
        return tags

    def _fit(self, X: Any, y: Any, params: Params) -> None:
        if not (self.error_score == "raise" or isinstance(self.error_score, Real)):
            raise InputError("must be a number or 'raise'.", "error_score")
        space, seed = self._either("space", "param_distributions"), self._seed()
        objective = self._objective(X, y, params, space, seed)
        candidates = objective.candidates
        plan = SearchPlan(
            candidates.space, self._search(objective), DIRECTION, seed, objective.steps
        )
        given = {"space": space, "scoring": self.scoring}
        trials = run_trials(
            objective,
            plan,
            stored_in(Path(self.out).expanduser(), objective, given) if self.out else nullcontext(),
            TerminalListener() if self.verbose else Listener(),
            stop_at_failure=self.error_score == "raise",
        )

        failed_score = np.nan if isinstance(self.error_score, str) else self.error_score
        results = cv_results(trials, candidates, failed_score)
        names = [key.removeprefix("rank_test_") for key in results if key.startswith("rank_test_")]
        guide = objective.scorers.guide(dict.fromkeys(names))
        best = self._best_index(results, guide)
        if self.refit:
            began = perf_counter()
            self.best_estimator_ = objective.sample.fit(objective.build(trials[best].params))
            self.refit_time_ = perf_counter() - began
        self.cv_results_, self.best_index_ = results, best
        self.best_params_ = results["params"][best]
        self.best_score_ = float(results[f"mean_test_{guide}"][best])
        self.scorer_, self.multimetric_ = objective.scorers.functions, names != [SINGLE]
        self.n_splits_ = len(objective.splits)
        self.study_ = memory_study(trials, candidates.space, DIRECTION)

    def _objective(self, X: Any, y: Any, params: Params, space: Any, seed: int) -> CrossValidation:
        tags = get_tags(self.estimator)
        if y is None and tags.target_tags.required:
            name = type(self.estimator).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        X, y = indexable(X, y)
        if tags.input_tags.pairwise and np.shape(X)[:1] != np.shape(X)[1:]:
            raise ValueError(f"X must be a square kernel or distance matrix, not {np.shape(X)}.")
        to_fit, to_split, to_score = self._route({name: by_rows(params[name]) for name in params})
        splitter = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        splits = list(splitter.split(X, y, **to_split))
        if not splits:
            raise InputError("it gives no folds. An iterator serves for one `fit` only.", "cv")
        objective = CrossValidation(
            estimator=self.estimator,
            candidates=Candidates(space, self.estimator.get_params()),
            sample=Sample(X, y, to_fit, to_score, tags.input_tags.pairwise),
            splits=splits,
            scorers=self._scorers(),
            seed=None if self.random_state is None else seed,
            scores_training=bool(self.return_train_score),
        )
        _check_names(objective)
        if not EpochCrossValidation.suits(objective):
            return objective
        ensure_compiled(lambda: None)
        return EpochCrossValidation(**vars(objective))

    def _route(self, params: Params) -> tuple[Params, Params, Params]:
        """The arguments for the estimator, the splitter and the scorer."""
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **params)
            return dict(routed.estimator.fit), routed.splitter.split, dict(routed.scorer.score)
        groups, weights = params.pop("groups", None), params.get("sample_weight")
        return params, {"groups": groups}, {} if weights is None else {"sample_weight": weights}

    def _search(self, objective: CrossValidation) -> SearchSpec:
        written = {
            "sampler": self.sampler,
            "pruner": self.pruner,
            "trials": self._either("trials", "n_iter"),
            "timeout": self.timeout,
            "reproducible": self.reproducible,
            "workers": 1 if self.n_jobs is None else effective_n_jobs(self.n_jobs),
        }
        warmup = defaults.WARMUP_FOLDS
        if isinstance(objective, EpochCrossValidation):
            warmup = defaults.warmup_epochs(objective.steps, is_averaged=False)
        return defaults.search(validated(SearchSpec, written), warmup)

    def _scorers(self) -> Scorers:
        return Scorers(self.estimator, self.scoring, self.refit)

    def _seed(self) -> int:
        rng = check_random_state(self.random_state)
        is_whole = isinstance(self.random_state, Integral)
        return int(self.random_state if is_whole else rng.randint(2**31))  # type: ignore[arg-type]

    def _either(self, ours: str, theirs: str) -> Any:
        """The value of a parameter that also goes by scikit-learn's name."""
        value, other = getattr(self, ours), getattr(self, theirs)
        if value is not None and other is not None:
            raise InputError(f"this is another name for `{ours}`. Give one of them.", theirs)
        return other if value is None else value

    def _best_index(self, results: dict[str, Any], guide: str) -> int:
        if not callable(self.refit):
            return int(results[f"rank_test_{guide}"].argmin())
        index = self.refit(results)
        if not isinstance(index, Integral) or not 0 <= int(index) < len(results["params"]):
            raise InputError(f"must return the index of a candidate, not {index!r}.", "refit")
        return int(index)

    def _require_refit(self, method: str) -> None:
        if not self.refit:
            raise AttributeError(f"`{method}` needs the best estimator, and refit is False.")


def _check_names(objective: CrossValidation) -> None:
    known = objective.estimator.get_params()
    for plain in objective.candidates.space.examples():
        try:
            objective.build(plain)
        except ValueError:
            meant = objective.candidates.meant(plain)
            for name in meant:
                if name not in known and not any(name.startswith(f"{each}__") for each in meant):
                    message = f"there is no such parameter. {did_you_mean(name, known)}"
                    raise InputError(message, f"space.{name}") from None
            raise
