import ctypes
import json
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from functools import partial

import numpy as np
import pytest

from hpsearch import run_study
from hpsearch.objectives.function.live_code import function_sources
from hpsearch.objectives.shipping import packed, unpacked
from hpsearch.results.folder.stored import StoredRun

GRID = {"sampler": "grid", "workers": 1}


def tune(function, space=None, **others):
    study = {"space": space or {"x": [1, 2, 3]}, "metric": "loss", "direction": "minimize"}
    return run_study(study | {"search": GRID} | others, "run", function=function)


def reasons(result):
    failed = result.trials[result.trials.state == "FAIL"].itertuples()
    return {t.x: (result.folder / f"trials/{t.number}/error.txt").read_text() for t in failed}


def returns_after_yielding(x):
    yield 9.0
    return {"loss": x, "size": 7}


class Callable:
    def __call__(self, x):
        return x


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x,
        lambda x: np.float32(x),
        lambda x: {"loss": np.array(x), "note": "text", "curve": np.ones(3)},
        lambda **settings: settings["x"],
        lambda x: (x + 1 / step - 1 / 3 for step in (1, 2, 3)),
        lambda x: iter([{"step": 0, "loss": 5}, {"step": 10, "loss": x}]),
        partial(lambda scale, x: scale * x, 1),
        returns_after_yielding,
        Callable(),
    ],
)
def test_each_way_to_give_a_value(function, in_tmp, inline):
    result = tune(function)
    assert result.best.params == {"x": 1}
    assert result.trials.value.tolist() == pytest.approx(result.trials.x.tolist())
    assert result.model is None and not result.warnings


def test_every_number_is_a_column_and_a_taken_name_is_kept_apart(in_tmp, inline):
    trials = tune(lambda x: {"loss": x, "x": 2 * x, "seconds": 0.5, "size": 10 * x}).trials
    assert (trials["size"] == 10 * trials.x).all() and (trials.values_x == 2 * trials.x).all()
    assert (trials.values_seconds == 0.5).all() and (trials.loss == trials.value).all()


def test_it_gets_fixed_settings_and_only_the_built_in_ones_that_it_needs(in_tmp, inline):
    def train(x, epochs, trial, trial_dir, seed=5):
        (trial_dir / "weights").write_text(f"{trial} {epochs} {seed}")
        return x

    tune(train, model={"epochs": 4})
    assert (in_tmp / "run/trials/2/weights").read_text() == "2 4 5"


@pytest.mark.parametrize(
    ("function", "space", "message"),
    [
        (lambda lr: 0, {"lr_": [1]}, "space.lr_: .* no such argument.* Did you mean 'lr'"),
        (lambda x, y: 0, None, "it needs 'y'"),
        (lambda x, y: 0, {"x": [1, 2], "y": {"values": [1], "when": {"x": 1}}}, "a default"),
        ("train", None, "pass the function itself"),
        (lambda x, lock=threading.Lock(): 0, None, "cannot be sent to a worker"),  # noqa: B008
    ],
)
def test_a_mismatch_is_refused_before_any_trial(function, space, message, in_tmp, inline):
    with pytest.raises(ValueError, match=message):
        tune(function, space)
    assert not (in_tmp / "run").exists()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: None, "gave nothing"),
        (lambda x: "0.5", "gave a str"),
        (lambda x: {"los": x}, "no number called 'loss', only 'los'"),
    ],
)
def test_what_is_no_score_is_told(function, message, in_tmp, inline):
    with pytest.raises(RuntimeError, match=message):
        tune(function)


@pytest.mark.slow
def test_an_exception_an_exit_a_crash_and_a_hang_each_cost_one_trial(in_tmp):
    def stuck():
        time.sleep(60)

    def crashing():
        ctypes.string_at(0)

    def train(x):
        print("working on", x)
        {1: lambda: 1 / 0, 2: crashing, 3: stuck, 4: lambda: exit(3)}.get(x, int)()
        return x

    search = GRID | {"workers": 2, "trial_timeout": 1}
    result = tune(train, {"x": [1, 2, 3, 4, 5, 6]}, search=search)
    found = reasons(result)
    assert sorted(found) == [1, 2, 3, 4] and result.best.params == {"x": 5}
    assert found[1].startswith("ZeroDivisionError") and "in train" in found[1]
    assert "signal 11" in found[2] and "in crashing" in found[2]
    assert "trial_timeout" in found[3] and "in stuck" in found[3]
    assert "hpsearch/" not in "".join(found.values())
    log = in_tmp / "run" / "trials" / str(result.best.number) / "output.log"
    assert log.read_text() == "working on 5\n"


@pytest.mark.slow
def test_a_study_file_names_a_function_that_has_its_own_process_pool(write_study, hpsearch_cli):
    study = "function: pooled.objective\nmetric: loss\ndirection: minimize\nspace: {x: [1, 2]}"
    path = write_study(study)
    (path.parent / "offset.txt").write_text("10")
    (path.parent / "pooled.py").write_text(
        "from concurrent.futures import ProcessPoolExecutor\n"
        "import signal; signal.signal(signal.SIGUSR2, signal.SIG_DFL)\n"
        "open('offset.txt').close()\n"
        "def square(x): return x * x\n"
        "def objective(x):\n"
        "    with ProcessPoolExecutor(2) as pool:\n"
        "        return sum(pool.map(square, [x, x])) + int(open('offset.txt').read())\n"
    )
    (path.parent / "elsewhere").mkdir()
    os.chdir("elsewhere")
    assert hpsearch_cli("run", path, "--workers", 1, "--time-limit", 600).returncode == 0
    assert hpsearch_cli("check", path).returncode == 0
    assert sorted(t.value for t in StoredRun(path.parent / "elsewhere/runs/study").trials()) == [
        12,
        18,
    ]


def test_an_edit_is_told_and_another_function_is_refused(in_tmp, inline, hpsearch_cli):
    def train(x):
        return x

    tune(train)

    def train(x):
        return -x

    with pytest.raises(ValueError, match='function was "train" and is now "lambda"'):
        tune(lambda x: x)
    assert (
        "The function train, or a value that it uses, changed"
        in tune(train, {"x": [1, 2, 3, 4]}).warnings[0]
    )
    assert "got its function from Python" in hpsearch_cli("run", "run/study.yaml").stderr


@pytest.mark.parametrize("change", [lambda n: n, lambda n: np.full(3, n)])
def test_a_change_in_what_a_closure_uses_is_told(change, in_tmp, inline):
    def closure(shift):
        return lambda x: x + np.mean(shift)

    tune(closure(change(0)))
    assert not tune(closure(change(0)), {"x": [1, 2, 3, 4]}).warnings
    assert "changed since" in tune(closure(change(1)), {"x": [1, 2, 3, 4]}).warnings[0]


NOSY = """
import argparse, gc, json, logging, os, random, signal, sys, warnings
import numpy as np

argparse.ArgumentParser().parse_args()
assert "HPSEARCH_TOKEN" not in os.environ

def state():
    argparse.ArgumentParser().parse_args()
    os.umask(mask := os.umask(0))
    with warnings.catch_warnings(record=True) as caught:
        warnings.warn("heard")
    return {
        "variables": {n: v for n, v in os.environ.items() if n[-7:] not in ("THREADS", "U_COUNT")},
        "signals": [str(signal.getsignal(number)) for number in (1, 2, 13, 15)],
        "blocked": list(signal.pthread_sigmask(signal.SIG_BLOCK, [])),
        "descriptors": [n for n in range(3, 99) if os.path.exists(f"/dev/fd/{n}")
                        and os.get_inheritable(n)],
        "rest": [sys.argv[1:], sys.stdin.read(), len(caught), len(logging.root.handlers),
                 logging.root.level, np.geterr(), gc.isenabled(), gc.get_freeze_count(),
                 gc.get_threshold(), os.getcwd(), mask],
    }

def objective(x, trial_dir):
    (trial_dir / "state").write_text(json.dumps(state()))
    import settings
    assert os.environ["FROM_AN_IMPORT"]
    draws = {"loss": random.random(), "other": np.random.rand()}
    warnings.warn("for the log")
    logging.basicConfig(filename=trial_dir / "own.log", level="INFO")
    logging.info(x)
    random.seed(0), np.random.seed(0), np.seterr(all="raise"), warnings.simplefilter("ignore")
    os.chdir("/"), os.umask(0), gc.disable(), sys.argv.append("--x"), sys.stdin.close()
    os.environ["LEFT"] = "1"
    signal.signal(15, signal.SIG_IGN), signal.pthread_sigmask(signal.SIG_BLOCK, [1])
    with open(trial_dir / "printed", "w") as sys.stdout:
        return draws
"""


def test_each_trial_finds_a_process_as_a_script_would(write_study, hpsearch_process, in_tmp):
    def as_a_background_job():
        for number in (signal.SIGHUP, signal.SIGINT):
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

    (in_tmp / "nosy.py").write_text(NOSY)
    (in_tmp / "settings.py").write_text("import os; os.environ['FROM_AN_IMPORT'] = '1'")
    study = {"function": "nosy.objective", "metric": "loss", "direction": "minimize"}
    path = write_study(study | {"space": {"x": [1, 2, 3]}, "search": GRID})
    variables = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    options = {"env": variables | {"HPSEARCH_TOKEN": "t"}, "preexec_fn": as_a_background_job}
    ended = hpsearch_process("run", path, input="typed", **options)
    assert ended.returncode == 0 and "failed" not in ended.stderr, ended.stderr
    program = "import nosy, signal; signal.signal(1, signal.SIG_DFL); "
    program += "signal.signal(2, signal.default_int_handler); print(nosy.json.dumps(nosy.state()))"
    alone = subprocess.check_output([sys.executable, "-c", program], env=variables, input=b"")
    trials = StoredRun(in_tmp / "runs/study").trials()
    for trial in trials:
        folder = in_tmp / f"runs/study/trials/{trial.number}"
        assert json.loads((folder / "state").read_text()) == json.loads(alone)
        assert (folder / "own.log").read_text() == f"INFO:root:{trial.params['x']}\n"
        assert "for the log" in (folder / "output.log").read_text()
    assert len({value for trial in trials for value in trial.recorded.values()}) == 6


SETTINGS = """
import threading
K, TABLE, LOCK = 0, {"k": 0}, threading.Lock()
class Config:
    k = 0
def offset():
    with LOCK:
        return TABLE["k"] + Config.k
"""


def test_a_worker_has_the_modules_variables_that_the_caller_set(in_tmp, inline, monkeypatch):
    (in_tmp / "own_settings.py").write_text(SETTINGS)
    monkeypatch.syspath_prepend(in_tmp)
    import own_settings

    def train(x):
        return x + own_settings.K + own_settings.offset()

    assert tune(train).best.value == 1
    own_settings.K, own_settings.TABLE["k"], own_settings.Config.k = 100, 20, 3000
    assert tune(train).best.value == 3121
    content = packed(train, function_sources(train, "train")[1])
    monkeypatch.delitem(sys.modules, "own_settings")  # A worker imports it afresh.
    assert unpacked(content)(1) == 3121


def test_a_function_that_its_file_no_longer_holds_is_refused(in_tmp, monkeypatch):
    (file := in_tmp / "own_outdated.py").write_text("def train(x): return x + 1")
    monkeypatch.syspath_prepend(in_tmp)
    from own_outdated import train

    file.write_text("# A remark.\ndef train(x):\n    return x + 1")
    assert function_sources(train, "train")
    file.write_text("def train(x): return x + 2")
    with pytest.raises(ValueError, match=r"own_outdated\.train was edited since it was imported"):
        function_sources(train, "train")


def test_a_cells_cached_helper_reaches_a_worker():
    cell = "@functools.cache\ndef fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)"
    exec(
        f"import functools\n{cell}\ndef train(x): return fib(x)", names := {"__name__": "__main__"}
    )
    assert pickle.loads(packed(names["train"], {}))[0](50) == 12586269025


@pytest.mark.parametrize("sampler", ["auto", "tpe"])
def test_a_function_that_raises_optunas_exception_is_pruned(sampler, in_tmp, inline):
    import optuna

    class Hopeless(optuna.TrialPruned):
        pass

    def objective(x):
        if x < 0.3:
            raise Hopeless("before any report")
        yield x
        if x < 0.6:
            raise optuna.TrialPruned
        yield x

    study = {"metric": "loss", "direction": "minimize", "space": {"x": {"low": 0.0, "high": 1.0}}}
    study["search"] = {"trials": 14, "sampler": sampler, "pruner": "none"}
    for result in [run_study(study, function=objective) for _ in range(2)]:
        trials = result.trials
        assert list(trials.state == "PRUNED") == list(trials.x < 0.6) and not result.warnings
        assert list(trials.value.isna()) == list(trials.x < 0.3) and trials.value.isna().any()
