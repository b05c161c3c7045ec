import json
import signal

import pytest

from hpsearch.results.folder.stored import StoredRun


@pytest.mark.parametrize(
    ("sent", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, 130)]
)
def test_a_signal_mid_trial_loses_nothing_and_leaves_no_process(study, start, sent, status):
    study.write(trials=6, workers=2)
    study.hold(1)
    study.hold(3)
    run = start()
    run.wait_to_say("2/6 done")
    run.wait_for(lambda: study.is_held(3) and len(study.trials()) == 4)
    output = run.end_by(sent, status)
    before = study.trials()
    if sent != signal.SIGKILL:
        assert "run the same command" in output
        assert study.states() == ["COMPLETE", "WAITING"] * 2

    study.release(1)
    study.release(3)
    start().finish()
    after = study.trials()
    assert study.states() == ["COMPLETE"] * 6
    assert [trial.params for trial in after[:4]] == [trial.params for trial in before]
    assert sorted(number for number, _ in study.starts()) == [0, 1, 1, 2, 3, 3, 4, 5]
    assert after[1].datetime_start > before[2].datetime_complete


KILL_AT = """
import itertools, os, pathlib, signal, sqlalchemy
calls = itertools.count(1)
def kill(*_):
    if next(calls) == {count}:
        os.kill(os.getpid(), signal.SIGKILL)
"""
AT_STATEMENT = """
@sqlalchemy.event.listens_for(sqlalchemy.Engine, "after_cursor_execute")
def watch(connection, cursor, statement, *_):
    if statement.strip().startswith({start!r}):
        kill()
"""
AT_RENAME = """
replace = pathlib.Path.replace
def watch(path, target):
    if target.name == {name!r}:
        kill()
    return replace(path, target)
pathlib.Path.replace = watch
"""


def test_kills_in_the_middle_of_writes_lose_nothing(study, start):
    moments = [
        (1, AT_RENAME.format(name="summary.json")),
        (5, AT_STATEMENT.format(start="CREATE TABLE")),
        (1, AT_STATEMENT.format(start="INSERT INTO alembic_version")),
        (1, AT_STATEMENT.format(start="INSERT INTO study_user_attributes")),
        (2, AT_STATEMENT.format(start="INSERT INTO trial_values")),
        (1, AT_RENAME.format(name="report.html")),
    ]
    for count, hook in moments:
        start(prelude=KILL_AT.format(count=count) + hook).finish(-9)
    start().finish()
    assert study.states() == ["COMPLETE"] * 4
    assert [number for number, _ in study.starts()].count(0) == 1
    assert not list(study.run_folder.glob(".*partial"))


def test_a_network_study_ends_the_same_with_other_workers_and_a_kill_at_the_end(
    write_study, start, hpsearch_cli, inline, in_tmp
):
    write_study(
        {
            "data": {"dataset": "iris"},
            "validation": {"holdout": 0.3},
            "model": {"max_iter": 8, "hidden_layer_sizes": [8]},
            "search": {"trials": 22, "reproducible": True, "workers": 3},
            "final": "best",
        }
    )
    assert hpsearch_cli("run", "study.yaml", "--out", "unbroken").returncode == 0
    prelude = KILL_AT.format(count=1) + AT_RENAME.format(name="diagnostics.json")
    start(prelude=prelude).finish(-9)
    assert hpsearch_cli("run", "study.yaml").returncode == 0

    def outcome(folder):
        summary = json.loads((folder / "summary.json").read_text())
        trials = [(t.params, t.state, t.value, t.curve) for t in StoredRun(folder).trials()]
        return trials, summary["trials"], summary["best"], summary["test"]

    assert outcome(in_tmp / "runs/study") == outcome(in_tmp / "unbroken")
    assert outcome(in_tmp / "unbroken")[1]["PRUNED"] > 0


def test_a_timeout_leaves_no_trial_running(study, start):
    study.write(timeout=0.5)
    study.hold(0)
    assert "no trial finished within the timeout" in start().finish(1)
    assert set(study.states()) <= {"WAITING"}
