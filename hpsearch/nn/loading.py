"""Which compiled functions a network needs, and having them compiled ahead of a fit."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from hpsearch.nn.kernels import (
    epoch,
    factors,
    lookup,
    losses,
    passes,
    product,
    rng,
    units,
    update,
    waves,
)
from hpsearch.nn.kernels.compiling import Compiled, load_all
from hpsearch.nn.kernels.records import SOFTMAX, Noise, OptimizerSettings

# In each group, the slowest to compile come first.
SCORING = (
    epoch.run_rows,
    passes.forward,
    product.dense_product,
    product.sparse_product,
    product.multiply,
    losses.gather_targets,
    units.rectify,
    product.transpose,
    epoch.gather_inputs,
)
LEARNING = (passes.update, update.descend, passes.backward, update.measure, rng.shuffle)
LOOKUP = (
    lookup.list_rows,
    lookup.fill_table,
    lookup.sum_listed,
    lookup.lookup_gradient,
    lookup.list_columns,
)
WAVES = (waves.add_waves, waves.update_waves, waves.pass_to_waves)

_SINGLE = np.dtype(np.float32)
_BASIC = (*SCORING[:3], losses.softmax_head, *LEARNING, *SCORING[3:])
_FOR_TABLES = (*LOOKUP, losses.unitwise_head, units.add_noise)
_FOR_SOME_TRIALS = (factors.update_factors, *WAVES, units.activate)
"""The first trial does not wait for these: a worker compiles them when it meets the need."""


def for_layers(front: Any, keeps_slopes: bool) -> list[Compiled]:
    needs = {
        SCORING: True,
        LOOKUP: front["lookup"]["most_bases"],
        WAVES: front["waves"]["count"],
        (factors.update_factors,): front["factors"]["table"],
        (units.activate,): keeps_slopes,
    }
    return [function for group, is_needed in needs.items() if is_needed for function in group]


def for_heads(kinds: Iterable[int]) -> list[Compiled]:
    return [losses.softmax_head if kind == SOFTMAX else losses.unitwise_head for kind in kinds]


def for_learning(optimizer: OptimizerSettings, noise: Noise) -> list[Compiled]:
    needs = {
        update.bound_weights: optimizer.max_norm or optimizer.norm_limit,
        passes.clip: optimizer.clip_norm,
        units.add_noise: noise.input_noise or noise.hidden_noise or noise.weight_noise,
        units.drop: noise.input_dropout,
        passes.perturb_weights: noise.weight_noise,
    }
    return [*LEARNING, *(function for function, is_needed in needs.items() if is_needed)]


def is_compiled() -> bool:
    """Whether a plain classifier in float32 would compile nothing. Asking compiles nothing."""
    return all(function.is_ready(_SINGLE) for function in _BASIC)


def ensure_compiled(notify: Callable[[], None]) -> None:
    """Compile what a default study needs, unless it is on disk, calling `notify` first if so."""
    needed = (*_BASIC, *_FOR_TABLES, *_FOR_SOME_TRIALS)
    if missing := [each for each in needed if not each.is_ready(_SINGLE)]:
        notify()
        load_all(missing, _SINGLE)


def load_usual(dtype: str, for_tables: bool) -> None:
    """Bring what a default study needs into this process, compiling a share of it if need be."""
    load_all([*_BASIC, *_FOR_TABLES * for_tables], np.dtype(dtype))
