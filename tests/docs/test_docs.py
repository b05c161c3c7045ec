"""The manual's examples run, and its links lead somewhere."""

import ast
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

from hpsearch.spec.source import StudySource

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)
    return [block for block in found if "SLURMCluster" not in block]


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture
def churn(in_tmp, inline, small_plan):
    months = np.random.default_rng(0).integers(1, 60, 100)
    rows = {"customerID": range(100), "months": months, "Churn": np.where(months < 20, "Yes", "No")}
    pd.DataFrame(rows).to_csv("churn.csv", index=False)


@pages_with("python")
def test_python_examples_run(page, churn, hpsearch_cli, monkeypatch):
    if page.name == "deploying.md":
        monkeypatch.setattr(
            "hpsearch.objectives.supervised.distillation.rows_to_distil", lambda rows: 1
        )
        Path("churn.yaml").write_text("data: {path: churn.csv, target: Churn}\nspace: {}")
        run_commands(page, hpsearch_cli)
    names = {"__name__": "example"}
    for block in blocks(page, "python"):
        exec(compile(block, str(page), "exec"), names)
    assert len(names) > 2


@pages_with("yaml")
def test_yaml_examples_are_studies_or_parts_of_one(page):
    for block in blocks(page, "yaml"):
        written = YAML(typ="safe", pure=True).load(block)
        needed = (
            {}
            if {"command", "function", "external"} & written.keys()
            else {"data": {"dataset": "iris"}}
        )
        assert StudySource(needed | written).spec.name


def run_commands(page, hpsearch_cli):
    for line in blocks(page, "sh")[0].splitlines():
        command, _, file = line.partition(" > ")
        done = hpsearch_cli(*shlex.split(command)[1:])
        assert done.returncode == 0, done.stderr
        if file:
            Path(file).write_text(done.stdout)


def test_the_first_study_runs(churn, hpsearch_cli):
    run_commands(ROOT / "docs/reference/commands.md", hpsearch_cli)
    assert len(pd.read_csv("predictions.csv")) == 100


def test_the_tutorial_runs_and_begins_as_it_says(in_tmp, inline, small_plan, hpsearch_cli):
    page = ROOT / "docs/tutorial.md"
    exec(blocks(page, "python")[0], {})
    Path("tumours.yaml").write_text(blocks(page, "yaml")[0])
    check, run, predict = (shlex.split(block)[1:] for block in blocks(page, "sh"))
    quickly = ["--set", "search.trials=1", "--set", "model.max_iter=2", "--set", "final=best"]
    assert check == ["check", run[1]]
    done = hpsearch_cli(*run, *quickly)
    assert done.returncode == 0, done.stderr
    _, opening, *_, predictions = blocks(page, "text")
    assert "\n".join(opening.splitlines()[:4]) in done.stderr
    header, *rows = hpsearch_cli(*predict).stdout.splitlines()
    assert (header, len(rows)) == (predictions.splitlines()[0], 5)


@pytest.mark.slow
def test_the_messages_that_the_page_on_failures_quotes_exist():
    page = (ROOT / "docs/guides/troubleshooting.md").read_text()
    cells = re.findall(r"^\| (`.*?`) \|", page, re.M)
    quoted = re.findall(r"`(.*?)`", "".join(cells))
    texts = "\n".join(
        node.value
        for path in (ROOT / "hpsearch").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    )
    assert quoted
    assert [each for each in quoted if each not in texts] == []


WANDB = """
import os, re, types
def init():
    global config
    text = open(os.environ["WANDB_SWEEP_PARAM_PATH"]).read()
    size = re.search("batch_size: .value: ([0-9]+)", text)
    config = types.SimpleNamespace(batch_size=int(size[1]))
    return types.SimpleNamespace(log=len, summary={})
"""


def test_the_sweep_runs(churn, hpsearch_cli, monkeypatch, in_tmp):
    Path("packages").mkdir()
    Path("packages/wandb.py").write_text(WANDB)  # The real one takes seconds to start.
    monkeypatch.setenv("PYTHONPATH", str(in_tmp / "packages"))
    page = ROOT / "docs/guides/wandb.md"
    Path("sweep.yaml").write_text(blocks(page, "yml")[0])
    Path("train.py").write_text(blocks(page, "text")[0])
    run_commands(page, hpsearch_cli)
    trials = pd.read_csv("runs/sweep/trials.csv")
    epochs = (trials.batch_size / trials.value).round(6)
    assert len(trials) == 4 and epochs[0] == 9 and set(epochs) <= {3, 9}


def test_the_trials_by_hand_run(hpsearch_cli):
    page = ROOT / "docs/guides/by-hand.md"
    Path("kiln.yaml").write_text(blocks(page, "yaml")[0])
    run_commands(page, hpsearch_cli)
    trials = pd.read_csv("runs/kiln/trials.csv")
    assert (trials.temp[0], trials.state.tolist()) == (200, ["COMPLETE", "FAIL"])


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_ci_runs_the_readmes_test_command():
    command = next(each for each in blocks(PAGES[0], "sh") if "pytest" in each).strip()
    assert command in (ROOT / ".ci" / "run").read_text()
