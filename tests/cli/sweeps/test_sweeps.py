import ast
import json
import math
import sys

import numpy as np
import pytest
import yaml
from scipy import stats

from hpsearch.objectives.command.placeholders import FILES
from hpsearch.results.folder.stored import StoredRun
from hpsearch.search.pruners.pruning import make_pruner
from hpsearch.search.samplers.base import make_sampler
from hpsearch.spec.search import PrunerSpec
from hpsearch.spec.source import StudySource
from hpsearch.spec.space import Space
from hpsearch.spec.trial import State, Trial

SCRIPT = """
import json, os, sys
folder = os.path.dirname(os.environ["WANDB_SWEEP_PARAM_PATH"])
json.dump(sys.argv[1:], open(folder + "/arguments.json", "w"))
for epoch, value in enumerate([3, 2, 1]):
    print("hpsearch:", json.dumps({"step": epoch, "val/loss": value}))
"""
BASE = {
    "program": "train.py",
    "method": "random",
    "metric": {"name": "val/loss", "goal": "minimize"},
    "run_cap": 2,
}
LOG = stats.loguniform


@pytest.fixture
def imported(write_study, hpsearch_cli, in_tmp):
    def convert(**keys):
        done = hpsearch_cli("import", write_study(BASE | keys, "sweep"))
        assert done.returncode == 0, done.stderr
        (in_tmp / "train.py").write_text(SCRIPT)
        done.path = write_study(done.stdout)
        done.spec = StudySource(done.path).spec
        return done

    return convert


def draws(imported, **entry):
    dimension = imported(parameters={"x": entry}).spec.space["x"]
    return [dimension.from_unit(unit) for unit in (np.arange(2000) + 0.5) / 2000]


@pytest.mark.parametrize(
    ("entry", "peer"),
    [
        ({"min": 0.0, "max": 2.0}, stats.uniform(0, 2)),
        ({"distribution": "uniform", "min": 1, "max": 5}, stats.uniform(1, 4)),
        ({"distribution": "log_uniform", "min": -9, "max": -2}, LOG(math.exp(-9), math.exp(-2))),
        ({"distribution": "log_uniform_values", "min": 1e-5, "max": 0.1}, LOG(1e-5, 0.1)),
        ({"distribution": "inv_log_uniform", "min": 2, "max": 5}, LOG(math.exp(-5), math.exp(-2))),
        ({"distribution": "inv_log_uniform_values", "min": 0.01, "max": 1}, LOG(0.01, 1)),
    ],
)
def test_a_continuous_distribution_is_kept_exactly(imported, entry, peer):
    assert stats.kstest(draws(imported, **entry), peer.cdf).statistic < 0.002


@pytest.mark.parametrize(
    ("entry", "peer", "q"),
    [
        ({"min": 2, "max": 40}, stats.uniform(2, 38), 1),
        ({"distribution": "int_uniform", "min": 0, "max": 30}, stats.uniform(0, 30), 1),
        (
            {"distribution": "q_uniform", "min": 0.12, "max": 2, "q": 0.1},
            stats.uniform(0.12, 1.88),
            0.1,
        ),
        ({"distribution": "q_log_uniform", "min": 3, "max": 6}, LOG(math.exp(3), math.exp(6)), 1),
        ({"distribution": "q_log_uniform_values", "min": 32, "max": 256, "q": 8}, LOG(32, 256), 8),
    ],
)
def test_a_rounded_one_gives_multiples_of_q(imported, entry, peer, q):
    ours = draws(imported, **entry)
    theirs = np.round(peer.ppf(np.linspace(0, 1, 2000)) / q) * q
    assert {type(each) for each in ours} == {type(q)}
    assert np.unique(ours) == pytest.approx(np.unique(theirs))
    assert stats.ks_2samp(np.round(ours, 9), theirs.round(9)).statistic < 0.07


@pytest.mark.parametrize(
    ("entry", "peer"),
    [
        ({"distribution": "normal", "mu": 5, "sigma": 2}, stats.norm(5, 2)),
        ({"distribution": "q_normal", "sigma": 2, "q": 2}, stats.norm(0, 2)),
        ({"distribution": "log_normal", "mu": -3}, stats.lognorm(1, scale=math.exp(-3))),
        (
            {"distribution": "q_log_normal", "mu": 9, "sigma": 0.5},
            stats.lognorm(0.5, scale=math.exp(9)),
        ),
        ({"distribution": "beta", "a": 2, "b": 5}, stats.beta(2, 5)),
        ({"distribution": "q_beta", "a": 9, "b": 9, "q": 0.001}, stats.beta(9, 9)),
    ],
)
def test_one_with_no_equivalent_covers_its_bulk_and_is_told(imported, entry, peer):
    done = imported(parameters={"x": entry})
    dimension = done.spec.space["x"]
    assert [dimension.low, dimension.high] == pytest.approx(peer.ppf([0.00135, 0.99865]), rel=0.01)
    assert "has no equivalent" in done.stderr and "# Warning: parameters.x" in done.stdout


SETTINGS = {
    "lr": {"values": [1e-05]},
    "on": {"value": True},
    "off": {"distribution": "constant", "value": False},
    "seed": {"value": None},
    "a.b": {"value": 2},
    "net": {"parameters": {"kind": {"value": "a 'b'"}, "sizes": {"values": [[1, 2]]}}},
}
VALUES = {
    "a.b": 2,
    "lr": 1e-5,
    "net": {"kind": "a 'b'", "sizes": [1, 2]},
    "off": False,
    "on": True,
    "seed": None,
}


def test_each_macro_gives_the_arguments_that_an_agent_would(
    imported, hpsearch_cli, inline, in_tmp, monkeypatch
):
    pairs = [f"{name}={value}" for name, value in VALUES.items()]
    macros = {
        "${args}": [f"--{pair}" for pair in pairs],
        "${args_no_hyphens}": pairs,
        "${args_append_hydra}": [f"+{pair}" for pair in pairs],
        "${args_override_hydra}": [f"++{pair}" for pair in pairs],
        "${args_no_equals}": [part for pair in pairs for part in f"--{pair}".split("=")],
        "${args_no_boolean_flags}": [
            "--a.b=2",
            "--lr=1e-05",
            f"--{pairs[2]}",
            "--on",
            "--seed=None",
        ],
        "${args_json}": [json.dumps(VALUES)],
        "--data=${envvar:DATA_HOME}/{x}": ["--data=/data/{x}"],
    }
    monkeypatch.setenv("DATA_HOME", "/data")
    command = ["${env}", sys.executable, "${program}", *macros, "${args_json_file}"]
    done = imported(parameters=SETTINGS, command=command)
    assert hpsearch_cli("run", done.path, "--out", "run").returncode == 0
    *arguments, file = json.loads((in_tmp / "run/trials/0/arguments.json").read_text())
    assert arguments == [each for wanted in macros.values() for each in wanted]
    assert ast.literal_eval(arguments[2].removeprefix("--net=")) == VALUES["net"]
    assert json.loads((in_tmp / file).read_text()) == VALUES
    config = yaml.safe_load((in_tmp / "run/trials/0/wandb-config.yaml").read_text())
    assert {name: each["value"] for name, each in config.items()} == VALUES


def test_a_name_is_made_to_suit_a_folder(imported):
    done = imported(parameters={"n": {"min": 1, "max": 2}}, name="bert/lr\t👩\u200d🎨")
    assert done.spec.name == "bert-lr 👩🎨" and "must suit a folder" in done.stderr


def test_a_grid_runs_each_cell_with_the_usual_command(imported, hpsearch_cli, inline):
    parameters = {"n": {"min": 1, "max": 2}, "kind": {"values": ["a", "b"]}}
    done = imported(parameters=parameters, method="grid", run_cap=None, name="my sweep")
    assert "Warning" not in done.stderr
    assert hpsearch_cli("run", done.path).returncode == 0
    trials = StoredRun(done.path).trials()
    assert len(trials) == 4 and {trial.curve for trial in trials} == {((0, 3), (1, 2), (2, 1))}


@pytest.mark.parametrize(
    "span", [(16, 100, 32), (0, 64, 32), (0.1, 0.4, 0.1), (-3, 3, 1.5), (1, 2, 5), (0.5, 4, 1)]
)
def test_a_grid_counts_off_q_from_min_and_stops_short_of_max(imported, span):
    entry = {"distribution": "q_uniform", **dict(zip(["min", "max", "q"], span, strict=True))}
    spec = imported(parameters={"x": entry}, method="grid").spec
    values = spec.space["x"].grid() if spec.space else [spec.model["x"]]
    assert values == pytest.approx(np.arange(*span))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *[("1e-3", 0.001), ("1.0e-3", 0.001), ("3e6", 3_000_000), ("2.0", 2), ("'1e-3'", 0.001)],
        *[("yes", True), ("Off", False), ("'no'", "no"), ("y", "y"), ("~", None)],
        *[("010", 8), ("08", "08"), ("0o10", "0o10"), ("1_000", 1000), ("1:30", 90)],
        *[("'10'", "10"), ("'0.10'", "0.10"), ("'1.0e-3'", "1.0e-3"), ("'010'", "010")],
        *[("2024-01-02", "2024-01-02"), ("2024-01-02T03:04:05Z", "2024-01-02T03:04:05Z")],
        *[(".inf", math.inf), ("[on, {1: 1e-2}]", [True, {"1": 0.01}])],
    ],
)
def test_a_value_means_what_wandb_makes_of_it(typed, meant, write_study, hpsearch_cli):
    text = f"program: a.py\nmethod: grid\nparameters:\n  x:\n    value: {typed}\n"
    study = write_study(hpsearch_cli("import", write_study(text, "sweep")).stdout)
    settings = StudySource(study).spec.model
    assert repr(settings["x"]) == repr(meant)
    config = yaml.safe_load(FILES["wandb_config_file"][1](settings))
    assert repr(config["x"]["value"]) == repr(meant)


@pytest.mark.parametrize("command", [[], ["${args_json}"], ["${args}"]])
@pytest.mark.parametrize(
    "config",
    [
        {"net.depth": 3, "net.width": 4, "trial": 5},
        {"a": {"b.c": 1, "d": {"e": 2}}, "f.g": {"h": 3}},
        {"net": {"depth": 2}, "net.depth": 3, "net.width": 4},
    ],
)
def test_a_dot_in_a_name_nests_nothing(config, command, imported, hpsearch_cli, inline, in_tmp):
    def written(tree):
        return {
            name: {"parameters": written(each)} if isinstance(each, dict) else {"value": each}
            for name, each in tree.items()
        }

    done = imported(parameters=written(config), command=[sys.executable, "${program}", *command])
    assert hpsearch_cli("run", done.path, "--out", "run").returncode == 0
    read = yaml.safe_load((in_tmp / "run/trials/0/wandb-config.yaml").read_text())
    assert {name: each["value"] for name, each in read.items()} == config
    flags = [f"--{name}={each}" for name, each in config.items()]
    wanted = {"${args_json}": [json.dumps(config)], "${args}": flags}[command[0]] if command else []
    assert json.loads((in_tmp / "run/trials/0/arguments.json").read_text()) == wanted


def test_wandb_runs_offline_where_it_locks_the_settings(imported):
    assert "WANDB_MODE=offline" in imported(parameters=SETTINGS).spec.command


@pytest.mark.parametrize(
    "entry",
    [
        {"values": ["a", "b", "c"], "probabilities": [0.75, 0.25, 0]},
        {
            "values": ["a", "b"],
            "probabilities": [0.75, 0.25],
            "distribution": "categorical_w_probabilities",
        },
        {"values": ["a", "b", "a", "a"]},
    ],
)
def test_values_are_drawn_as_often_as_the_sweep_says(imported, entry):
    spec = imported(parameters={"x": entry, "y": {"min": 0.0, "max": 1.0}}).spec
    sampler = make_sampler(Space(spec.space, {}), spec.search, spec.objectives, 0)
    drawn = [sampler.suggest(number)["x"] for number in range(500)]
    assert set(drawn) == {"a", "b"} and drawn.count("a") == pytest.approx(375, abs=30)


def test_several_metrics_are_several_objectives(imported):
    metrics = [{"name": "acc", "goal": "maximize"}, {"name": "size"}]
    done = imported(parameters=SETTINGS, method="custom", metric=None, metrics=metrics)
    assert list(done.spec.metrics) == ["acc", "size"]
    assert list(done.spec.directions) == ["maximize", "minimize"]


@pytest.mark.parametrize(
    ("stopping", "bands"),
    [
        ({"min_iter": 4}, [4, 12, 36]),
        ({"min_iter": 3, "eta": 1.5}, [3, 4, 6]),
        ({"max_iter": 27, "s": 2}, [3, 9]),
        ({"max_iter": 10, "s": 9, "eta": 2, "min_iter": 7}, [1, 2, 5]),
    ],
)
def test_hyperband_has_wandbs_bands(imported, stopping, bands):
    stopping = {"type": "hyperband", **stopping}
    pruner = imported(parameters=SETTINGS, early_terminate=stopping).spec.search.pruner
    assert pruner.bands[:3] == bands


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("eta", [2, 3])
def test_a_trial_goes_on_if_it_is_in_the_best_share_at_a_band(eta, strict):
    spec = PrunerSpec(name="bands", bands=[2, 4], eta=eta, strict=strict)
    pruner, seen = make_pruner(spec, "minimize", None), {2: [], 4: []}
    for number, losses in enumerate(np.random.default_rng(0).integers(9, size=(60, 6)).tolist()):
        for step, loss in enumerate(losses, 1):
            stops, best = False, min(losses[:step])
            if step in seen:
                seen[step].append(loss)
                stops = (loss if strict else best) > sorted(seen[step])[len(seen[step]) // eta]
            assert pruner.should_prune(number, step, best, loss) == stops
            if stops:
                break
        state, curve = State.PRUNED if stops else State.COMPLETE, enumerate(losses[:step], 1)
        pruner.learn(Trial(number, {}, state, loss, curve=tuple(curve)))


@pytest.mark.parametrize("step", ['"step": 500 * epoch, ', '"step": 0, ', ""])
def test_hyperband_counts_reports_whatever_their_step(step, imported, hpsearch_cli, inline, in_tmp):
    stopping = {"type": "hyperband", "min_iter": 3}
    parameters = {"x": {"min": 1, "max": 4}}
    done = imported(parameters=parameters, method="grid", run_cap=None, early_terminate=stopping)
    (in_tmp / "train.py").write_text(
        "import json, os\n"
        "number = int(os.environ['WANDB_SWEEP_PARAM_PATH'].split('/')[-2])\n"
        "for epoch in range(5):\n"
        f"    print('hpsearch:', json.dumps({{{step}'val/loss': number}}))\n"
    )
    assert hpsearch_cli("run", done.path).returncode == 0
    assert [len(each.curve) for each in StoredRun(done.path).trials()] == [5, 3, 3, 3]


def test_nothing_is_dropped_in_silence(imported):
    done = imported(
        parameters={"x": {"values": [1, 2], "probabilities": [0.9, 0.1], "typo": 1}},
        method="bayes",
        metric={"name": "acc", "goal": "maximize", "target": 0.9, "impute": "best"},
        early_terminate={"type": "hyperband", "min_iter": 1, "typo": 2},
        description="two\nlines: {",
        entity="team",
        project="p",
        command=["${program}", "${nonsense}"],
        run_cap=None,
    )
    lost = "parameters.x.typo method metric.impute "
    lost += "early_terminate.typo description entity project command.1 run_cap"
    for key in lost.split():
        assert f"Warning: {key} " in done.stderr and f"# Warning: {key} " in done.stdout
    assert done.spec.search.target == 0.9
    assert (done.spec.direction, done.spec.search.sampler) == ("maximize", "auto")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "this is no sweep"),
        ("data: {dataset: iris}", "this is no sweep"),
        ("parameters:\n  x: {distribution: loguniform}", "sweep.yaml:2: parameters.x.distribution"),
        ("parameters: {x: {distribution: log_uniform_values, min: 0, max: 1}}", "min above 0"),
        ("method: grid\nparameters: {x: {min: 0.0, max: 1.0}}", "grid takes no uniform"),
        ("parameters: {x: {values: [1, 2], probabilities: [1]}}", "one from 0 to 1 for each"),
        ("parameters: {x: {value: !!binary aGk=}}", "W&B cannot read"),
        ("parameters: {x: {min: 1}}", "add `max`"),
        ("parameters: {x: {value: 1}}", "add `program`"),
    ],
)
def test_a_mistake_is_named(text, message, write_study, hpsearch_cli):
    done = hpsearch_cli("import", write_study(text, "sweep"))
    assert (done.returncode, done.stdout) == (2, "") and message in done.stderr
