"""The charts of a study's page. However many trials it has, each draws a few hundred."""

from dataclasses import replace

import numpy as np

from hpsearch.objectives.kinds import kind_of
from hpsearch.report.drawing import Drawing, draw
from hpsearch.report.front import front_plots
from hpsearch.report.parallel import Parallel, parallel
from hpsearch.report.plots import SearchPlots
from hpsearch.service.trial_index import TrialIndex, spread
from hpsearch.service.watching import Importance
from hpsearch.spec.families import own_trials
from hpsearch.spec.study import StudySpec
from hpsearch.spec.trial import in_play

_DOTS, _RECORDS, _OF_A_FRONT = 500, 100, 60
_CURVES_A_KIND = 20
_LINES, _BEST_LINES, _AXES = 100, 30, 8


class StudyCharts:
    def __init__(
        self,
        index: TrialIndex,
        spec: StudySpec,
        winner: int | None,
        is_final: bool,
        family: str | None,
    ) -> None:
        """Of several families, the curves and the parallel coordinates are those of `family`."""
        spec = spec.of_family(family)
        self._index, self._space, self._family = index, spec.space or {}, family
        self._plots = SearchPlots([], winner, index.objectives, kind_of(spec).step, is_final)
        self._winner = [] if winner is None else [winner]
        self._every = np.arange(len(index.trials))

    @property
    def is_a_sample(self) -> bool:
        return len(self._every) > _DOTS

    def drawings(self) -> list[Drawing]:
        index, ranked = self._index, self._index.ranked
        ends = [ranked[0], ranked.max()] if len(ranked) else []
        front = spread(np.array([trial.number for trial in index.front], int), _OF_A_FRONT)
        dots = self._of(spread(self._every, _DOTS), spread(index.records(), _RECORDS), ends, front)
        latest = sorted(index.unfinished)[-_CURVES_A_KIND:], self._every[-_CURVES_A_KIND:]
        curves = self._of_family(
            ranked[:_CURVES_A_KIND], spread(self._every, _CURVES_A_KIND), *latest
        )
        plots = [dots.history()]
        for plot in front_plots(index.objectives, dots.trials, dots.winner):
            leader = {"winner": "leader"} if "winner" in plot.legend and not dots.is_final else {}
            plots.append(replace(plot, legend=plot.legend | leader))
        if any(len(trial.curve) > 1 for trial in curves.trials):
            plots.insert(1, curves.curves())
        return list(filter(None, map(draw, plots)))

    def parallel(self, matches: np.ndarray, importance: Importance | None) -> Parallel | None:
        """Some of all the trials, so that the axes stand still, and more of those that match."""
        names, ranked = list(self._space), self._index.ranked
        if importance and len(names) > _AXES and importance.keys() == self._space.keys():
            most = sorted(names, key=lambda name: -importance[name].share)[:_AXES]
            names = [name for name in names if name in most]
        some = spread(self._every, _LINES), spread(np.flatnonzero(matches), _LINES)
        plots = self._of_family(*some, ranked[:_BEST_LINES], ranked[matches[ranked]][:_BEST_LINES])
        return parallel(plots, {name: self._space[name] for name in names[:_AXES]})

    def _of_family(self, *numbers: np.ndarray | list[int]) -> SearchPlots:
        return replace(self._plots, trials=own_trials(self._family, self._of(*numbers).trials))

    def _of(self, *numbers: np.ndarray | list[int]) -> SearchPlots:
        return replace(self._plots, trials=in_play(self._index.pick(self._winner, *numbers)))
