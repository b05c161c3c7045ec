"""A network laid out in one block of memory, as the kernels want it."""

import math
from collections.abc import Sequence
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtri
from threadpoolctl import ThreadpoolController

from hpsearch.nn import loading
from hpsearch.nn.backprop import Weights
from hpsearch.nn.embeddings import Group
from hpsearch.nn.heads import Head, placed
from hpsearch.nn.kernels import records
from hpsearch.nn.kernels.compiling import load_all
from hpsearch.nn.kernels.epoch import run_rows
from hpsearch.nn.kernels.records import Noise, OptimizerSettings
from hpsearch.nn.kernels.team import run_together
from hpsearch.nn.kernels.vectors import LANES, QUANTILES
from hpsearch.nn.memory_plan import (
    PREDICTION_BATCH,
    MemoryPlan,
    aligned_zeros,
    round_up,
    strip_height,
    workspace_cells,
)
from hpsearch.nn.rows import CHUNK_CELLS, IndexedRows

# A thread is worth having for this many rows of a batch, and this many multiplications forwards.
_THREAD_ROWS, _THREAD_WORK = 8, 2**22
# A kernel cannot be interrupted, so one call does about this many multiplications.
_WORK_PER_CALL = 2**31
_NO_OPTIMIZER, _NO_NOISE = OptimizerSettings(), Noise()
_SAMPLED_ROWS = 256
_ROWS_A_BASE = 16
_FEWEST_INPUTS = 16
# A large offset would cancel against its span, and take the small terms' digits with it.
_LARGEST_OFFSET = 4.0
# Lists hold their places as floats, which count exactly this far. It bounds their memory too.
_MOST_CELLS = 2**24
# Costs for each unit of the first layer, where a cell of a dense product is 1.
_ENTRY_COST, _SKIPPING_COST, _TABLE_COST = 2.5, 1.6, 6.0


class PackedNetwork:
    """Weights, the solver's state and room for one batch.

    Rows are padded with zeros to whole vectors. Padding gets no gradient, so it stays zero.
    """

    def __init__(
        self,
        weights: Weights,
        activation: str,
        dtype: np.dtype,
        batch_size: int,
        *,
        moments: int = 0,
        noise: Noise = _NO_NOISE,
        inputs: IndexedRows | None = None,
        waves: np.ndarray | None = None,
        groups: Sequence[Group] = (),
    ) -> None:
        """Lay it out. The first layer is a lookup if the `inputs` to learn from suit one.

        The first layer's last rows are those of the `waves`. The `groups` replace all its rows.
        """
        self.batch_size, self.noise = batch_size, noise
        self._activation = records.ACTIVATIONS[activation]
        self._sizes = [len(weights[0]) - 1, *(layer.shape[1] for layer in weights)]
        keeps_slopes = activation != "relu" or noise.hidden_noise > 0
        wave_count = 0 if waves is None else waves.shape[1]
        plan = MemoryPlan(self._sizes, wave_count, groups, batch_size, moments)
        if noise.weight_noise:
            plan.add_noisy_weights()
        plan.add_batch(keeps_slopes)
        form = None
        if inputs and not wave_count:
            form = lookup_form(inputs, batch_size, strip_height(batch_size), noise)
        self.looks_up = form is not None
        if self.looks_up:
            plan.add_lookup(bases_for(batch_size, noise))
        self._layers, self._front = plan.layers, plan.front
        self._scoring_layers = self._layers.copy()
        self._scoring_layers["seen"] = self._layers["weights"]
        self._block = aligned_zeros(plan.end, dtype)
        load_all(loading.for_layers(self._front[0], keeps_slopes), dtype)
        self.threads = _count_threads(plan.shown, batch_size)
        workspaces = aligned_zeros(self.threads * workspace_cells(self._layers, batch_size), dtype)
        self._workspaces = workspaces.reshape(self.threads, -1)
        self._normal = _normal_quantiles(dtype)
        self._no_predictions = np.empty((0, 0), dtype)
        self.parameters = self._block[: plan.shown]
        # What only the solver needs: the factors, and the moments of all that is learnt.
        self.solver_state = self._block[plan.shown : plan.learnt * (1 + moments)]

        self.coefs, self.intercepts = [], []
        for below, layer in pairwise(self._layers):
            padded = self._matrix(layer["weights"], below["width"] + 1, layer["stride"])
            self.coefs.append(padded[: below["units"], : layer["units"]])
            self.intercepts.append(padded[-1, : layer["units"]])
        self.load(weights)
        if form is not None:
            self._load_form(form)
        if waves is not None:
            fixed, learnt = self._wave_rows()
            fixed[:], learnt[:] = waves[:2], waves[2:]
        if groups:
            self._load_groups(groups)

    @property
    def waves(self) -> np.ndarray | None:
        """A copy, as in `waves_`."""
        return np.vstack(self._wave_rows()) if self._front[0]["waves"]["count"] else None

    def load(self, weights: Weights) -> None:
        for coef, intercept, layer in zip(self.coefs, self.intercepts, weights, strict=True):
            coef[:], intercept[:] = layer[:-1], layer[-1]

    def rows_per_call(self, batch_size: int, copied: bool) -> int:
        """Whole batches: few enough for Ctrl-C to be heard, and for a dense copy to be small."""
        rows = self.threads * _WORK_PER_CALL // len(self.parameters)
        if copied:
            rows = min(rows, CHUNK_CELLS // self._sizes[0])
        return max(1, rows // batch_size) * batch_size

    def learn(
        self,
        rows: IndexedRows,
        heads: np.ndarray,
        optimizer: OptimizerSettings,
        key: int,
        steps_done: int,
    ) -> tuple[float, float, float]:
        """Take a step for each batch of dense rows. Returns the summed loss, Σ w² and Σ |w|."""
        load_all(loading.for_learning(optimizer, self.noise), self._block.dtype)
        return self._run(
            self._layers, heads, rows, self.batch_size, self._no_predictions, optimizer, self.noise,
            key, steps_done,
        )  # fmt: skip

    def evaluate(self, rows: IndexedRows, heads: np.ndarray) -> tuple[np.ndarray, float]:
        """The outputs of `heads`, side by side, and their mean loss if the rows have targets."""
        layers, units = self._scoring_layers, sum(heads["units"].tolist())
        layers["width"][-1] = round_up(units, LANES)  # A decoder's units come last: skip them.
        outputs = np.empty((len(rows.index), units), self._block.dtype)
        copied, done, loss = sparse.issparse(rows.X), 0, 0.0
        for chunk in rows.chunks(self.rows_per_call(PREDICTION_BATCH, copied)):
            chunk = chunk.dense_copy() if copied else chunk
            out = outputs[done : done + len(chunk.index)]
            loss += self._run(layers, heads, chunk, PREDICTION_BATCH, out)[0]
            done += len(out)
        return outputs, loss / done

    def _matrix(self, start: int, rows: int, stride: int) -> np.ndarray:
        return self._block[start : start + rows * stride].reshape(rows, stride)

    def _load_form(self, form: np.ndarray) -> None:
        lookup = self._front[0]["lookup"]
        padded = self._matrix(lookup["form"], len(form), lookup["stride"])
        padded[records.SPAN] = 1
        padded[:, : form.shape[1]] = form

    def _wave_rows(self) -> list[np.ndarray]:
        waves = self._front[0]["waves"]
        starts, stride = (waves["fixed"], waves["learnt"]["weights"]), waves["learnt"]["stride"]
        return [self._matrix(start, 2, stride)[:, : waves["count"]] for start in starts]

    def _load_groups(self, groups: Sequence[Group]) -> None:
        factors, (inputs, units) = self._front[0]["factors"], self._sizes[:2]
        own, shared = factors["embeddings"], factors["shared"]
        table = self._matrix(factors["table"], inputs, records.GROUP_FIELDS)
        E = self._matrix(own["weights"], inputs, own["stride"])
        V = self._matrix(shared["weights"], sum(len(g.shared) for g in groups), shared["stride"])
        first = place = 0
        for group in groups:
            size, rank = group.embeddings.shape
            rows = slice(first, first + size)
            table[rows] = first, first + size - 1, rank, place, group.rate
            E[rows, :rank], V[place : place + rank, :units] = group.embeddings, group.shared
            self.coefs[0][rows] = group.embeddings @ group.shared
            first, place = first + size, place + rank

    def _run(
        self,
        layers: np.ndarray,
        heads: np.ndarray,
        rows: IndexedRows,
        batch_size: int,
        predictions: np.ndarray,
        optimizer: OptimizerSettings = _NO_OPTIMIZER,
        noise: Noise = _NO_NOISE,
        key: int = 0,
        steps_done: int = 0,
    ) -> tuple[float, float, float]:
        dtype = self._block.dtype
        load_all(loading.for_heads(heads["kind"].tolist()), dtype)
        work = partial(
            run_rows[dtype], self._block, layers, self._front, heads, self._activation,
            rows.X, rows.targets, rows.weights, rows.index, batch_size,
            predictions, optimizer, noise, self._normal, key, steps_done, self._workspaces,
        )  # fmt: skip
        loss, squares, sizes = map(sum, zip(*run_together(self.threads, work), strict=True))
        return loss, squares, sizes


def pack_heads(heads: Sequence[Head]) -> np.ndarray:
    kinds, sources = records.KINDS, records.SOURCES
    packed = [
        (kinds[kind], sources[source], units.start, count, columns.start, weight, smoothing)
        for (kind, source, count, weight, smoothing), units, columns in placed(heads)
    ]
    return np.array(packed, records.HEAD)


def _count_threads(weights: int, batch_size: int) -> int:
    """The threads that pay, within the limits that a user or a caller set on thread pools."""
    useful = min(batch_size // _THREAD_ROWS, batch_size * weights // _THREAD_WORK)
    if useful < 2:
        return 1
    return min(useful, min((pool["num_threads"] for pool in _pools().info()), default=1))


@cache
def _pools() -> Any:
    return ThreadpoolController()


@cache
def _normal_quantiles(dtype: np.dtype) -> np.ndarray:
    quantiles = ndtri((np.arange(QUANTILES) + 0.5) / QUANTILES)
    return (quantiles / quantiles.std()).astype(dtype)


def bases_for(batch_size: int, noise: Noise) -> int:
    """How many draws of the input noise the rows of a batch share."""
    return math.ceil(batch_size / _ROWS_A_BASE) if noise.input_noise else 1


def lookup_form(rows: IndexedRows, batch_size: int, strip: int, noise: Noise) -> np.ndarray | None:
    """Each input's low, span and link, or None if a product would be as fast.

    They are judged on a sample. Rows that differ from it are slower, but as exact.
    """
    inputs = rows.X.shape[1]
    is_in_range = _FEWEST_INPUTS <= inputs <= _MOST_CELLS / batch_size
    if noise.input_dropout or sparse.issparse(rows.X) or not is_in_range:
        return None
    X = rows.X[rows.index[:: len(rows.index) // _SAMPLED_ROWS + 1]]
    low, high = X.min(axis=0), X.max(axis=0)
    is_tame = (np.maximum(-low, high) <= _LARGEST_OFFSET) | (low == 0)
    low = np.where(is_tame, low, 0)
    span = np.where((high <= _LARGEST_OFFSET) & is_tame & (high - low > 1e-3), high - low, 1)
    r = (X - low) / span
    alone, linked = np.count_nonzero(r, axis=0), np.full(inputs, len(X))
    linked[:-1] = np.count_nonzero(r[:, :-1] != r[:, 1:], axis=0)
    is_small = np.abs(r).max(axis=0) <= 1
    link = (linked < 0.8 * alone) & is_small & np.roll(is_small, -1)
    link[strip - 1 :: strip] = False

    # A column that stands alone may have its usual value at the top.
    under = np.count_nonzero(r != 1, axis=0)
    is_turned = (under < alone) & is_small & ~link & ~np.roll(link, 1)
    low, span = np.where(is_turned, high, low), np.where(is_turned, -span, span)

    entries = 1 + np.select([link, is_turned], [linked, under], alone).sum() / len(X)
    table = inputs * (_TABLE_COST + bases_for(batch_size, noise)) / batch_size
    nonzero = inputs if noise.input_noise else np.count_nonzero(X) / len(X)
    if _ENTRY_COST * entries + table > min(inputs, _SKIPPING_COST * nonzero):
        return None
    return np.array([low, span, link], X.dtype)
