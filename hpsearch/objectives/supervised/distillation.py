"""A job that distils a blend into one network (Hinton, Vinyals and Dean, 2015)."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hpsearch.data.columns.typed import TypedColumns
from hpsearch.data.encoders.table import TableEncoder
from hpsearch.data.rows import Rows
from hpsearch.data.trend import Trend, fit_trend
from hpsearch.model.outputs import Outputs
from hpsearch.nn import BaseNetwork, DivergenceError
from hpsearch.nn.student import Student
from hpsearch.objectives.supervised.network.trainer import class_codes, network_for
from hpsearch.search.job import Evaluation, Failure, Job, Result
from hpsearch.utils import clock

_PASSES, _LEAST_ROWS, _MOST_ROWS = 200, 400_000, 3_000_000
_NEW_ROWS, _HELD_OUT_ROWS = 2048, 1500
_MEMBERS_A_ROUND = 8
_REPLAYS = 7
"""Each round also takes the rows of so many earlier ones, which cost nothing to label."""
_MOST_REMEMBERED_CELLS = 40_000_000
_RATE, _BATCH, _WARM_UP = 0.001, 256, 0.05
_TINY = 1e-7
_POOLS = (8, 64, 512, 2048)
"""A row's partner is the nearest of so many."""
_SHARE_LEFT_REAL = 0.2
_LEAST_VALUES_TO_INTERPOLATE = 20
_OVERSHOOT = 0.25
_MOST_COORDINATES = 64


def rows_to_distil(training_rows: int) -> int:
    """The rows that a student sees, repeats included, if there is the time."""
    return min(max(_PASSES * training_rows, _LEAST_ROWS), _MOST_ROWS)


class RowMixer:
    """New rows that are like the real ones: each mixes a row with another that lies near it.

    This follows MUNGE (Buciluă, Caruana and Niculescu-Mizil, 2006), with neighbours at several
    distances, so that the new rows also reach between the real ones.
    """

    def __init__(self, rows: pd.DataFrame, places: np.ndarray, are_images: bool) -> None:
        """`places` has the coordinates by which rows are near each other."""
        if places.shape[1] > _MOST_COORDINATES:  # A random projection keeps distances roughly.
            axes = np.random.default_rng(0).normal(size=(places.shape[1], _MOST_COORDINATES))
            places = places @ axes.astype(np.float32)
        self._rows, self._places, self._are_images = rows, places, are_images
        self._squares = np.square(places).sum(axis=1)
        numbers = [] if are_images else [n for n, each in rows.items() if each.dtype.kind == "f"]
        self._continuous = {n for n in numbers if rows[n].nunique() >= _LEAST_VALUES_TO_INTERPOLATE}

    def draw(self, count: int, rng: np.random.Generator) -> pd.DataFrame:
        own = rng.integers(len(self._rows), size=count)
        parts = zip(np.array_split(own, len(_POOLS)), _POOLS, strict=True)
        partners = np.concatenate([self._nearest(part, pool, rng) for part, pool in parts])
        # How much of each row is its partner's.
        shares = rng.uniform(0, 0.5, count) * (rng.random(count) > _SHARE_LEFT_REAL)
        if self._are_images:
            pixels, weights = self._rows.to_numpy(), shares.astype(np.float32)[:, None]
            mixed = pixels[own] + weights * (pixels[partners] - pixels[own])
            return pd.DataFrame(mixed, columns=self._rows.columns, copy=False)
        columns = {}
        for name, column in self._rows.items():
            values = column.array.take(np.where(rng.random(count) < shares, partners, own))
            if name in self._continuous:
                every = column.to_numpy()
                way = rng.uniform(-_OVERSHOOT, 1, count) * shares * 2
                between = (every[own] + way * (every[partners] - every[own])).astype(every.dtype)
                values = np.where(np.isnan(between) | (rng.random(count) < 0.5), values, between)
            columns[name] = values
        return pd.DataFrame(columns, copy=False)

    def _nearest(self, own: np.ndarray, pool: int, rng: np.random.Generator) -> np.ndarray:
        others = rng.integers(len(self._rows), size=min(pool, len(self._rows)))
        distances = self._squares[others] - 2 * self._places[own] @ self._places[others].T
        distances[own[:, None] == others] = np.inf
        return others[distances.argmin(axis=1)]


@dataclass(frozen=True)
class Teacher:
    members: Sequence[tuple[Any, float, TableEncoder]]
    """The models, with their weights and encoders. Those of one encoder stand together."""
    layout: Outputs

    def outputs(self, rows: pd.DataFrame, rng: np.random.Generator | None = None) -> np.ndarray:
        """The blend's outputs or, with `rng`, those of a few members drawn by their weights.

        That is right on average, and a student learns the average.
        """
        weights = np.array([weight for _, weight, _ in self.members])
        if rng is not None and len(weights) > _MEMBERS_A_ROUND:
            marks = np.floor(np.cumsum(weights) * _MEMBERS_A_ROUND + rng.random())
            weights = np.diff(marks, prepend=0)
        total, encoded, columns = np.zeros((len(rows), 1)), {}, TypedColumns.of(rows)
        for (model, _, encoder), weight in zip(self.members, weights / weights.sum(), strict=True):
            if weight:
                if id(encoder) not in encoded:
                    encoded = {id(encoder): encoder.encode(columns)}
                total = total + weight * self.layout.of(model, encoded[id(encoder)])
        return total


@dataclass(frozen=True)
class Distillation:
    """The objective that trains a student on a teacher's outputs.

    A result's value is their distance on new mixed rows: the KL divergence for classes, and the
    mean squared difference for numbers.
    """

    teacher: Teacher
    rows: Rows
    encoder: TableEncoder
    start: BaseNetwork | None
    """The network that the student takes after, if any. It takes that `encoder`."""

    def warm_up(self) -> None:
        """Do nothing: it only ever runs in a worker that has the study's own objective."""

    def evaluate(self, job: Job) -> Evaluation:
        began, layout, encoder = clock.now(), self.teacher.layout, self.encoder
        encoded = encoder.transform(self.rows.X)
        places = encoded[:, ~encoder.layout.is_detail]
        mixer = RowMixer(self.rows.X, places, encoder.schema.image_shape is not None)
        held = mixer.draw(_HELD_OUT_ROWS, np.random.default_rng(0))
        wanted, widths = self.teacher.outputs(held), job.params["hidden_layer_sizes"]
        trend = fit_trend(encoder, encoded, layout.scale.learnt(self.rows.y), self.rows.weights)
        start = self.start or self._novice(encoded, trend, widths, job.seed)
        del encoded
        student = Student.taking_after(start, widths, batch_size=_BATCH, random_state=job.seed)
        try:
            share = yield from self._distil(student, mixer, trend, job, began + job.seconds)
        except DivergenceError:
            return Failure("the student diverged", diverged=True)
        model = layout.scale.undone(student.graduated(), trend)
        began = clock.now()
        outputs = layout.of(model, encoder.transform(held))
        return Result(
            distance(layout, wanted, outputs),
            {"share": share},
            models=[model],
            folds=[None],
            encoder=encoder,
            predict_seconds=(clock.now() - began) / len(held),
            is_partial=share < 1,
        )

    def _distil(
        self, student: Student, mixer: RowMixer, trend: Trend | None, job: Job, deadline: float
    ) -> Any:
        """Return the share of its rows that it saw. The rate falls by them or by the clock."""
        rng, began = np.random.default_rng(job.seed), clock.now()
        room = max(_MOST_REMEMBERED_CELLS // (_NEW_ROWS * self.encoder.width), _REPLAYS)
        earlier: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=room)
        wanted, seen, rounds, progress = rows_to_distil(len(self.rows)), 0, 0, 0.0
        while progress < 1:
            rows = mixer.draw(_NEW_ROWS, rng)
            encoded, outputs = self.encoder.transform(rows), self.teacher.outputs(rows, rng)
            new = encoded, self.teacher.layout.scale.residual(encoded, outputs, trend)
            again = [earlier[i] for i in rng.permutation(len(earlier))[:_REPLAYS].tolist()]
            X, y = map(np.concatenate, zip(new, *again, strict=True))
            student.learning_rate = _RATE * _rate_at(progress)
            student.partial_fit(X, y)
            earlier.append(new)
            seen, rounds, spent = seen + len(y), rounds + 1, clock.now() - began
            # Another round or two must fit: one to learn, and one for the scoring.
            by_clock = spent / max(deadline - began - 1.5 * spent / rounds, 1e-9)
            progress = max(seen / wanted, by_clock)
            yield None
        return min(seen / wanted, 1.0)

    def _novice(
        self, encoded: np.ndarray, trend: Trend | None, widths: list[int], seed: int
    ) -> BaseNetwork:
        """A network that has had one epoch on the real labels."""
        layout, known = self.teacher.layout, self.rows.labelled
        network = network_for(layout)
        network.set_params(hidden_layer_sizes=widths, activation="silu", random_state=seed)
        y = layout.scale.residual(encoded, self.rows.y, trend)[known]
        return network.partial_fit(encoded[known], y, class_codes(layout))


def distance(layout: Outputs, teachers: np.ndarray, students: np.ndarray) -> float:
    """The mean over the targets. Among several, a number's is in units of its variance."""
    parts = []
    for theirs, own in zip(layout.by_target(teachers), layout.by_target(students), strict=True):
        if theirs.shape[1] > 1:
            ratios = np.log(theirs.clip(_TINY) / own.clip(_TINY))
            parts.append((theirs * ratios).sum(axis=1).mean())
        else:
            unit = theirs.var() if layout.task == "multitask" else 1
            parts.append(np.square(theirs - own).mean() / (unit or 1))
    return float(np.mean(parts))


def _rate_at(progress: float) -> float:
    return min(0.1 + progress / _WARM_UP, 1) * (1 + math.cos(math.pi * progress)) / 2 + 1e-3
