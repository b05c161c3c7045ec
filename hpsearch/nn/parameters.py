"""Every hyperparameter that the networks share, with its default, limits and meaning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone

from hpsearch.nn import checks
from hpsearch.nn.augment import Augment, as_augment
from hpsearch.nn.checks import BELOW_ONE, COUNT, FLAG, NON_NEGATIVE, POSITIVE, one_of, parameter
from hpsearch.nn.kernels.records import ACTIVATIONS, Noise
from hpsearch.nn.scoring import is_scorer_name

FULL_BATCH_SOLVERS = ("lbfgs", "cg", "newton_cg", "barzilai_borwein")

MAX_LAYERS = 100
MAX_WEIGHTS = 100_000_000
MAX_WAVES = 1_000_000
MAX_BATCH_CELLS = 500_000_000

# These make the objective random or give it corners, and full-batch solvers can bear neither.
_ROUGH = (*Noise._fields, "augment", "l1", "max_norm", "norm_limit")
_MINI_BATCH_ONLY = ("weight_decay", "clip_norm", "scaling_rate", "embedding_size", "periodic")

_SIZES = checks.Allowed(
    "int or tuple of int",
    "a whole number from 1 up, or a list of them",
    lambda v: all(map(COUNT.accepts, v)) if checks.is_list(v) else COUNT.accepts(v),
)
_DIVISOR = checks.number("float > 1", "a number above 1", lambda v: v > 1)
_AUGMENT = checks.Allowed(
    "Augment, dict, callable or None",
    "None, an Augment, a dict of its settings or a function of (X, rng)",
    lambda v: v is None or isinstance(v, dict) or callable(v),
)
_SCORING = checks.Allowed(
    "str, callable or None",
    "None, a scorer, or a name from sklearn.metrics.get_scorer_names()",
    lambda v: v is None or callable(v) or (isinstance(v, str) and is_scorer_name(v)),
)
_DTYPE = checks.Allowed(
    "{'float32', 'float64'}",
    "float32 or float64",
    lambda v: not checks.is_list(v) and v in ("float32", "float64", np.float32, np.float64),
)
_SEED = checks.Allowed(
    "int, RandomState or None",
    "None, a whole number from 0 to 2**32 - 1, or a RandomState",
    lambda v: (
        isinstance(v, np.random.RandomState | None)
        or (isinstance(v, Integral) and 0 <= int(v) < 2**32)
    ),
)
_VERBOSE = FLAG._replace(accepts=lambda v: isinstance(v, Integral | np.bool_))


@dataclass(kw_only=True, eq=False, repr=False)
class Hyperparameters(BaseEstimator):
    """The constructor of every network."""

    hidden_layer_sizes: int | Sequence[int] = parameter(
        (128, 128), _SIZES, "The units in each hidden layer. `()` gives a linear model."
    )
    activation: str = parameter(
        "relu", one_of(*ACTIVATIONS), "The hidden units' activation function."
    )
    init: str = parameter(
        "auto",
        one_of("auto", "he", "lecun", "large"),
        "The variance of the Gaussian starting weights: 2/fan-in (`he`), 1/fan-in (`lecun`) or 1 "
        "(`large`, biases too). `auto` is `lecun`, except with ReLU, where it is `he` between "
        "hidden layers and 1/(3 fan-in) in the first and last.",
    )
    loss: str = parameter(
        "log_loss",
        one_of("log_loss", "binary_cross_entropy", "squared_error"),
        "The loss on classes. `log_loss` has softmax outputs; the others have a logistic unit for "
        "each class.",
    )

    scaling_rate: float = parameter(
        0.0,
        NON_NEGATIVE,
        "Learn a scale for each input, at this multiple of the learning rate, such as 6. With "
        "`weight_decay`, useless inputs fade.",
    )
    input_groups: Sequence[int] | None = parameter(
        None,
        checks.list_of("a list of whole numbers from 1 up", COUNT).or_none(),
        "The sizes of the groups that the inputs come in, in order, such as a category's one-hot "
        "columns or a number's piecewise-linear bins. With None, each input is on its own. A "
        "study sets it.",
    )
    embedding_size: int = parameter(
        0,
        checks.COUNT_OR_ZERO,
        "Pass each larger group of inputs, and each periodic embedding, through this many learnt "
        "numbers. 0 is no embedding.",
    )
    periodic: int = parameter(
        0,
        checks.COUNT_OR_ZERO,
        "A periodic embedding of this many cosines, cos 2π(f x + φ) with f and φ learnt, for each "
        "input x that is on its own and takes over two values.",
    )
    periodic_scale: float = parameter(
        1.0, POSITIVE, "The standard deviation of the periodic embeddings' first frequencies."
    )

    solver: str = parameter(
        "adam",
        one_of("sgd", "adam", *FULL_BATCH_SOLVERS),
        "`sgd` and `adam` learn from mini-batches. The others use the full batch, work in "
        "float64, and refuse noise, dropout, `augment`, `l1`, `weight_decay`, clipping, the norm "
        "bounds, scales and embeddings.",
    )
    learning_rate: float = parameter(
        3e-3, POSITIVE, "The step size η in the first epoch. `sgd` usually needs 0.01 to 0.3."
    )
    batch_size: int = parameter(
        64, COUNT, "The rows in a mini-batch. A short last batch is averaged over its own size."
    )
    momentum: float = parameter(0.9, BELOW_ONE, "The momentum μ of `sgd`, or Adam's β₁.")
    beta_2: float = parameter(0.999, checks.FRACTION, "Adam's β₂.")
    clip_norm: float | None = parameter(
        None,
        POSITIVE.or_none(),
        "Scale a batch's gradient down to this norm, over all layers, if it exceeds it.",
    )
    nesterovs_momentum: bool = parameter(False, FLAG, "Use Nesterov's momentum with `sgd`.")
    max_iter: int = parameter(
        30,
        COUNT,
        "The most epochs, or iterations of a full-batch solver, which usually needs hundreds.",
    )
    schedule: str = parameter(
        "cosine",
        one_of("constant", "plateau", "cosine"),
        "How the learning rate changes. `cosine` gives η (1 + cos(πt / `max_iter`)) / 2 after t "
        "epochs. `plateau` lowers it at each stall of the validation score or, without validation "
        "rows, of the training loss.",
    )
    plateau_divisor: float = parameter(
        2.0, _DIVISOR, "`plateau` divides the learning rate by this."
    )
    plateau_floor: float = parameter(
        1 / 128,
        checks.FRACTION,
        "`plateau` ends the fit at this fraction of the first learning rate.",
    )
    averaging: float = parameter(
        0.0,
        BELOW_ONE,
        "Validate and predict with a running average of the weights over about this share of the "
        "steps so far, such as 0.15. It blurs the exact zeros of `l1`. For mini-batch solvers "
        "only.",
    )
    tol: float = parameter(
        1e-4,
        NON_NEGATIVE,
        "The relative gain in score that counts as an improvement. Full-batch solvers also stop "
        "when no entry of the gradient is over it.",
    )

    l2: float = parameter(5e-4, NON_NEGATIVE, "Adds (l2 / 2) Σ w² to the mean loss.")
    weight_decay: float = parameter(
        0.0,
        NON_NEGATIVE,
        "Decoupled decay, as in AdamW: each step multiplies the weights by 1 − η `weight_decay`.",
    )
    l1: float = parameter(0.0, NON_NEGATIVE, "Adds l1 Σ abs(w) to the mean loss.")
    max_norm: float | None = parameter(
        None,
        POSITIVE.or_none(),
        "After each step, scale each unit's incoming weights down to this norm if they exceed it.",
    )
    norm_limit: float | None = parameter(
        None, POSITIVE.or_none(), "As `max_norm`, for all weights together."
    )

    dropout: float = parameter(
        0.0,
        BELOW_ONE,
        "The probability p of dropping a hidden unit for one row. The others are scaled by 1/(1 − "
        "p).",
    )
    dropout_schedule: str = parameter(
        "constant",
        one_of("constant", "cosine"),
        "With `cosine`, `dropout` falls to zero over `max_iter` epochs, as the learning rate does.",
    )
    input_dropout: float = parameter(0.0, BELOW_ONE, "As `dropout`, for the inputs.")
    input_noise: float = parameter(
        0.0, NON_NEGATIVE, "The standard deviation of Gaussian noise on the inputs in training."
    )
    hidden_noise: float = parameter(0.0, NON_NEGATIVE, "As `input_noise`, for the hidden units.")
    weight_noise: float = parameter(0.0, NON_NEGATIVE, "As `input_noise`, for the weights.")
    label_smoothing: float = parameter(
        0.0, BELOW_ONE, "The ε in y ← (1 − ε) y + ε/k, for k classes."
    )
    augment: Augment | dict[str, Any] | Callable[..., np.ndarray] | None = parameter(  # noqa: RUF009
        None,
        _AUGMENT,
        "Distorts each training row anew in every epoch. A dict holds `Augment`'s settings. A "
        "function takes `(X, rng)` and returns an array of the same shape.",
    )

    early_stopping: bool = parameter(
        False, FLAG, "Stop when the validation score stalls, and restore the best epoch."
    )
    n_iter_no_change: int = parameter(
        10, COUNT, "A stall is this many epochs without an improvement."
    )
    validation_fraction: float = parameter(
        0.1,
        checks.FRACTION,
        "The share of rows held out for `early_stopping`, by class, unless `X_val` is given.",
    )
    scoring: str | Callable[..., float] | None = parameter(  # noqa: RUF009
        None,
        _SCORING,
        "A scikit-learn scorer, or its name, for the validation rows. None is minus the loss, or "
        "`score` in a `MultiTaskNetwork`.",
    )

    reconstruction: float = parameter(
        0.0,
        NON_NEGATIVE,
        "The weight in the loss of a decoder that reconstructs the inputs. Above 0, unlabelled "
        "rows train too.",
    )
    warm_start: bool = parameter(
        False, FLAG, "Start from the last fit's weights, with a new schedule and no momentum."
    )
    dtype: Any = parameter("float32", _DTYPE, "The precision of the weights and inputs.")  # noqa: RUF009
    random_state: int | np.random.RandomState | None = parameter(  # noqa: RUF009
        None,
        _SEED,
        "Seeds the starting weights, the order of rows, the noise and the validation split.",
    )
    verbose: bool | int = parameter(False, _VERBOSE, "Print a line for each epoch.")

    def check_params(self) -> None:
        """Raise a ValueError that names any parameter, or pair of them, that cannot work."""
        checks.check_declared(self)
        if isinstance(augment := as_augment(self.augment), Augment):
            augment.check_params()
        check_size([1, *self._hidden_sizes, 1], batch_size=1)
        if self.reconstruction and not self._hidden_sizes:
            raise ValueError("reconstruction needs a layer to share; hidden_layer_sizes is empty.")
        if self.solver in FULL_BATCH_SOLVERS:
            for name in (*_ROUGH, *_MINI_BATCH_ONLY):
                if getattr(self, name):
                    why = ", which needs a smooth objective without noise or bounds"
                    raise ValueError(
                        f"{name} cannot be used with solver={self.solver!r}{why * (name in _ROUGH)}"
                        f". Unset {name}, or use sgd or adam."
                    )

    def set_params(self, **params: Any) -> Self:
        """Set parameters, as in scikit-learn.

        Parameters
        ----------
        **params
            New values. `augment__*` changes a copy of `augment`, made if there is none.

        Returns
        -------
        self
        """
        if any(name.startswith("augment__") for name in params):
            augment = as_augment(params.get("augment", self.augment)) or Augment()
            if not isinstance(augment, BaseEstimator):
                raise ValueError(f"augment__* cannot be set, because augment is {augment!r}.")
            params["augment"] = clone(augment)
        return super().set_params(**params)

    @property
    def _hidden_sizes(self) -> list[int]:
        return [int(size) for size in np.atleast_1d(self.hidden_layer_sizes)]

    def _groups(self, features: int) -> list[int]:
        if self.input_groups is None:
            return [1] * features
        if (total := sum(self.input_groups)) != features:
            raise ValueError(f"input_groups adds up to {total}, but X has {features} features.")
        return list(map(int, self.input_groups))


def check_size(sizes: list[int], batch_size: int) -> None:
    """Refuse a network that would exhaust the memory. `sizes` runs from inputs to outputs."""
    weights = sum(m * n for m, n in pairwise(sizes))
    if len(sizes) - 2 > MAX_LAYERS or weights > MAX_WEIGHTS:
        raise ValueError(
            f"hidden_layer_sizes gives {len(sizes) - 2} hidden layers and at least {weights:,} "
            f"weights; the limits are {MAX_LAYERS} and {MAX_WEIGHTS:,}."
        )
    if max(batch_size, 128) * sum(sizes) > MAX_BATCH_CELLS:
        raise ValueError(
            f"batch_size (counted as 128 or more) times the network's {sum(sizes):,} units is over "
            f"the limit of {MAX_BATCH_CELLS:,}. Lower batch_size or hidden_layer_sizes."
        )
