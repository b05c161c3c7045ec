"""Every cell of the space's grid, once."""

import random
from collections import deque
from collections.abc import Iterator, Sequence

from hpsearch.search.samplers.base import Sampler
from hpsearch.spec.space import Params
from hpsearch.spec.trial import Trial


class GridSampler(Sampler):
    def set_up(self) -> None:
        cells = self.space.grid()
        # In shuffled order, a grid that is cut short still covers the space.
        random.Random(self.seed).shuffle(cells)
        if self._failures:
            cells.sort(key=self._times_failed)
        self._cells = deque(filter(self._is_worth_trying, cells))

    def candidates(self, number: int, running: Sequence[Trial]) -> Iterator[Params]:
        while self._cells:
            yield self._cells.popleft()

    def filled_in(self, wanted: Params, number: int) -> Params:
        first = {name: each.grid()[0] for name, each in self.space.dimensions.items()}
        return self.space.completed(wanted, first, on_grid=True) or self.space.settle(
            first | wanted
        )

    def cells_left(self) -> int:
        starts = (self.filled_in(each, 0) for each in self._starts_left())
        cells = [*filter(self._is_worth_trying, starts), *self._cells]
        return len(set(map(self.space.key, cells)) - self._tried.keys())
