"""Several metrics and limits, in the search alone."""

import random

import optuna
import pytest

from hpsearch import run_study
from hpsearch.results.folder.stored import StoredRun
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.trial import RECORDED, State, Trial

TWO = {"metric": ["loss", "size"], "direction": "minimize"}


def stored(folder="run"):
    return optuna.load_study(study_name="study", storage=f"sqlite:///{folder}/study.db")


@pytest.mark.parametrize("seed", range(10))
def test_the_front_is_optunas(seed):
    rng = random.Random(seed)
    names = ["a", "b", "c"][: rng.randint(2, 3)]
    directions = [rng.choice(["minimize", "maximize"]) for _ in names]
    objectives, peer = (
        Objectives(names, directions, {"d": {"max": 3}}),
        optuna.create_study(directions=directions),
    )
    trials = []
    for number in range(40):
        values = {name: rng.randrange(6) for name in [*names, "d"]}
        trials.append(Trial(number, {}, State.COMPLETE, values["a"], details={RECORDED: values}))
        told = {"values": [values[name] for name in names], "constraints": {"d": values["d"] - 3}}
        peer.add_trial(optuna.trial.create_trial(**told))
    assert {t.number for t in objectives.front(trials)} == {t.number for t in peer.best_trials}


def trade_off(size, waste):
    """The larger, the lower the loss at every step. `waste` only harms."""
    for step in range(1, 7):
        yield {"loss": 1 / size + waste + 1 / step, "size": size}


SPACE = {"size": [1, 2, 4, 8], "waste": [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]}
GRID = {"sampler": "grid", "workers": 1, "pruner": {"startup": 2}}


def test_pruning_spares_the_whole_front_and_optuna_reads_it(in_tmp, inline):
    result = run_study(TWO | {"space": SPACE, "search": GRID}, "run", function=trade_off)
    assert [each.params for each in result.front] == [{"size": n, "waste": 0} for n in (8, 4, 2, 1)]
    assert result.front[0].values == [pytest.approx(1 / 8 + 1 / 6), 8]
    pruned = result.trials[result.trials.state == "PRUNED"]
    assert len(pruned) >= 10 and pruned.value.notna().all()
    assert (pruned.values_size == pruned["size"]).all()
    peer = stored()
    assert peer.metric_names == ["loss", "size"]
    assert {t.number for t in peer.best_trials} == {each.number for each in result.front}
    assert [t.value for t in StoredRun(result.folder).trials()] == result.trials.value.tolist()


def test_a_metric_that_comes_only_at_the_end_stops_pruning_and_says_so(in_tmp, inline):
    def late(size, waste):
        yield from (each["loss"] for each in trade_off(size, waste))
        return {"size": size}

    result = run_study(TWO | {"space": SPACE, "search": GRID}, "run", function=late)
    assert set(result.trials.state) == {"COMPLETE"}
    assert "size comes only at a trial's end" in result.warnings[0]


def test_limits_pick_the_winner_may_change_and_show_the_nearest(in_tmp, inline, hpsearch_cli):
    def limited(**bounds):
        study = {"metric": "loss", "direction": "minimize", "space": SPACE, "search": GRID}
        return run_study(study | {"constraints": {"size": bounds}}, "run", function=trade_off)

    assert limited(max=1).best.params == {"size": 1, "waste": 0}
    assert stored().best_trial.params == {"size": 1, "waste": 0}
    with pytest.raises(
        RuntimeError, match=r"nearest is trial \d+, which has size 1, where the max"
    ):
        limited(max=0.5)
    assert "No trial meets the constraints" in hpsearch_cli("show", "run").stdout
    assert limited(min=2, max=4).best.params == {"size": 4, "waste": 0}
    assert stored().best_trial.params == {"size": 4, "waste": 0}


def test_tpe_learns_to_keep_to_a_limit(in_tmp, inline):
    def share_within(sampler):
        study = {
            "metric": "loss",
            "direction": "minimize",
            "constraints": {"cost": {"max": 0.15}},
            "space": {"x": {"low": 0, "high": 1}},
            "search": {"sampler": sampler, "trials": 50},
        }
        trials = run_study(study, sampler, function=lambda x: {"loss": -x, "cost": x}).trials
        return (trials.cost[20:] <= 0.15).mean()

    assert share_within("tpe") > 1.5 * share_within("random")


def test_a_reproducible_front_is_the_same_after_a_resume(in_tmp, inline):
    def params(out, trials):
        search = {"trials": trials, "reproducible": True}
        study = TWO | {"space": {"x": {"low": 0, "high": 1}}, "search": search}
        return run_study(study, out, function=lambda x: (x, (1 - x) ** 2)).trials.x.tolist()

    params("broken", 19)
    assert params("broken", 24) == params("whole", 24)


def test_a_trial_without_a_wanted_value_fails_by_name(in_tmp, inline):
    with pytest.raises(RuntimeError, match="no finite number called 'size'"):
        run_study(TWO | {"space": {"x": [1, 2]}}, "run", function=lambda x: x)


def test_a_program_reports_several_metrics_on_separate_lines(write_study, hpsearch_cli, inline):
    script = """echo 'hpsearch: {{"size": {x}}}'; echo 'hpsearch: {{"gain": {x}}}'"""
    study = {"metric": ["gain", "size"], "direction": ["maximize", "minimize"]}
    path = write_study(study | {"command": ["sh", "-c", script], "space": {"x": [1, 2]}})
    assert "The front" in hpsearch_cli("run", path).stdout
    assert [each.values for each in StoredRun(path).summary.front] == [[2, 2], [1, 1]]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"direction": ["minimize"] * 3}, "direction: give one for each of the 2"),
        ({"direction": ["minimize", "down"]}, "direction: 'down' is not known"),
        ({"metric": ["a", "a"]}, "metric: a metric is listed twice"),
        ({"constraints": {"size": 5}}, "constraints.size: say which side"),
        ({"constraints": {"size": {"min": 2, "max": 1}}}, "Swap them"),
        ({"winner": 0}, "winner: the run folder has no trial yet"),
    ],
)
def test_mistakes_are_named(keys, message, in_tmp, inline):
    with pytest.raises(ValueError, match=message):
        run_study(TWO | {"space": {"x": [1]}} | keys, function=lambda x: x)
