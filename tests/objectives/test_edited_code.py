import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hpsearch import SearchCV, run_study
from hpsearch.objectives.sources import command_sources, digests

MODULE = """
from sklearn.linear_model import Ridge
import own_helper
class Own(Ridge):
    def predict(self, X):
        return super().predict(X) + own_helper.SHIFT
"""


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["python", "-u", "train.py", "--log", "out.txt"], ["pkg/__init__.py", "train.py"]),
        (["python3", "-m", "pkg.fit", "out.txt"], ["pkg/__init__.py", "pkg/fit.py", "pkg/near.py"]),
        (["./run", "out.txt", "--output=made.py"], ["run"]),
        (["sh", "run", "-o", "made.py"], ["run"]),
        (["sh", "-c", "sh run 1 >made.py 2> out.txt"], ["run"]),
        (["env", "A=1", "bash", "my job.sh"], ["my job.sh"]),
    ],
)
def test_a_commands_code_is_told_from_its_output(tmp_path, command, expected):
    (tmp_path / "pkg").mkdir()
    for name in ("run", "out.txt", "made.py", "my job.sh", "pkg/__init__.py", "pkg/near.py"):
        (tmp_path / name).touch()
    (tmp_path / "train.py").write_text("import os, pkg")
    (tmp_path / "pkg/fit.py").write_text("from . import near")
    assert sorted(command_sources([command], tmp_path, tmp_path / "trials")) == expected


FILES = {
    "w.sh": 'cd "$(dirname "$0")/src"; python3 fit.py "$@"',
    "far.sh": 'cd "$(find_it)" && python3 fit.py',
    "Makefile": "all: t\nt: ready\n\t@python3 main.py $(X)\nready:\nplot:\n\tpython3 plot.py\n",
    "main.py": "import part",
    **dict.fromkeys(["src/fit.py", "src/main.py", "lib/part.py", "plot.py"], ""),
}


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["sh", "-c", "cd src && python3 fit.py 1"], ["src/fit.py"]),
        (["sh", "w.sh", "1"], ["src/fit.py", "w.sh"]),
        (["sh", "far.sh"], ["far.sh", "src/fit.py"]),
        (["make", "t", "X=1"], ["Makefile", "main.py"]),
        (["make"], ["Makefile", "main.py"]),
        (["env", "PYTHONPATH=no:lib", "python3", "main.py"], ["lib/part.py", "main.py"]),
        (["python3", "-c", "from src import fit; fit.go()", "1"], ["src/fit.py"]),
        (["python3", "main.py", "--out", "src", "x" * 300 + ".py"], ["main.py"]),
    ],
)
def test_code_is_found_behind_other_commands_and_no_more(tmp_path, command, expected):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert sorted(command_sources([command], tmp_path, tmp_path / "trials")) == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("job.sh", 'cd "$(dirname "$0")"\n/bin/sh -c true\npython lib/fit.py "$@" > made.py'),
        ("job.sh", 'python "$HERE/lib/fit.py"'),
        ("job.sh", '. "$(dirname "$0")/lib/fit.py"'),
        ("job.sh", "sed s/a/b/ lib/fit.py >made.py\npython made.py"),
        ("job.sh", "cp lib/fit.py made.py\npython made.py"),
        ("job.R", 'source("lib/fit.py")'),
        ("job.py", "subprocess.run([sys.executable, 'lib/fit.py'])\nopen('made.py')"),
        ("job.py", "sys.path.insert(0, str(HERE / 'lib'))\nimport fit"),
        ("job.py", "importlib.import_module('lib.fit')"),
        ("job", "#!/usr/bin/env python3\nfrom lib import fit"),
    ],
)
def test_a_script_is_followed_to_its_helpers(tmp_path, name, text):
    (tmp_path / "lib").mkdir()
    for each in ("lib/fit.py", "made.py"):
        (tmp_path / each).touch()
    (tmp_path / name).write_text(text)
    assert sorted(digests([tmp_path / name], tmp_path)) == [name, "lib/fit.py"]


@pytest.mark.usefixtures("inline")
def test_scores_of_an_edited_script_are_set_aside(write_study, hpsearch_cli):
    study = {"command": ["sh", "job.sh", "{x}"], "metric": "loss", "direction": "minimize"}
    write_study(study | {"space": {"x": [1, 2]}, "search": {"trials": 2}})

    def run(digit, *options, remark=""):
        Path("job.sh").write_text(f"""echo 'hpsearch: {{"loss": '{digit}$1'}}' {remark}""")
        done = hpsearch_cli("run", "study.yaml", "--out", "run", *options)
        assert done.returncode == 0, done.stderr
        summary = json.loads(Path("run/summary.json").read_text())
        return summary["best"]["value"], sum(summary["trials"].values())

    assert [run(1), run(2), run(1), run(2)] == [(11, 2), (21, 4), (11, 4), (21, 4)]
    assert "job.sh changed since it ran" in Path("run/trials.csv").read_text()
    for options in (["--same-code"], ["--same-code"], []):
        assert run(2, *options, remark="# Tidied.") == (21, 4)


@pytest.mark.usefixtures("inline")
def test_trials_without_a_mark_go_by_the_studys_digests(in_tmp, repository, hpsearch_cli):
    shutil.copytree(repository / "tests/formats/2-command", in_tmp, dirs_exist_ok=True)
    script = Path("trial.sh").read_text()
    for text, aside in [(f"{script}\ntrue", [0, 1, 2]), (script, [3, 4, 5])]:
        Path("trial.sh").write_text(text)
        assert hpsearch_cli("run", "study.yaml", "--out", "run").returncode == 0
        assert json.loads(Path("run/summary.json").read_text())["concluded"]["set_aside"] == aside


@pytest.mark.usefixtures("inline", "in_tmp")
def test_an_estimators_edited_helper_outdates_its_model(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("own_edited.py").write_text(MODULE)
    study = {"data": {"dataset": "diabetes"}, "estimator": "own_edited.Own"}

    def run(helper):
        Path("own_helper.py").write_text(helper)
        return run_study(study | {"space": {"alpha": [1, 2]}, "metric": "mae"}, "run")

    first = run("SHIFT = 0")
    assert run("# Nothing is added.\n\nSHIFT = 0").best == first.best
    shifted = run("SHIFT = 1000")
    assert min(shifted.best.value, shifted.test.value) > 900
    with pytest.raises(RuntimeError):
        run("SHIFT = None")
    assert not Path("run/model.skops").exists()
    assert json.loads(Path("run/summary.json").read_text())["best"] is None


CELL = """
import dataclasses, functools, logging, re
import numpy as np, pandas as pd
from scipy import sparse
from sklearn.tree import DecisionTreeRegressor
LOG, RNG = logging.getLogger("mine"), np.random.default_rng()
WORDS, PATTERN = {"a", "b", "c"}, re.compile("a")
CONFIG = {"sizes": [1]}
FRAME = pd.DataFrame({"a": [1.5, 2], "b": ["u", None], "c": pd.to_datetime(["2020-01-01"] * 2)})
TREE = DecisionTreeRegressor(random_state=0).fit([[0], [1]], [0, 11])
EYE = sparse.eye_array(2).tocsr() * 12
@dataclasses.dataclass
class Net:
    width: int = 3
    def size(self):
        return self.width * 4
    @property
    def depth(self):
        return 5
NET = Net(6)
def helper(x, offset=7):
    return helper(x - 1) if x > 0 else sum(each * 8 for each in CONFIG["sizes"]) + offset
def make(scale):
    return lambda: scale
inner = functools.partial(make(9))
UNUSED = 10
def train(x):
    LOG, RNG, WORDS, PATTERN, FRAME, TREE, EYE
    return x + helper(x) + inner() + NET.size() + NET.depth
"""
EDITS = {"[1]}": "[2]}", "1.5": "2.5", '"u"': '"v"', "* 4": "* 44", "return 5": "return 55"}
EDITS |= {"Net(6)": "Net(66)", "=7": "=77", "* 8": "+ 8", "(9)": "(99)", "11]": "1]", "* 12": "* 2"}
DIGEST = (
    "from hpsearch.objectives.function.live_code import LiveCode\ndigest = LiveCode().digest(train)"
)


def digest_of(cell):
    exec(f"{cell}\n{DIGEST}", names := {"__name__": "__main__"})
    return names["digest"]


@pytest.mark.parametrize("old", EDITS)
def test_an_edit_of_anything_that_a_cell_uses_is_seen(old):
    assert digest_of(CELL.replace(old, EDITS[old])) != digest_of(CELL)


@pytest.mark.slow
def test_a_cell_is_the_same_with_comments_and_in_another_process():
    tidied = CELL.replace(":\n", ":  # Why.\n\n").replace("UNUSED = 10", "")
    done = subprocess.run(
        [sys.executable, "-c", f"{tidied}\n{DIGEST}\nprint(digest)"], capture_output=True, text=True
    )
    assert done.stdout.strip() == digest_of(CELL), done.stderr


@pytest.mark.usefixtures("inline", "in_tmp")
def test_a_cells_function_depends_on_the_modules_that_it_imports(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())

    def train(x):
        import cell_helper  # noqa: F401

        return x

    def run(helper, **options):
        Path("cell_helper.py").write_text(helper)
        study = {"space": {"x": [1, 2]}, "metric": "loss", "direction": "minimize"}
        return len(run_study(study, "run", function=train, **options).trials)

    assert [run("A = 1"), run("A = 1  # One."), run("A = 2")] == [2, 2, 4]
    assert [run("A = 3", same_code=True), run("A = 3")] == [4, 4]


def test_searchcv_sets_aside_the_scores_of_an_edited_scorer(tmp_path):
    from sklearn.dummy import DummyRegressor

    calls = []

    def fit(shift):
        def score(model, X, y):
            calls.append(1)
            return model.constant + shift

        model, space = DummyRegressor(strategy="constant"), {"constant": [1, 2]}
        search = SearchCV(model, space, scoring=score, cv=2, out=tmp_path / "run", random_state=0)
        return search.fit([[0]] * 4, [0] * 4).best_score_, len(calls)

    assert [fit(10), fit(10), fit(0), fit(10)] == [(12, 4), (12, 4), (2, 8), (12, 8)]


@pytest.mark.parametrize(("edit", "status", "scored"), [("# a note", 0, 3), ("pass", 1, 1)])
def test_an_edit_during_a_run_stops_it_unless_it_means_nothing(
    hpsearch_cli, inline, edit, status, scored
):
    Path("train.py").write_text(
        "import sys\n"
        f"if sys.argv[1] == '1': open(__file__, 'a').write('{edit}\\n')\n"
        "print('hpsearch: {\"loss\": 1}')\n"
    )
    study = {"command": [sys.executable, "-S", "train.py", "{trial}", "{x}"], "metric": "loss"}
    study |= {"direction": "minimize", "space": {"x": [1, 2, 3]}}
    Path("study.yaml").write_text(json.dumps(study))
    done = hpsearch_cli("run", "study.yaml", "--out", "run")
    assert done.returncode == status
    assert ("train.py changed while the search ran" in done.stderr) == bool(status)
    assert json.loads(Path("run/summary.json").read_text())["trials"]["COMPLETE"] == scored


def test_studies_in_two_folders_each_get_their_own_module_of_one_name(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    study = {"function": "twin.loss", "metric": "loss", "direction": "minimize"}
    study |= {"space": {"x": [1]}, "search": {"workers": 1}}
    for name, offset in (("a", 10), ("b", 20)):
        (folder := tmp_path / name).mkdir()
        (folder / "twin_helper.py").write_text(f"def offset():\n    return {offset}\n")
        code = "import twin_helper\ndef loss(x):\n    return x + twin_helper.offset()\n"
        (folder / "twin.py").write_text(code)
        (folder / "study.yaml").write_text(json.dumps(study))
    runs = [run_study(tmp_path / n / "study.yaml", tmp_path / str(i)) for i, n in enumerate("aba")]
    assert [each.best.value for each in runs] == [11, 21, 11]
