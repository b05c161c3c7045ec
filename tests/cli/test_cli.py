import io
import json
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest

STUDIES = sorted((Path(__file__).parents[2] / "studies").glob("*.yaml"))
QUICK = ("--trials", 3, "--set", "model.max_iter=10", "--set", "model.hidden_layer_sizes=[8]")
NASTY = "=cmd|'\x1b[31m<b>[red]"
pytestmark = pytest.mark.usefixtures("small_plan")


@pytest.fixture
def shop(in_tmp):
    rng = np.random.default_rng(0)
    price, size = rng.uniform(1, 9, 300).round(2), rng.choice(["S", "M", "L"], 300)
    sold = np.where(price + 3 * (size == "L") > 6, NASTY, "no")
    rows = {
        "id": [f"A{n}" for n in range(300)],
        "price: €": price,
        "size": size,
        "shop": 1,
        "sold": sold,
    }
    pd.DataFrame(rows).to_csv("shop.csv", sep=";", decimal=",", index=False)
    return pd.DataFrame(rows)


def test_a_run_on_worker_processes_fills_the_run_folder(hpsearch_process, hpsearch_cli, repository):
    study = repository / "studies" / "digits.yaml"
    done = hpsearch_process(
        "run", study, "--trials", 14, "--workers", 2, "--set", "model.max_iter=15"
    )
    assert done.returncode == 0, done.stderr
    assert "Test log_loss" in done.stdout
    assert "optimistic" in done.stdout
    assert "Trial 13" in done.stderr
    assert "\x1b" not in done.stdout + done.stderr

    folder = Path("runs/digits")
    summary = json.loads((folder / "summary.json").read_text())
    assert (summary["format"], summary["name"], summary["direction"]) == (3, "digits", "minimize")
    assert (summary["data"]["rows"], sum(summary["trials"].values())) == (1797, 14)
    assert summary["test"]["low"] < summary["test"]["value"] < summary["test"]["high"] < 0.5
    stored = optuna.load_study(study_name="digits", storage=f"sqlite:///{folder}/study.db")
    winner = stored.trials[summary["best"]["number"]]
    assert (winner.params, winner.value) == (summary["best"]["params"], summary["best"]["value"])
    assert pd.read_csv(folder / "trials.csv").value.tolist() == pytest.approx(
        [t.value for t in stored.trials]
    )

    assert hpsearch_cli("show", study).stdout == done.stdout
    assert json.loads(hpsearch_cli("show", folder, "--json").stdout)["best"] == summary["best"]


@pytest.mark.usefixtures("inline")
@pytest.mark.parametrize("study", STUDIES, ids=lambda path: path.stem)
def test_each_bundled_study_runs(hpsearch_cli, study):
    shorter = "validation.folds=2" if "estimator:" in study.read_text() else "model.max_iter=8"
    done = hpsearch_cli("run", study, "--trials", 3, "--out", "out", "--set", shorter)
    assert done.returncode == 0, done.stderr
    assert sum(json.loads(Path("out/summary.json").read_text())["trials"].values()) == 3


@pytest.mark.usefixtures("inline")
def test_tuning_clearly_helps_in_the_first_study(hpsearch_cli, repository):
    assert (
        hpsearch_cli("run", repository / "studies" / "digits.yaml", "--trials", 6).returncode == 0
    )
    assert json.loads(Path("runs/digits/summary.json").read_text())["verdict"]["kind"] == "helped"


@pytest.mark.usefixtures("inline")
def test_from_init_to_predictions(hpsearch_cli, shop):
    started = hpsearch_cli("init", "shop.csv", "--target", "SOLD")
    assert "- id  # it looks like an ID" in started.stdout
    assert "- shop  #" in started.stdout
    Path("shop.yaml").write_text(started.stdout)
    done = hpsearch_cli("run", "shop.yaml", *QUICK[:2], "--set", "validation.folds=2")
    assert done.returncode == 0, done.stderr
    assert "\x1b" not in done.stdout + done.stderr

    shop[["size", "price: €"]].to_csv("new.tsv", sep="\t", index=False)
    assert (
        hpsearch_cli("predict", "shop.yaml", "new.tsv", "--proba", "-o", "out.csv").returncode == 0
    )
    predicted = pd.read_csv("out.csv")
    assert ((predicted.sold == "no") == (shop.sold == "no")).mean() > 0.95
    assert not predicted.sold.str.startswith("=").any()
    assert predicted.iloc[:, 1:].sum(axis=1).to_numpy() == pytest.approx(1)
    printed = hpsearch_cli("predict", "runs/shop", "shop.csv").stdout
    assert pd.read_csv(io.StringIO(printed)).sold.equals(predicted.sold)

    shop[["size", "id"]].to_csv("few.csv", index=False)
    refused = hpsearch_cli("predict", "runs/shop", "few.csv")
    assert (refused.returncode, "price: €" in refused.stderr) == (2, True)
    assert hpsearch_cli("predict", "runs/shop", "shop.csv", "-o", "shop.csv").returncode == 2


def test_inits_commented_defaults_are_the_defaults(hpsearch_cli, shop):
    from hpsearch.objectives.prepare import prepare
    from hpsearch.spec.source import StudySource

    text = hpsearch_cli("init", "shop.csv", "--target", -1).stdout
    head, _, tail = text.partition("change it.\n")
    uncommented = "".join(line[2:] for line in tail.splitlines(keepends=True))
    studies = []
    for each in (text, f"{head}\n{uncommented}"):
        Path("shop.yaml").write_text(each)
        studies.append(prepare(StudySource(Path("shop.yaml")).spec, Path()))
    assert studies[0].identity == studies[1].identity
    assert studies[0].space.dimensions == studies[1].space.dimensions


@pytest.mark.usefixtures("inline")
def test_running_again_scores_the_test_rows_only_if_trials_are_new(hpsearch_cli, write_study):
    study = write_study({"data": {"dataset": "iris"}, "validation": {"folds": 2}})
    first = hpsearch_cli("run", study, *QUICK)
    again = hpsearch_cli("run", study, *QUICK)
    assert (again.stdout, "results stand" in again.stderr) == (first.stdout, True)
    assert "scored 2 models" in hpsearch_cli("run", study, *QUICK[2:], "--trials", 4).stderr


@pytest.mark.usefixtures("inline")
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["run", "absent.yaml"], "cannot read the study file"),
        (["run", "study.yaml", "--set", "model.eta=1"], "command line: model.eta"),
        (["run", "study.yaml", "--trials", 0], "search.trials"),
        (["check", "study.yaml", "--set", "data.dataset=irs"], "Did you mean 'iris'"),
        (["show", "study.yaml"], "there is no run"),
        (["report", "nowhere"], "there is no run"),
        (["predict", "nowhere", "x.csv"], "there is no run"),
        (["init", "absent.csv", "--target", "y"], "there is no file"),
    ],
)
def test_a_mistake_gets_status_2_and_leaves_nothing(hpsearch_cli, write_study, arguments, expected):
    write_study({"data": {"dataset": "iris"}})
    done = hpsearch_cli(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert expected in done.stderr
    assert not Path("runs/study").exists()


def test_the_version_is_the_projects(hpsearch_cli, repository):
    project = tomllib.loads((repository / "pyproject.toml").read_text())["project"]
    done = hpsearch_cli("--version")
    assert (done.returncode, done.stdout) == (0, f"hpsearch {project['version']}\n")


def test_help_imports_nothing_heavy():
    script = "import sys, hpsearch.cli as c; c.call(['--help']); print(*sys.modules)"
    words = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True
    ).stdout.split()
    assert "predict" in words
    assert not {"numpy", "pydantic", "optuna"} & set(words)
