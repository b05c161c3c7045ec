"""`hpsearch ask` and `tell`, with no server."""

import itertools
import json
import re
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

import optuna
import pandas as pd
import pytest

from hpsearch import run_study
from hpsearch.results.folder.run_folder import RunFolder
from hpsearch.results.folder.stored import StoredRun
from hpsearch.run.by_hand.values import typed_result
from hpsearch.search.history import LAG
from hpsearch.search.storage.writer import TrialTable
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.writing import yaml_text
from hpsearch.utils import clock
from hpsearch.utils.errors import InputError
from tests.fixtures.processes import PATIENCE

STUDY = {"metric": "loss", "direction": "minimize", "space": {"x": {"low": 0.0, "high": 1.0}}}
TWO = Objectives(["yield", "cost"], ["maximize", "minimize"], {"purity": {"min": 1}})


class Lab:
    def __init__(self, cli):
        self.cli = cli

    def write(self, **keys):
        Path("study.yaml").write_text(yaml_text(STUDY | {"external": True} | keys))

    def ask(self):
        done = self.cli("ask", "study.yaml")
        return json.loads(done.stdout) if done.returncode == 0 else (done.returncode, done.stderr)

    def tell(self, number, value, *options):
        return self.cli("tell", "study.yaml", number, "--value", value, *options)

    def trials(self):
        return pd.read_csv("runs/study/trials.csv")


@pytest.fixture
def lab(hpsearch_cli):
    return Lab(hpsearch_cli)


def test_it_is_the_search_that_a_function_gets(lab, inline):
    search = {"trials": 12, "sampler": "tpe"}
    lab.write(search=search, model={"oven": "gas"})
    while isinstance(trial := lab.ask(), dict):
        assert trial["params"]["oven"] == "gas"
        done = lab.tell(trial["number"], -trial["params"]["x"])
    same = run_study(STUDY | {"search": search}, "function", function=lambda x: -x)
    assert lab.trials().x.tolist() == same.trials.x.tolist()
    assert f"Trial {same.best.number} wins" in done.stdout
    assert trial[0] == 1 and "Raise `search.trials`" in trial[1]
    assert Path("runs/study/report.html").is_file()

    lab.write(search=search | {"trials": 20}, model={"oven": "gas"})
    lab.tell(lab.ask()["number"], -5)
    assert json.loads(Path("runs/study/summary.json").read_text())["best"]["number"] == 12


def test_trials_stay_open_for_days_and_slips_lose_nothing(lab, monkeypatch):
    lab.write(search={"lease": 1, "trial_timeout": 1}, time_limit=1)
    assert lab.tell(0, 1).returncode == 2 and not Path("runs").exists()
    first, second = lab.ask(), lab.ask()

    class Later(datetime):
        @classmethod
        def now(cls):
            return datetime.now() + timedelta(days=9)

    monkeypatch.setattr("hpsearch.search.scheduler.datetime", Later)
    monkeypatch.setattr(clock, "now", lambda now=clock.now: now() + 9 * 86400)
    assert [each["number"] for each in (first, second, lab.ask())] == [0, 1, 2]
    assert lab.tell(1, "0,25").returncode == 0
    refusals = {
        "trial 1 has already been told, as 0.25. Add --correct": lab.tell(1, 0.25),
        "trial 3 has not been asked for. Yet to be told: trial 0, 2.": lab.tell(3, 1),
        "needs a number for 'loss'. You gave 'los'": lab.tell(0, "los=1"),
    }
    for message, done in refusals.items():
        assert (done.returncode, message in done.stderr) == (2, True)
    assert lab.cli("tell", "study.yaml", 2, "--error", "it burnt").returncode == 0
    trials = lab.trials()
    assert trials.state.tolist() == ["RUNNING", "COMPLETE", "FAIL"]
    assert (trials.reason[2], round(trials.seconds[1] / 86400)) == ("it burnt", 9)
    assert f"0: {{x: {first['params']['x']}}}" in lab.cli("show", "study.yaml").stdout
    assert lab.cli("report", "runs/study").returncode == 0
    assert "it burnt" in Path("runs/study/report.html").read_text()


def test_a_correction_replaces_a_result_and_the_winner(lab):
    lab.write(search={"trials": 2})
    lab.ask(), lab.ask(), lab.tell(0, 0.5)
    assert "Trial 1 wins" in lab.tell(1, 0.06).stdout
    assert "Trial 0 wins" in lab.tell(1, 0.6, "--correct").stdout
    assert "Trial 1 wins" in lab.tell(0, "nan", "--correct").stdout
    assert lab.tell(1, "o.7", "--correct").returncode == 2
    assert lab.tell(2, 0.7, "--correct").returncode == 2
    stored = optuna.load_study(study_name="study", storage="sqlite:///runs/study/study.db").trials
    assert [(t.state.name, t.value) for t in stored] == [("FAIL", None), ("COMPLETE", 0.6)]


def test_a_command_that_dies_at_any_write_loses_nothing_and_can_be_repeated(lab, monkeypatch):
    class Died(BaseException):
        pass

    def dies_at(count, command):
        def counted(write):
            def wrapper(*arguments):
                if next(writes) >= count:
                    raise Died
                return write(*arguments)

            return wrapper

        writes = itertools.count()
        with monkeypatch.context() as patch:
            patch.setattr(RunFolder, "write", counted(RunFolder.write))
            patch.setattr(TrialTable, "write", counted(TrialTable.write))
            with suppress(Died):
                command()
                return False
        return True

    lab.write(search={"trials": 2})
    lab.ask(), lab.ask(), lab.tell(0, 2)
    for count in itertools.count():
        if not dies_at(count, lambda: lab.tell(1, 1)):
            break
        first, second = StoredRun(Path("runs/study")).trials()
        assert (first.value, second.state, second.value) in [
            (2, "RUNNING", None),
            (2, "COMPLETE", 1),
        ]
    assert count > 5 and lab.trials().value.tolist() == [2, 1]
    assert "Trial 1 wins" in lab.cli("show", "study.yaml").stdout


def test_an_open_trial_outlasts_an_edit(lab):
    lab.write(space={"x": {"low": 0.0, "high": 1.0, "guess": 0.9}})
    assert lab.ask()["params"] == {"x": 0.9}
    lab.write(seed=1)
    assert "seed was 0 and is now 1" in lab.ask()[1]
    lab.write(require="x < 0.5", search={"target": 1})
    assert lab.ask()["params"]["x"] < 0.5
    done = lab.tell(0, 0)
    assert (done.returncode, "set aside" in done.stderr) == (0, True)
    assert "stopped at its target. Trial 1 wins" in lab.tell(1, 1).stdout
    assert lab.trials().value.tolist() == [0, 1]


def test_a_reproducible_study_waits_for_its_oldest_trial(lab):
    lab.write(search={"reproducible": True})
    *_, last, refusal = (lab.ask() for _ in range(LAG + 1))
    assert (last["number"], refusal[0], "reproducible" in refusal[1]) == (LAG - 1, 1, True)
    lab.tell(0, 1)
    assert lab.ask()["number"] == LAG


def test_the_folder_is_found_from_elsewhere_and_only_an_external_study_is_asked(lab, monkeypatch):
    lab.write()
    assert "The trials run elsewhere" in lab.cli("check", "study.yaml").stdout
    lab.ask()
    Path("other").mkdir()
    monkeypatch.chdir("other")
    assert lab.cli("tell", "../study.yaml", 0, "--value", 1).returncode == 0
    lab.write(external=None, command=["true"])
    assert "only a study with `external: true`" in lab.ask()[1]


def test_commands_at_once_take_turns(lab, start):
    lab.write()
    asked = [start("ask", "study.yaml") for _ in range(3)]
    outputs = "".join(each.finish() for each in asked)
    assert sorted(re.findall(r'"number": (\d)', outputs)) == ["0", "1", "2"]
    assert lab.trials().x.nunique() == 3
    told = [start("tell", "study.yaml", n, "--value", v) for n, v in ((0, 1), (0, 2), (1, 3))]
    statuses = [each.process.join(PATIENCE) or each.process.exitcode for each in told]
    assert statuses in ([0, 2, 0], [2, 0, 0])
    assert lab.trials().value[:2].tolist() == [1 + statuses.index(0), 3]


@pytest.mark.parametrize(
    "values",
    [
        ["yield=0.5", "cost=-1200", "purity=3"],
        [" Purity = +3. ", "COST=\N{MINUS SIGN}1 200", "Yield=0,5"],
        ["5E-1", "-1,200.0", "purity=3"],
    ],
)
def test_values_as_people_type_them(values):
    result = typed_result(values, None, TWO)
    assert (result.value, result.details["recorded"]) == (
        0.5,
        {"yield": 0.5, "cost": -1200, "purity": 3},
    )


@pytest.mark.parametrize(
    ("values", "error", "message"),
    [
        ([], None, "give `--value`"),
        (["1"], "it broke", "not both"),
        (["1,234"], None, "could be 1234 or 1.234"),
        (["85%"], None, "has a unit"),
        (["good"], None, "is no number"),
        (["1e999"], None, "is no number"),
        (["1", "2"], None, "a number for 'purity'"),
        (["1", "cost=nan", "purity=1"], None, "a number for 'cost'"),
        (["1", "2", "3"], None, "more numbers than metrics"),
        (["1", "yield=2"], None, "given twice"),
    ],
)
def test_a_slip_is_refused(values, error, message):
    with pytest.raises(InputError, match=message):
        typed_result(values, error, TWO)


def test_nan_is_a_trial_that_diverged():
    assert typed_result(["NaN"], None, TWO).diverged
