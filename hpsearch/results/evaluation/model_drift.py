"""Drift by what a model holds, for a run that has no reference: an older one, or a fallback."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from hpsearch.data.columns.hashing import are_among
from hpsearch.data.encoders.table import TableEncoder
from hpsearch.data.piecewise import bin_height
from hpsearch.data.rows import Rows
from hpsearch.model.tuned import TunedModel
from hpsearch.results.evaluation.drift import (
    FALSE_ALARMS,
    Drift,
    Reference,
    Shares,
    drift_in,
    named_columns,
)
from hpsearch.spec.dimensions import show

_SHARE_IN_A_FOLD = 0.6
"""The least share of a table's rows that an encoder is taken to have learnt."""
_ROWS_FOR_BINS = 1000
_MOST_DEVIATIONS, _LEAST_SHIFT = 4.0, 0.3
_Rows = tuple[float, float]
"""How many independent rows the training values are worth, and the new ones."""


def drift_by_the_model(
    model: TunedModel, table_rows: int, test: Rows | None, new: Rows
) -> Iterator[Drift]:
    """The targets against the `test` rows', unseen levels, and numbers that have moved."""
    encoder, schema = model.encoders_[0], model.encoder.schema
    if test is not None:
        bare = replace(schema, kinds={})
        targets = dict(named_columns(new, bare, model.target))
        yield from Reference.of(test, bare, model.target).drift(targets, new.groups)
    # Each group counts as one row, here and in training.
    worth = 1 if new.groups is None else len(np.unique(new.groups)) / len(new)
    trained, level = _SHARE_IN_A_FOLD * table_rows * worth, FALSE_ALARMS / (len(schema.kinds) + 1)
    for name in sorted(schema.levels.keys() - {*schema.many_levels}):
        values, known = new.X[name].values, schema.levels[name]
        share = np.append(~are_among(values.categories, known), False)[values.codes].mean()
        # At worst, nearly all the levels had one row each.
        old = Shares(np.array([min(len(known) / trained, 1)]), trained)
        now = Shares(np.array([share]), worth * len(new))
        if share > old.values[0] and old.largest_change(now, level) is not None:
            yield Drift(column=name, evidence=f"new values in {share:.1%} of the rows")
    find = _moved_bins if encoder.numeric == "piecewise" else _moved_mean
    numeric = [] if schema.image_shape else schema.encoded_as("numeric", "boolean")
    for place, name in enumerate(numeric):
        if len(numbers := (cells := new.X[name].to_numpy(float))[np.isfinite(cells)]):
            yield from find(encoder, place, name, numbers, (trained, worth * len(numbers)), level)


def _moved_mean(
    encoder: TableEncoder, place: int, name: str, values: Any, rows: _Rows, level: float
) -> list[Drift]:
    mean, scale = encoder.mean_[place], encoder.scale_[place]
    # Clipped, so that an outlier is no drift.
    shift = abs(((values - mean) / scale).clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS).mean())
    noise = -ndtri(level / 10) * math.sqrt(1 / rows[0] + 1 / rows[1])
    evidence = f"a mean of {show(float(values.mean()))}, against {show(float(mean))}"
    return [Drift(column=name, evidence=evidence)] if shift > max(noise, _LEAST_SHIFT) else []


def _moved_bins(
    encoder: TableEncoder, place: int, name: str, values: Any, rows: _Rows, level: float
) -> list[Drift]:
    if len(edges := encoder.piecewise_.edges_[place]) < 2:
        return []
    means = encoder.piecewise_.ramp_means_[place] / bin_height(len(edges) - 1)
    bins = ((values[:, None] - edges[:-1]) / np.diff(edges)).clip(0, 1).mean(axis=0)
    subjects = [f"above about {show(float(each))}" for each in (edges[:-1] + edges[1:]) / 2]
    old = Shares(means.clip(0, 1), min(rows[0], _ROWS_FOR_BINS))
    return drift_in(name, subjects, old, Shares(bins, rows[1]), level / len(bins))
