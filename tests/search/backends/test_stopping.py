"""The kernel is the judge here: a trial locks a file for its GPU, and so do all its children."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import closing

import pytest

from hpsearch.final.budget import Budget
from hpsearch.objectives.prepare import prepare
from hpsearch.search.backends.base import TICK
from hpsearch.search.backends.choice import start_backend
from hpsearch.search.job import Job, Progress, Result
from hpsearch.spec.source import StudySource

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("flock"), reason="util-linux is not installed"),
]
STUDY = {"metric": "loss", "direction": "minimize", "space": {"how": ["x"]}}
PROGRAM = """
exec 9> "gpu-$CUDA_VISIBLE_DEVICES"
flock -n 9 || { echo "the GPU is taken"; exit 1; }
report='echo "hpsearch: {\\"step\\": 1, \\"loss\\": 1}"'
case $HOW in
  ends) test -e saved; echo "hpsearch: {\\"loss\\": $?}";;
  saves) sh -c "trap 'seq 50000; sleep 0.3; touch saved; exit' TERM; $report; sleep 600 & wait";;
  *) trap '' TERM; echo $PPID > worker; (setsid sleep 600 &); eval "$report"; sleep 600;;
esac
"""


@pytest.fixture
def backend_of(in_tmp, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(in_tmp))

    def make(gpus="3", **keys):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", gpus)
        (in_tmp / "train.sh").write_text(PROGRAM)
        program = {"command": ["sh", "train.sh"], "env": {"HOW": "{how}"}}
        written = STUDY | {"resources": {"gpus": 1}} | ({} if "function" in keys else program)
        backend = start_backend(spec := StudySource(written | keys).spec)
        backend.load(prepare(spec, in_tmp / "trials").evaluator)
        return closing(backend)

    return make


def next_report(backend):
    while not (events := backend.events(TICK)):
        pass
    return events[0].report


def first_report(backend, number, how):
    while not backend.has_room():
        assert not backend.events(TICK)
    backend.start(Job(number, {"how": how}, 0))
    return next_report(backend)


def test_a_shells_child_saves_before_its_trial_goes_on_elsewhere(backend_of, in_tmp):
    with backend_of("3,4", search={"grace": 600}) as backend:
        assert first_report(backend, 0, "saves") == Progress(1, 1)
        backend.stop(0)
        assert first_report(backend, 0, "ends").value == 0
        (in_tmp / "saved").unlink()
        first_report(backend, 1, "saves")
    assert (in_tmp / "saved").exists()  # The end of the run gives the grace too.
    assert "\n50000\n" in (in_tmp / "trials/1/output.log").read_text()


def test_a_gpu_is_handed_on_once_all_has_gone_however_the_trial_ends(backend_of, in_tmp):
    with backend_of(search={"grace": 0.1}) as backend:
        assert first_report(backend, 0, "stays") == Progress(1, 1)
        backend.stop(0)
        assert first_report(backend, 1, "stays") == Progress(1, 1)
        os.kill(int((in_tmp / "worker").read_text()), signal.SIGKILL)
        assert next_report(backend) == Progress(1, 1)  # Its second try.
        backend.stop(1)
        assert isinstance(first_report(backend, 2, "ends"), Result)


def test_a_run_waits_for_what_a_killed_one_left(backend_of, write_study, start, in_tmp):
    (in_tmp / "train.sh").write_text(PROGRAM)
    study = {"command": ["sh", "train.sh", "{how}"], "resources": {"gpus": 1}}
    prelude = f"import os; os.environ.update(CUDA_VISIBLE_DEVICES='3', TMPDIR={str(in_tmp)!r})"
    run = start(
        "run",
        write_study(STUDY | study),
        prelude=f"{prelude}; import tempfile as t; t.tempdir = None",
    )
    run.wait_for(lambda: "loss" in "".join(f.read_text() for f in in_tmp.glob("runs/**/*.log")))
    run.kill()
    assert subprocess.call(["flock", "-n", "gpu-3", "true"]) == 1  # An orphan has it.
    with backend_of() as backend:
        assert isinstance(first_report(backend, 0, "ends"), Result)
    assert not list(in_tmp.glob("hpsearch-*"))


FUNCTION = """
import os, pathlib, signal, sys, time
AT_IMPORT = os.environ["FLAG"], os.environ["KEY"]

def train(how):
    if how == "looks":
        print(os.environ["KEY"])
        raise ValueError(AT_IMPORT, os.environ["NAME"], os.environ["CUDA_VISIBLE_DEVICES"])
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        time.sleep(0.2)  # After a slow step, the worker waits for the answer.
        yield 1
        time.sleep(600)
    finally:
        time.sleep(0.3)
        pathlib.Path(how).touch()
"""


def test_a_function_gets_its_variables_and_its_grace(backend_of, in_tmp, monkeypatch):
    (in_tmp / "graceful.py").write_text(FUNCTION)
    monkeypatch.syspath_prepend(in_tmp)
    monkeypatch.setenv("SECRET", "hunter2-hunter2")
    env = {"FLAG": False, "KEY": "{env:SECRET}", "NAME": "{how}-{trial}"}
    with backend_of("GPU-ab", function="graceful.train", env=env) as backend:
        first_report(backend, 0, "at a yield")
        backend.stop(0)
        first_report(backend, 1, "in a step")
        backend.go_on(1)
        time.sleep(0.1)
        backend.stop(1)
        failure = first_report(backend, 2, "looks")
        assert (in_tmp / "at a yield").exists() and (in_tmp / "in a step").exists()
    assert failure.cause == "ValueError: (('false', '$SECRET'), 'looks-2', 'GPU-ab')"
    assert (in_tmp / "trials/2/output.log").read_text() == "$SECRET\n"
    assert "KEY" not in os.environ


@pytest.mark.parametrize(
    ("limit", "grace", "saved"), [(600, None, 10), (20, None, 2), (60, 30, 30)]
)
def test_a_time_limit_allows_for_the_grace(in_tmp, limit, grace, saved):
    def closing_seconds(grace):
        keys = {"command": ["echo", "{how}"], "time_limit": limit, "search": {"grace": grace}}
        return Budget(prepare(StudySource(STUDY | keys).spec, in_tmp)).closing_seconds()

    assert closing_seconds(grace) - closing_seconds(0) == pytest.approx(saved)
