"""The model behind a warm start."""

import math
from collections import deque

import numpy as np
import pytest
from pydantic import TypeAdapter

from hpsearch.search.samplers.base import make_sampler
from hpsearch.search.samplers.transfer import Transfer
from hpsearch.search.samplers.warm import WarmStart
from hpsearch.spec.dimensions import Dimension
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.samplers import SAMPLERS
from hpsearch.spec.search import SearchSpec
from hpsearch.spec.space import Space, with_types
from hpsearch.spec.trial import State, Trial


def space_of(dimensions):
    return Space(
        with_types(TypeAdapter(dict[str, Dimension]).validate_python(dimensions), lambda _: None),
        {},
    )


CUBE = space_of({name: {"low": 0.0, "high": 1.0} for name in "wxyz"})
MIXED = space_of(
    {
        "kind": ["a", "b", [64, 32]],
        "n": {"low": 2, "high": 20, "step": 2, "or": "auto"},
        "rate": {"low": 1e-4, "high": 1.0, "scale": "log", "when": {"kind": "b"}},
    }
)


def search(space, loss, trials, sources=(), sampler="auto", seed=0, workers=1):
    """Each trial's settings and loss."""
    aim, warm = Objectives.to("minimize"), WarmStart(list(map(ranked, sources)))
    guide = Transfer(warm, space, aim, seed, on_grid=sampler == "grid")
    chooser = make_sampler(space, SearchSpec(sampler=sampler), aim, seed, guide=guide)
    finished, running = [], deque()
    for number in range(trials + workers - 1):
        if number < trials:
            running.append(Trial(number, chooser.suggest(number, finished, running), State.RUNNING))
        if number >= workers - 1:
            trial = running.popleft()
            state = State.FAIL if (value := loss(trial.params)) is None else State.COMPLETE
            finished.append(Trial(trial.number, trial.params, state, value))
    return [(trial.params, trial.value) for trial in finished]


def ranked(pairs):
    return sorted(pairs, key=lambda pair: pair[1])


def bowl(centre, scale=1.0):
    return lambda params: scale * float(((np.array([*params.values()]) - centre) ** 2).sum())


def relatives(centre, seed):
    """Random searches of three bowls near the centre, each on its own scale."""
    rng = np.random.default_rng(seed)
    bowls = [bowl(centre + 0.05 * rng.normal(size=4), scale) for scale in (1e-3, 1, 1e3)]
    return [search(CUBE, each, 30, sampler="random", seed=rng.integers(999)) for each in bowls]


@pytest.mark.parametrize("seed", range(3))
def test_ten_trials_beat_every_setting_that_the_sources_tried(seed):
    loss = bowl(centre := np.array([0.2, 0.8, 0.7, 0.15]))
    sources = relatives(centre, seed)
    best = ranked(search(CUBE, loss, 10, sources, "random", seed))[0][1]
    assert best < min(loss(params) for source in sources for params, _ in source) / 2


def test_sources_that_mislead_are_dropped_after_the_control():
    loss, sources = bowl(0.9), relatives(0.1, 0)
    warm, cold = (search(CUBE, loss, 10, each, "random") for each in (sources, ()))
    assert warm[0] != cold[0]
    assert warm[1:] == cold[1:]


def test_workers_are_not_sent_to_one_place():
    tried = search(CUBE, bowl(0.3), 8, relatives(0.3, 0), workers=8)
    points = np.array([[*params.values()] for params, _ in tried])
    assert np.sort(np.linalg.norm(points[:, None] - points, axis=2))[:, 1].min() > 0.01


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_any_source_gives_new_settings_within_the_space(sampler):
    odd = [{"kind": "c", "n": 99}, {"n": "many", "rate": -1}, {"kind": "a", "rate": 0.1, "n": 3}]
    plain = [{"kind": "b", "n": n, "rate": 1 / n} for n in range(1, 40)]
    sources = [
        list(zip(odd, [-1e300, 0.0, math.inf], strict=True)),
        [(params, 7.0) for params in plain],
        [(params, math.inf) for params in plain[:3]],
        [({"n": "auto"}, 0.0)],
    ]
    found = search(MIXED, lambda p: None if p["kind"] == "a" else 1.0, 11, sources, sampler, 0, 2)
    tried = [params for params, _ in found]
    assert all(map(MIXED.holds, tried))
    assert len(set(map(MIXED.key, tried))) == 11
    assert sampler != "grid" or all(each in MIXED.grid() for each in tried)
