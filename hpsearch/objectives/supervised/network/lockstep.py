"""Folds that advance together, so that a trial has one curve."""

from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from statistics import fmean

from hpsearch.search.job import Progress

Training = Generator[float, None, float]
"""A fold's fit. It yields the score after each epoch, and returns that of its final model."""


def in_lockstep(
    trainings: Sequence[Training], measure: Callable[[], dict[str, float]] = dict, epoch: int = 0
) -> Generator[Progress, None, list[float]]:
    """Yield the mean score of each epoch after `epoch`, and return the folds' final scores.

    A fold that stops early counts with its final score from then on. The other values,
    which may be slow to `measure`, are renewed at epochs 1, 2, 4, 8 and so on.
    """
    with ExitStack() as stack:
        running = {fold: stack.enter_context(closing(each)) for fold, each in enumerate(trainings)}
        scores = [0.0] * len(trainings)
        while True:
            for fold, training in list(running.items()):
                try:
                    scores[fold] = next(training)
                except StopIteration as stop:
                    scores[fold] = stop.value
                    del running[fold]
            if not running:
                return scores
            epoch += 1
            yield Progress(epoch, fmean(scores), measure() if epoch.bit_count() == 1 else {})
