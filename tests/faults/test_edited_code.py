import sys
from pathlib import Path

import pytest

from hpsearch.objectives.sources import digests, scripts

MODULE = """
from sklearn.linear_model import Ridge
import own_helper
class Own(Ridge):
    pass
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
    assert sorted(digests(scripts(command, tmp_path), tmp_path)) == expected


@pytest.mark.usefixtures("inline")
def test_an_edited_script_is_told_until_it_has_scored(study, hpsearch_cli):
    def is_told(trials):
        done = hpsearch_cli("run", "study.yaml", "--trials", trials)
        assert done.returncode == 0
        return "trial.sh changed" in done.stderr

    assert not is_told(1)
    assert not is_told(2)
    Path("trial.sh").write_text(Path("trial.sh").read_text() + "true\n")
    assert [is_told(trials) for trials in (2, 3, 4)] == [True, True, False]


@pytest.mark.usefixtures("inline")
def test_an_estimators_edited_module_is_told(write_study, hpsearch_cli, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("own_edited.py").write_text(MODULE)
    Path("own_helper.py").touch()
    study = {"data": {"dataset": "diabetes"}, "estimator": "own_edited.Own", "final": "none"}
    write_study(study | {"space": {"alpha": [1, 2]}})
    assert hpsearch_cli("run", "study.yaml", "--trials", 1).returncode == 0
    Path("own_helper.py").write_text("SCALE = 2")
    done = hpsearch_cli("run", "study.yaml")
    assert (done.returncode, "own_helper.py changed" in done.stderr) == (0, True)
