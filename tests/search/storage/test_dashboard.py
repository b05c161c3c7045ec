"""What Optuna Dashboard can do to a live study."""

import json
from contextlib import suppress
from urllib.request import ProxyHandler, Request, build_opener

import psutil
import pytest

from hpsearch.results.folder.stored import StoredRun


@pytest.fixture
def live(study, start, free_port):
    """A run whose trial 1 hangs, and a way to call its Dashboard."""

    def call(method, path, **body):
        content = None if method == "GET" else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"}
        request = Request(f"http://127.0.0.1:{port}/api/{path}", content, headers, method=method)
        return build_opener(ProxyHandler({})).open(request).read()

    def shows_both():
        with suppress(OSError):
            return len(json.loads(call("GET", "studies/1"))["trials"]) == 2

    study.hold(1)
    run, port = start(), free_port()
    run.wait_to_say("1/4 done")
    start("dashboard", "study.yaml", "--port", port).wait_for(shows_both)
    run.wait_for(lambda: study.is_held(1))
    return run, call


@pytest.mark.parametrize("verdict", [{"state": "Fail"}, {"state": "Complete", "values": [-5]}])
def test_ending_a_trial_stops_it_and_the_run_goes_on(study, live, verdict, is_gone):
    run, call = live
    program = psutil.Process(study.starts()[1][1])
    call("POST", "trials/2/tell", **verdict)
    run.finish()
    assert is_gone(program)
    stored = StoredRun(study.run_folder)
    assert [trial.state for trial in stored.trials()] == ["COMPLETE", "FAIL", *["COMPLETE"] * 2]
    assert "Dashboard" in stored.trials()[1].reason
    assert stored.summary.trials == {"COMPLETE": 3, "PRUNED": 0, "FAIL": 1}
    assert stored.summary.best.value > 0


def test_deleting_the_study_ends_the_run_with_a_message(live):
    run, call = live
    call("DELETE", "studies/1")
    assert "deleted or renamed" in run.finish(1)


def test_a_renamed_study_goes_on_once_it_has_its_name_back(study, live, hpsearch_cli, inline):
    run, call = live
    call("POST", "studies/1/rename", study_name="other")
    assert "give it its name back" in run.finish(1)
    study.release(1)
    assert "name back" in hpsearch_cli("run", "study.yaml").stderr
    call("POST", "studies/2/rename", study_name="study")
    assert hpsearch_cli("run", "study.yaml").returncode == 0
    assert study.states() == ["COMPLETE"] * 4
