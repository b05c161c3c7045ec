"""What every registered sampler must do, and that a new one takes a class and a line."""

from itertools import product

import pytest

from hpsearch import run_study
from hpsearch.search.history import LAG
from hpsearch.search.plan import Ending
from hpsearch.search.samplers.base import make_sampler
from hpsearch.search.samplers.model_based import ModelBasedSampler
from hpsearch.search.samplers.random import RandomSampler
from hpsearch.spec.dimensions import Range
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.samplers import SAMPLERS, SamplerEntry
from hpsearch.spec.search import SearchSpec
from hpsearch.spec.space import Space
from hpsearch.spec.study import json_schema

TWELVE = {"a": ["p", "q", "r"], "b": {"low": 1, "high": 4}}
MIXED = TWELVE | {"m": {"low": 0.0, "high": 1.0, "when": {"a": "r"}}}


class Lowest:
    """A model that draws near 0, and notes the running points that it is shown."""

    shown = None

    def __init__(self, axes):
        self.axes = axes

    def learn(self, point, trial):
        pass

    def draw(self, rng, running):
        Lowest.shown = running
        return [rng.rand() / 10 if size is None else 0 for size in self.axes]


class ToySampler(ModelBasedSampler):
    def make_model(self, axes):
        return Lowest(axes)


@pytest.fixture(autouse=True)
def toy(monkeypatch):
    monkeypatch.setitem(SAMPLERS, "toy", SamplerEntry(f"{__name__}:ToySampler"))


@pytest.fixture(params=[*SAMPLERS, "toy"])
def sampler(request):
    return request.param


def by_b(params):
    return [float(params["b"])]


def settings(found):
    return [trial.params for trial in found.trials]


def points(found):
    return sorted((each["a"], each["b"]) for each in settings(found))


def test_a_registered_sampler_is_in_the_schema_and_runs_a_study(inline, tmp_path):
    assert "toy" in json_schema()["$defs"]["SearchSpec"]["properties"]["sampler"]["enum"]
    study = {"space": {"x": {"low": 0.0, "high": 1.0}}, "search": {"sampler": "Toy", "trials": 5}}
    study |= {"metric": "loss", "direction": "minimize"}
    trials = run_study(study, tmp_path / "run", function=lambda x: x).trials
    assert len(trials) == 5
    assert trials["x"].max() <= 0.1


def test_a_model_is_shown_the_points_of_the_running_trials(search):
    found = search(
        lambda _: [0.0], {"x": {"low": 0.0, "high": 1.0}}, sampler="toy", trials=3, workers=3
    )
    assert Lowest.shown == [[each["x"]] for each in settings(found)[:2]]


@pytest.mark.parametrize("workers", [1, 5])
def test_with_the_lag_what_a_sampler_sees_does_not_depend_on_workers(search, monkeypatch, workers):
    seen, suggest = [], RandomSampler.suggest

    def noting(self, number, finished, running, seconds):
        assert all(trial.value is None and not trial.curve for trial in running)
        seen.append([[trial.number for trial in each] for each in (finished, running)])
        return suggest(self, number, finished, running, seconds)

    monkeypatch.setattr(RandomSampler, "suggest", noting)
    search(by_b, MIXED, sampler="random", trials=20, workers=workers, reproducible=True)
    horizons = [max(number - LAG + 1, 0) for number in range(20)]
    assert seen == [[[*range(at)], [*range(at, number)]] for number, at in enumerate(horizons)]


@pytest.mark.parametrize("workers", [1, 5])
def test_twelve_points_give_twelve_trials(search, sampler, workers):
    found = search(by_b, TWELVE, sampler=sampler, trials=50, workers=workers)
    assert points(found) == sorted(product("pqr", range(1, 5)))
    assert (found.ending, found.planned) == (Ending.EXHAUSTED, 12)


def test_no_point_is_lost_or_repeated_over_interruptions(search, database, sampler):
    options = {"database": database, "sampler": sampler, "trials": 50, "workers": 3}
    for events in (3, 8):
        with pytest.raises(KeyboardInterrupt):
            search(by_b, TWELVE, interrupt_after=events, **options)
    found = search(by_b, TWELVE, **options)
    assert points(found) == sorted(product("pqr", range(1, 5)))
    assert {trial.state for trial in found.trials} == {"COMPLETE"}


def test_a_reproducible_search_does_not_depend_on_workers(search, sampler):
    options = {"sampler": sampler, "trials": 24, "reproducible": True}
    alone, together = (search(by_b, MIXED, workers=each, **options) for each in (1, 6))
    assert settings(alone) == settings(together)


def test_starts_come_first_and_conditions_hold(search, sampler):
    found = search(by_b, MIXED, sampler=sampler, trials=20, start=[{"a": "r", "b": 3}])
    assert (settings(found)[0]["a"], settings(found)[0]["b"]) == ("r", 3)
    assert all(("m" in each) == (each["a"] == "r") for each in settings(found))


def test_no_setting_is_known_to_break_a_constraint(sampler):
    objectives = Objectives(["loss"], ["minimize"], {"n": {"min": 4}}, foresee=dict)
    space = Space({"n": Range(low=1, high=5, type="int")}, {})
    source = make_sampler(space, SearchSpec(sampler=sampler), objectives, 0)
    assert {source.suggest(number)["n"] for number in range(2)} == {4, 5}
    assert source.suggest(2) is None
