"""From each epoch's score to the next learning rate, and to the decision to stop."""

import math
from dataclasses import dataclass, field


@dataclass
class Schedule:
    """An epoch stalls unless its score beats the last real gain by the fraction `tol`."""

    kind: str
    fades_dropout: bool
    start_rate: float
    epochs: int
    patience: int
    tol: float
    stop_on_stall: bool
    plateau_divisor: float
    plateau_floor: float

    best: float = field(default=-math.inf, init=False)
    finished: bool = field(default=False, init=False)
    _done: int = field(default=0, init=False)
    _to_beat: float = field(default=-math.inf, init=False)
    _stalls: int = field(default=0, init=False)
    _fraction: float = field(default=1.0, init=False)

    @property
    def rate(self) -> float:
        """The learning rate of the coming epoch."""
        return self.start_rate * (self._cosine if self.kind == "cosine" else self._fraction)

    @property
    def dropout_share(self) -> float:
        """How much of `dropout` the coming epoch has."""
        return self._cosine if self.fades_dropout else 1.0

    @property
    def _cosine(self) -> float:
        return (1 + math.cos(math.pi * self._done / self.epochs)) / 2

    def record(self, score: float) -> bool:
        """Count an epoch, and say whether it is the best so far."""
        self._done += 1
        if score > self._to_beat:
            self._to_beat, self._stalls = score + self.tol * abs(score), 0
        else:
            self._stalls += 1
        if self._stalls >= self.patience:
            if self.kind == "plateau":
                self._fraction, self._stalls = self._fraction / self.plateau_divisor, 0
                self.finished = self._fraction <= self.plateau_floor
            else:
                self.finished = self.stop_on_stall
        self.finished = self.finished or self._done >= self.epochs
        is_best = score > self.best
        if is_best:
            self.best = score
        return is_best
