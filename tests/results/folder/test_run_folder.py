import json
import signal
import sqlite3
from contextlib import closing, suppress
from urllib.request import ProxyHandler, build_opener

import pytest

# Root may write anywhere, so it gives up the capabilities that allow that.
AS_A_USER = """
import ctypes, os, struct
if os.geteuid() == 0:
    header = ctypes.create_string_buffer(struct.pack("Ii", 0x20080522, 0))
    assert ctypes.CDLL(None).capset(header, bytes(24)) == 0
"""
FILES_UP_TO = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({0}, {0}))"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.fixture
def run_here(study, hpsearch_cli, inline):
    def run(*arguments, status=0):
        result = hpsearch_cli("run", "study.yaml", *arguments)
        assert result.returncode == status, result.stderr
        return result.stderr

    return run


def test_other_programs_never_fail_a_trial(study, start, run_here, hpsearch_cli):
    study.write(trials=6)
    study.hold(1)
    study.hold(3)
    run = start()
    run.wait_to_say("1/6 done")
    assert "another run is using" in run_here(status=2)
    assert "1 complete" in hpsearch_cli("show", "study.yaml").stdout
    with closing(sqlite3.connect(study.run_folder / "study.db", 60)) as other:
        other.execute("BEGIN")
        other.execute("SELECT * FROM trials").fetchone()
        study.release(1)
        run.wait_to_say("3/6 done")
        other.rollback()
        other.execute("BEGIN EXCLUSIVE")
        study.release(3)
        run.wait_for(lambda: len(study.starts()) == 6)
    run.finish()
    assert study.states() == ["COMPLETE"] * 6


def test_ctrl_c_is_heard_while_another_program_locks_the_database(study, start, run_here):
    run_here()
    with closing(sqlite3.connect(study.run_folder / "study.db")) as other:
        other.execute("BEGIN EXCLUSIVE")
        run = start("run", "study.yaml", "--trials", 5)
        run.wait_to_say("Searching")
        run.end_by(signal.SIGINT, 130)


def test_the_dashboard_serves_curves_during_a_run_and_after_an_edit(
    study, start, run_here, free_port
):
    def get(path):
        with suppress(OSError):
            address = f"http://127.0.0.1:{port}/api/{path}"
            return json.load(build_opener(ProxyHandler({})).open(address))

    def curves():
        (listed,) = get("studies")["study_summaries"]
        trials = get(f"studies/{listed['study_id']}")["trials"]
        assert listed["study_name"] == "study"
        return [(each["state"], len(each["intermediate_values"])) for each in trials]

    study.write(space=[0.1, 0.2, 0.3], trials=2)
    study.hold(1)
    run, port = start(), free_port()
    run.wait_to_say("1/2 done")
    run.wait_for(lambda: [len(t.intermediate_values) for t in study.trials()] == [3, 2])
    dashboard = start("dashboard", "study.yaml", "--port", port)
    dashboard.wait_for(lambda: get("studies"))
    assert curves() == [("Complete", 3), ("Running", 2)]
    study.release(1)
    run.finish()

    study.write(space=[0.4, 0.1, 0.2, 0.3], trials=4)
    run_here()
    dashboard.wait_for(lambda: curves() == [("Complete", 3)] * 4)
    (listed,) = get("studies")["study_summaries"]
    assert get(f"studies/{listed['study_id']}/param_importances")["param_importances"]


@pytest.mark.parametrize(
    ("limit", "advice"), [(300, "set TMPDIR"), (60_000, "The disk may be full")]
)
def test_a_full_disk_is_named_and_destroys_nothing(study, start, run_here, limit, advice):
    run_here()
    before = study.trials()
    # Optuna tries a failed write again after seconds of sleep.
    prelude = f"{FILES_UP_TO.format(limit)}; import random; random.random = lambda: 0"
    assert advice in start("run", "study.yaml", "--trials", 9, prelude=prelude).finish(1)
    run_here("--trials", 9)
    assert study.trials()[:4] == before
    assert study.states() == ["COMPLETE"] * 9


def test_a_read_only_folder_can_be_shown_but_not_run(study, start, run_here):
    run_here()
    before = contents(study.run_folder)
    study.run_folder.chmod(0o555)
    assert "read-only" in start(prelude=AS_A_USER).finish(2)
    assert "4 complete" in start("show", "study.yaml", prelude=AS_A_USER).finish()
    study.run_folder.chmod(0o755)
    assert contents(study.run_folder) == before


def test_a_damaged_database_is_named_and_left_alone(study, run_here, hpsearch_cli):
    run_here()
    file = study.run_folder / "study.db"
    whole = file.read_bytes()
    for damaged, status, advice in [
        (b"not a database" * 99, 1, "It is damaged"),
        (whole[: len(whole) // 2], 1, "It is damaged"),
        (whole[:4096] + bytes(len(whole) - 4096), 1, "It is damaged"),
        (b"", 2, "Restore the database"),
    ]:
        file.write_bytes(damaged)
        before = contents(study.run_folder)
        assert advice in run_here("--trials", 9, status=status)
        assert hpsearch_cli("show", "study.yaml").returncode == 1
        assert contents(study.run_folder) == before


def test_a_newer_or_foreign_folder_is_refused(study, run_here, hpsearch_cli):
    run_here()
    assert "holds the study 'study'" in run_here("--set", "name=b", "--out", "runs/study", status=2)
    assert "would overwrite its study.yaml" in run_here("--out", ".", status=2)
    (study.run_folder / "summary.json").write_text('{"format": 99}')
    assert "upgrade hpsearch" in run_here(status=2)
    assert "format 99" in hpsearch_cli("show", "study.yaml").stderr


def test_a_moved_folder_resumes(study, run_here):
    run_here()
    study.run_folder = study.run_folder.rename(study.folder / "elsewhere")
    assert "Resuming after 4" in run_here("--out", "elsewhere", "--trials", 5)
    assert study.states() == ["COMPLETE"] * 5


def test_a_used_up_space_is_said_to_be(study, run_here):
    study.write(space=[1, 2, 3], trials=9)
    assert "The space is used up" in run_here()
    assert len(study.starts()) == 3


def test_a_change_that_makes_scores_incomparable_is_refused(write_study, run_here, in_tmp):
    rows = "".join(f"{n},{n * n % 7},{n % 2},{n % 3}\n" for n in range(60))
    (in_tmp / "a.csv").write_text(f"u,v,y,z\n{rows}")
    (in_tmp / "copy.csv").write_text(f"u,v,y,z\n{rows}")
    (in_tmp / "more.csv").write_text(f"u,v,y,z\n{rows}1,1,1,1\n")
    write_study(
        {
            "data": {"path": "a.csv", "target": "y"},
            "validation": {"holdout": 0.3},
            "model": {"max_iter": 2, "hidden_layer_sizes": [4]},
            "search": {"trials": 2},
            "final": "none",
        }
    )
    run_here()
    before = contents(in_tmp / "runs/study")
    for change, said in {
        "data.path=more.csv": "the data's content has changed",
        "data.target=z": "data.target was",
        "data.test=0.3": "data.test was 0.2 and is now 0.3",
        "validation.holdout=0.4": "validation.holdout was",
        "metric=accuracy": "metric was",
        "model.max_iter=3": "model.max_iter was 2 and is now 3",
        "seed=1": "seed was 0 and is now 1",
    }.items():
        message = run_here("--set", change, status=2)
        assert said in message
        assert "start afresh with another --out" in message
        assert contents(in_tmp / "runs/study") == before
    assert "Resuming after 2" in run_here("--set", "data.path=copy.csv", "--trials", 3)
