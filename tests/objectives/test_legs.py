"""Functions and programs that are trained in legs."""

import json
import signal
import subprocess
from collections import Counter

import pandas as pd
import pytest
import yaml

from hpsearch import run_study
from hpsearch.objectives.legs import Legs
from hpsearch.search.checkpoints import delete_checkpoint
from hpsearch.search.job import Job, Leg, Progress, Result
from hpsearch.utils.errors import InputError

ASHA = {"trials": 4, "steps": 9, "sampler": "random", "pruner": {"name": "asha", "warmup": 1}}
STUDY = {"metric": "loss", "direction": "minimize", "space": {"x": {"low": 0.0, "high": 1.0}}}


def epochs(folder, stop, loads=True, saves=True):
    file, log = folder / "epoch", folder.parent.parent / "trained"
    for epoch in range(int(file.read_text()) if loads and file.exists() else 0, stop):
        with log.open("a") as trained:
            trained.write(f"{folder.parent.name}:{epoch}\n")
        if saves:
            file.write_text(str(epoch + 1))
        yield epoch + 1


def bare(x, checkpoint_dir, stop_step):
    for epoch in epochs(checkpoint_dir, stop_step):
        yield x + 1 / epoch


def from_zero(x, checkpoint_dir=None, stop_step=None):
    for epoch in epochs(checkpoint_dir, stop_step):
        yield {"step": epoch - 1, "loss": x + 1 / epoch}


def only_returns(x, checkpoint_dir, stop_step):
    return x + 1 / max(epochs(checkpoint_dir, stop_step))


def is_stopped(x, checkpoint_dir, max_steps):
    for epoch in epochs(checkpoint_dir, max_steps):
        yield x + 1 / epoch


def never_loads(x, checkpoint_dir, stop_step):
    for epoch in epochs(checkpoint_dir, stop_step, loads=False):
        yield {"step": epoch, "loss": x + 1 / epoch}


def never_loads_nor_counts(x, checkpoint_dir, stop_step):
    for epoch in epochs(checkpoint_dir, stop_step, loads=False):
        yield x + 1 / epoch


def never_saves(x, checkpoint_dir, stop_step):
    for epoch in epochs(checkpoint_dir, stop_step, saves=False):
        yield x + 1 / epoch


def endless(x):
    for epoch in range(1, 10**6):
        yield x + 1 / epoch


def check_run(out):
    """The best setting has won at its last step, and only complete trials have a checkpoint."""
    summary, trials = (
        json.loads((out / "summary.json").read_text()),
        pd.read_csv(out / "trials.csv"),
    )
    assert summary["best"]["value"] == pytest.approx(trials.x.min() + 1 / 9)
    assert set(trials.state) == {"COMPLETE", "PRUNED"}
    kept = {int(each.parent.name) for each in out.glob("trials/*/checkpoint")}
    assert kept == set(trials.number[trials.state == "COMPLETE"])
    return summary, max(Counter((out / "trials" / "trained").read_text().split()).values())


@pytest.mark.parametrize("function", [bare, from_zero, only_returns, is_stopped])
def test_a_function_trains_no_epoch_twice(inline, tmp_path, function):
    run_study(STUDY | {"search": ASHA}, function=function, out=tmp_path / "run")
    summary, most = check_run(tmp_path / "run")
    assert (most, summary["warnings"]) == (1, [])


@pytest.mark.parametrize("function", [never_loads, never_loads_nor_counts, never_saves])
def test_one_that_starts_again_is_told_so(inline, tmp_path, function):
    run_study(STUDY | {"search": ASHA}, function=function, out=tmp_path / "run")
    summary, most = check_run(tmp_path / "run")
    assert most > 1
    assert sum("started again from its first step" in each for each in summary["warnings"]) == 1
    assert any("nothing in its" in each for each in summary["warnings"]) == (
        function is never_saves
    )


def test_steps_end_a_function_that_would_go_on(inline, tmp_path):
    run_study(STUDY | {"search": ASHA | {"trials": 1}}, function=endless, out=tmp_path / "run")
    summary = json.loads((tmp_path / "run" / "summary.json").read_text())
    assert summary["best"]["value"] == summary["best"]["params"]["x"] + 1 / 9
    assert "past `search.steps`" in summary["warnings"][0]


@pytest.mark.parametrize(
    ("study", "said"),
    [
        ({}, "`stop_step` needs the most steps"),
        ({"command": ["echo", "{x}", "{max_steps}"]}, "`max_steps` needs the most steps"),
        (
            {"command": ["echo", "{x}{checkpoint_dir}"], "search": {"pruner": "asha"}},
            "`asha` needs",
        ),
        ({"search": {"pruner": {"reduction": 2}}}, "for `name: asha` only"),
    ],
)
def test_what_is_missing_is_named(tmp_path, study, said):
    with pytest.raises(InputError, match=said):
        run_study(
            STUDY | study, function=None if "command" in study else bare, out=tmp_path / "run"
        )


SCRIPT = """
x=$1 folder=$2 stop=$3 epoch=$(cat "$2/epoch" 2>/dev/null || echo 0)
while [ $epoch -lt $stop ]; do
    epoch=$((epoch + 1))
    echo "$folder:$epoch" >> "$folder/../../trained"
    echo $epoch > "$folder/epoch"
    awk -v x=$x -v e=$epoch 'BEGIN {printf "epoch=%d loss=%.12f\\n", e, x + 1/e}'
    if [ $epoch = 3 ] && mkdir waiting 2>/dev/null; then sleep 600; fi
done
"""


def test_a_program_goes_on_from_its_rungs_after_the_search_is_killed(
    in_tmp, start, hpsearch_cli, inline
):
    (in_tmp / "train.sh").write_text(SCRIPT)
    command = ["sh", "train.sh", "{x}", "{checkpoint_dir}", "{stop_step}"]
    study = STUDY | {"command": command, "search": ASHA | {"workers": 1}}
    (in_tmp / "study.yaml").write_text(yaml.safe_dump(study))
    killed = start(*(arguments := ["run", "study.yaml", "--out", out := in_tmp / "run"]))
    killed.wait_to_say("Trial 1:")
    last = out / "trials" / "0" / "last-report.json"
    killed.wait_for(lambda: (in_tmp / "waiting").exists() and json.loads(last.read_text())[1] == 3)
    killed.end_by(signal.SIGKILL, -signal.SIGKILL)
    assert "paused" in hpsearch_cli("show", out).stdout
    hpsearch_cli(*arguments)
    summary, most = check_run(out)
    assert (most, summary["warnings"]) == (1, [])
    log = out / "trials" / str(summary["best"]["number"]) / "output.log"
    assert log.read_text().count("loss=") == 9
    again = subprocess.run("\n".join(summary["best"]["repeat"]), shell=True, capture_output=True)
    assert again.stdout.count(b"loss=") == 9


def program_run(tmp_path, script, *arguments, search=ASHA, **study):
    (tmp_path / "train.sh").write_text(script)
    command = ["sh", str(tmp_path / "train.sh"), "{x}", *arguments]
    study = STUDY | {"command": command, "space": {"x": [1, 2, 3]}} | study
    return run_study(study | {"search": search | {"sampler": "grid"}}, out=tmp_path / "run")


UNSTOPPABLE = """
trap '' TERM
for epoch in $(seq $(($(cat "$2/epoch" 2>/dev/null) + 1)) 9); do
    echo $epoch > "$2/epoch"
    echo "{\\"epoch\\": $epoch, \\"loss\\": $1.$((10 - epoch))}" | tee -a "$2/log.jsonl"
    if [ $epoch = 1 ]; then sleep 0.3; fi
done
"""


@pytest.mark.parametrize("report", [None, {"file": "{checkpoint_dir}/log.jsonl"}])
def test_the_scores_of_a_program_in_its_grace_are_not_lost(inline, tmp_path, report):
    result = program_run(tmp_path, UNSTOPPABLE, "{checkpoint_dir}", report=report)
    assert (result.best.value, result.warnings) == (1.1, [])
    assert sorted(result.trials.value) == [1.1, 2.9, 3.9]


def test_a_program_that_ignores_its_stop_is_complete_and_told_so(inline, tmp_path):
    result = program_run(tmp_path, UNSTOPPABLE, "{checkpoint_dir}", "{stop_step}")
    assert set(result.trials.state) == {"COMPLETE"}
    assert ["past its `stop_step`" in each for each in result.warnings] == [True]


SCORES_FIRST = """
for step in $(seq $(($(cat "$2/step" 2>/dev/null || echo -1) + 1)) ${3:-9}); do
    if [ $2 ]; then echo $step > "$2/step"; fi
    echo "step $step: loss=$1.$((9 - step))"
done
"""


@pytest.mark.parametrize("arguments", [[], ["{checkpoint_dir}", "{stop_step}"]])
def test_a_score_before_any_training_does_not_cost_the_last(inline, tmp_path, arguments):
    result = program_run(tmp_path, SCORES_FIRST, *arguments)
    assert (result.best.value, result.warnings) == (1.0, [])


def seen_by(job, folder):
    """What a job finds in its checkpoint folder. It then saves a file, and reports."""

    def evaluate(job):
        found.extend(each.name for each in (folder / "checkpoint").iterdir())
        (folder / "checkpoint" / "saved").touch()
        yield Progress(job.first_step + 1, 0.5)
        return Result(0.5)

    found = []
    list(Legs(9, frozenset(["checkpoint_dir"]), True).run(job, folder, evaluate))
    return found


def test_no_trial_gets_the_checkpoint_of_another(tmp_path):
    assert seen_by(Job(0, {"x": 1}, 0, leg=Leg()), tmp_path) == []
    assert seen_by(Job(0, {"x": 1}, 0, leg=Leg(after=1)), tmp_path) == ["saved"]
    assert seen_by(Job(0, {"x": 2}, 0, leg=Leg(after=1)), tmp_path) == []
    assert seen_by(Job(0, {"x": 2}, 0, leg=Leg()), tmp_path) == []


@pytest.mark.parametrize("link", ["0", "0/checkpoint", "0/checkpoint/data"])
def test_deleting_follows_no_link(tmp_path, link):
    (own := tmp_path / "own" / "checkpoint").mkdir(parents=True)
    (own / "weights").touch()
    (tmp_path / link).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / link).symlink_to(own.parent)
    delete_checkpoint(tmp_path / "0")
    assert (own / "weights").exists()
