import pytest

from hpsearch import run_study
from hpsearch.search.history import LAG
from hpsearch.search.plan import Ending

X = {"x": {"low": 0.0, "high": 1.0}}
STARTS = [{"x": x} for x in (0.5, 0.45, 0.1, 0.3, 0.9, 0.2)]


def by_x(params):
    return [params["x"]] * 3


@pytest.mark.parametrize(
    ("direction", "target", "trials", "ending"),
    [
        ("minimize", 0.1, 3, Ending.TARGET),
        ("maximize", 0.8, 5, Ending.TARGET),
        ("minimize", 0, 6, Ending.BUDGET),
    ],
)
def test_the_search_stops_at_the_first_trial_that_is_as_good(
    search, direction, target, trials, ending
):
    found = search(by_x, X, direction=direction, target=target, start=STARTS, trials=6, pruner=None)
    assert (len(found.trials), found.ending) == (trials, ending)


def test_a_reproducible_search_stops_at_one_trial_whatever_the_workers_and_interruptions(
    search, database
):
    keys = {"target": 0.1, "start": STARTS, "trials": 99, "reproducible": True, "sampler": "random"}
    runs = [search(by_x, X, workers=n, order=n, **keys) for n in (1, 3, 8, 20)]
    with pytest.raises(KeyboardInterrupt):
        search(by_x, X, workers=8, interrupt_after=34, database=database, **keys)
    runs += [search(by_x, X, database=database, **keys) for _ in range(2)]
    outcomes = [[(t.params, t.state, t.value) for t in each.trials] for each in runs]
    assert outcomes == [outcomes[0]] * 6
    assert (len(outcomes[0]), {each.ending for each in runs}) == (2 + LAG, {Ending.TARGET})


def test_only_a_trial_within_the_constraints_counts_and_the_run_says_why_it_stopped(
    in_tmp, inline, hpsearch_cli
):
    def run(**search):
        study = {"metric": "loss", "direction": "minimize", "constraints": {"cost": {"max": 5}}}
        study |= {"space": X, "search": {"start": STARTS, "trials": 6} | search}
        result = run_study(study, "run", function=lambda x: {"loss": x, "cost": 1 / x})
        return len(result.trials), result.best.value, result.stopped_by

    assert run(target=0.3) == run(target=0.3) == (4, 0.3, "target")
    assert "The search stopped at its target." in hpsearch_cli("show", "run").stdout
    assert run() == (6, 0.2, "budget")
