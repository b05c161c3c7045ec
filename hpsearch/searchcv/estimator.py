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
from sklearn.utils.validation import check_is_fitted

from hpsearch.nn import ensure_compiled
from hpsearch.report.progress import TerminalListener
from hpsearch.search.listener import Listener
from hpsearch.search.plan import SearchPlan
from hpsearch.search.storage.records import memory_study
from hpsearch.searchcv.delegation import BestEstimatorMixin
from hpsearch.searchcv.epochs import EpochCrossValidation
from hpsearch.searchcv.folder import DIRECTION, OBJECTIVES, stored_in
from hpsearch.searchcv.objective import CrossValidation, Sample, by_rows
from hpsearch.searchcv.scorers import SINGLE, Scorers
from hpsearch.searchcv.search import run_trials
from hpsearch.searchcv.space import Candidates, without_guesses
from hpsearch.searchcv.table import RefitIndexError, RefitTypeError, cv_results, warn_of_failures
from hpsearch.spec import defaults
from hpsearch.spec.search import SearchSpec
from hpsearch.spec.source import validated
from hpsearch.spec.space import Params
from hpsearch.utils.errors import InputError


class SearchCV(BestEstimatorMixin, MetaEstimatorMixin, BaseEstimator):
    """A Bayesian search with pruning that replaces scikit-learn's `RandomizedSearchCV`.

    Parameters
    ----------
    estimator : estimator
        Any scikit-learn estimator or Pipeline.
    space : dict or list of dict, default=None
        Maps each parameter's name to a list of choices, a SciPy or Optuna distribution,
        or a range such as `{"low": 1e-4, "high": 1, "scale": "log"}`, which may have a `"guess"`.
    require : str or list of str, default=None
        Rules that every candidate meets, such as `"min_samples_leaf < min_samples_split"`.
    sampler : {'auto', 'gp', 'tpe', 'random', 'grid'}, default='auto'
        How candidates are chosen. None is repeated.
    pruner : {'median', 'hyperband'}, dict or None, default='median'
        How poor candidates are stopped early. A dict has `name`, `startup` and `warmup`.
    trials : int, default=None
        The number of candidates. None is 60, a grid's size, or no limit under a `timeout`.
    timeout : float or str, default=None
        Seconds for the search, or text such as "10m".
    target : float, default=None
        Stop once a candidate's mean score is at least this.
    cv : int, splitter or iterable, default=None
        The folds, as in scikit-learn. They are drawn once, for all candidates.
    scoring : str, callable, list or dict, default=None
        As in scikit-learn. Of several scores, the search maximises the one that `refit`
        names, or else the first.
    n_jobs : int, default=None
        Candidates at a time, each in its own process. None is 1, and -1 is all cores.
    random_state : int or RandomState, default=None
        Seeds the sampler, and each estimator whose own `random_state` is None.
    reproducible : bool, default=False
        Give the same candidates whatever `n_jobs` is.
    refit : bool, str or callable, default=True
        Fit the best candidate on all rows. A function picks its index from `cv_results_`,
        and turns pruning off.
    out : str or path, default=None
        A folder in which trials are stored, and from which a later `fit` resumes.
    verbose : int, default=0
        Show progress on standard error.
    error_score : float or 'raise', default=nan
        The score of a fold on which fitting or scoring fails.
    return_train_score : bool, default=False
        Score the training rows too.
    param_distributions : dict or list of dict, default=None
        scikit-learn's name for `space`.
    n_iter : int, default=None
        scikit-learn's name for `trials`.
    pre_dispatch : int or str, default='2*n_jobs'
        Ignored. A candidate starts only when a process is free.

    Attributes
    ----------
    cv_results_ : dict of ndarray
        scikit-learn's columns, and `state`, `last_step` and `last_score`.
    best_index_, best_params_, best_score_ : int, dict, float
        The best candidate's row in `cv_results_`, its settings and its mean score.
    best_estimator_, refit_time_ : estimator, float
        With `refit`, that candidate fitted on all rows, and the seconds that this took.
    scorer_, multimetric_ : callable or dict, bool
        The scorer or scorers, and whether there are several scores.
    n_splits_ : int
        The number of folds.
    stopped_by_ : str or None
        'budget', 'timeout', 'target' or 'exhausted'. None if candidates kept failing.
    study_ : optuna.Study
        The trials, in memory, for `optuna.visualization`.
    classes_, n_features_in_, feature_names_in_
        Those of `best_estimator_`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> from hpsearch import SearchCV
    >>> search = SearchCV(SVC(), {"C": [0.001, 1], "gamma": [0.5]}, random_state=0)
    >>> search.fit(*load_iris(return_X_y=True)).best_params_
    {'C': 1, 'gamma': 0.5}
    """

    # A search that was pickled before these parameters existed lacks them.
    require: str | list[str] | None = None
    target: float | None = None

    def __init__(
        self,
        estimator: Any,
        space: Any = None,
        *,
        require: str | list[str] | None = None,
        sampler: str = "auto",
        pruner: str | dict[str, Any] | None = "median",
        trials: int | None = None,
        timeout: float | str | None = None,
        target: float | None = None,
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
        pre_dispatch: int | str = "2*n_jobs",
    ) -> None:
        self.estimator = estimator
        self.space = space
        self.require = require
        self.sampler = sampler
        self.pruner = pruner
        self.trials = trials
        self.timeout = timeout
        self.target = target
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
        self.pre_dispatch = pre_dispatch

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Search, then refit the best candidate.

        Parameters
        ----------
        X, y : array-like
            Rows and targets, in any form that the estimator takes.
        **params
            `groups` goes to the splitter, `sample_weight` to the estimator and the scorer, and
            the rest to the estimator. With metadata routing on, each goes where it is requested.

        Returns
        -------
        self
        """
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
        """Score the best estimator.

        Parameters
        ----------
        X, y : array-like
            Rows and targets, in any form that the estimator takes.
        **params
            Passed to the scorer.

        Returns
        -------
        float
            The score that the search maximised.
        """
        self._require_refit("score")
        check_is_fitted(self)
        if get_config()["enable_metadata_routing"]:
            params = process_routing(self, "score", **params).scorer.score
        # As in scikit-learn, weights given here count even if the scorer declines them in `fit`.
        weights = {name: params[name] for name in params if name == "sample_weight"}
        return self._scorers().guiding_score(self.best_estimator_, X, y, params, weights)

    def get_metadata_routing(self) -> MetadataRouter:
        """Say how metadata reaches the estimator, the splitter and the scorers."""
        fitting = MethodMapping().add(caller="fit", callee="fit")
        splitting = MethodMapping().add(caller="fit", callee="split")
        scoring = MethodMapping().add(caller="fit", callee="score")
        scoring.add(caller="score", callee="score")
        return (
            MetadataRouter(owner=self)
            .add(estimator=self.estimator, method_mapping=fitting)
            .add(splitter=self.cv, method_mapping=splitting)
            .add(scorer=check_scoring(self.estimator, self.scoring), method_mapping=scoring)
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
        searched = objective.candidates.space
        plan = SearchPlan(searched, self._search(objective), OBJECTIVES, seed, objective.steps)
        given = {"space": without_guesses(space), "scoring": self.scoring}
        trials, ending = run_trials(
            objective,
            plan,
            stored_in(Path(self.out).expanduser(), objective, given) if self.out else nullcontext(),
            TerminalListener() if self.verbose else Listener(),
        )

        results = cv_results(trials, objective)
        warn_of_failures(trials, results, len(objective.splits), objective.failed_score)
        names = [key.removeprefix("rank_test_") for key in results if key.startswith("rank_test_")]
        guide = objective.scorers.guide(names)
        best = self._best_index(results, guide)
        if self.refit:
            began = perf_counter()
            self.best_estimator_ = objective.sample.fit(objective.build(trials[best].params))
            self.refit_time_ = perf_counter() - began
        self.cv_results_, self.best_index_ = results, best
        self.best_params_ = results["params"][best]
        self.best_score_ = float(results[f"mean_test_{guide}"][best])
        self.scorer_ = objective.scorers.functions
        self.multimetric_ = isinstance(self.scorer_, dict) or names != [SINGLE]
        self.n_splits_ = len(objective.splits)
        self.stopped_by_ = ending and ending.value
        self.study_ = memory_study(trials, searched, DIRECTION)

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
            candidates=Candidates(
                space, self.estimator.get_params(), type(self.estimator), self.require
            ),
            sample=Sample(X, y, to_fit, to_score, tags.input_tags.pairwise),
            splits=splits,
            scorers=self._scorers(),
            seed=None if self.random_state is None else seed,
            scores_training=bool(self.return_train_score),
            error_score=self.error_score,
        )
        objective.check_names()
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
            # A function that chooses among the candidates needs the scores of them all.
            "pruner": None if callable(self.refit) else self.pruner,
            "trials": self._either("trials", "n_iter"),
            "timeout": self.timeout,
            "target": self.target,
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
            kind = RefitIndexError if isinstance(index, Integral) else RefitTypeError
            raise kind(f"must return the index of a candidate, not {index!r}.", "refit")
        return int(index)
