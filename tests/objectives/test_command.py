import json
import shlex
import signal
import subprocess
import sys
import time
import tracemalloc
from contextlib import closing, suppress

import psutil
import pytest

from hpsearch import run_study
from hpsearch.engines.local import LocalEngine
from hpsearch.objectives.base import Failure, Job, Progress, Result, reports
from hpsearch.objectives.command import CommandObjective

STUDY = {"metric": "loss", "direction": "minimize"}
# It ignores polite signals, starts a child, writes both their ids, reports and hangs.
HANGS = """
trap '' HUP INT TERM
sleep 600 &
echo $$ $! > ids.partial && mv ids.partial ids
echo 'hpsearch: {"step": 1, "loss": 1}'
wait
"""


@pytest.fixture
def script(in_tmp):
    """The objective that runs a shell script."""

    def make(text, *arguments):
        (in_tmp / "train.sh").write_text(text)
        return CommandObjective(["sh", "train.sh", *arguments], "loss", in_tmp, in_tmp / "trials")

    return make


def stream(objective, **params):
    return [each for each in reports(objective, Job(3, params, seed=11)) if each is not None]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def assert_all_end(folder):
    def is_alive(pid):
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE

    ids = list(map(int, (folder / "ids").read_text().split()))
    wait_until(lambda: not any(map(is_alive, ids)))


def test_a_value_stays_one_argument(script, in_tmp):
    odd = "a b; $(touch made) 'c' \"d\" {seed} * é\n"
    templates = ["{odd}", "--n={n}", "{{{n}}}", "{layers}", "{empty}", "--off={inactive}"]
    objective = script(
        "printf '%s\\0' \"$@\" > got; echo 'hpsearch: {\"loss\": 1}'",
        *templates,
        *["{seed}", "{trial}", "{trial_dir}"],
    )
    assert stream(objective, odd=odd, n=1e-7, layers=[8, 4], empty="") == [Result(1)]
    expected = [odd, "--n=1e-07", "{1e-07}", "[8, 4]", "", "11", "3", str(in_tmp / "trials/3")]
    assert (in_tmp / "got").read_text().split("\0")[:-1] == expected
    assert not (in_tmp / "made").exists()


def test_reports_are_found_among_other_output_which_is_logged(script, in_tmp):
    objective = script(r"""
        printf 'hpsearch: {"step": 0, "loss": 4, "note": "x"}\r\n\377\n'
        echo 'a warning' >&2
        printf ' 50%% |###  |hpsearch: {"step": 2.0, "loss": 3}\n'
        echo '    print("hpsearch: {"loss": %f}" % loss)'
        echo 'hpsearch: {"step": 2, "loss": 2.5}'
        printf 'hpsearch: {"lo'; sleep 0.1; printf 'ss": 2e0}'
    """)
    assert stream(objective) == [Progress(0, 4), Progress(2, 3), Result(2)]
    assert b"\xff\na warning\n" in (in_tmp / "trials/3/output.log").read_bytes()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("echo 'hpsearch: {\"loss\": 1}'; exit 3", "exited with status 3"),
        ("kill -s KILL $$", "signal 9"),
        ("true", "printed no report"),
        ("echo 'hpsearch: loss=1'", "not a JSON object"),
        ("echo 'hpsearch: {\"los\": 1}'", "no number called 'loss'"),
        ('echo \'hpsearch: {"loss": "1"}\'', "no number called 'loss'"),
        ('echo \'hpsearch: {"step": 0.5, "loss": 1}\'', "`step` must be a whole number"),
        *((f"echo 'hpsearch: {{\"loss\": {x}}}'", "NaN") for x in ("NaN", "-nan", "Inf", "1e999")),
    ],
)
def test_a_failure_has_its_reason_and_the_end_of_the_log(script, text, cause):
    failure = stream(script(f"echo first; seq 2000; echo last words >&2; {text}"))[-1]
    assert isinstance(failure, Failure) and cause in failure.cause
    assert "last words" in failure.detail and "\nfirst" not in failure.detail
    assert failure.diverged == (cause == "NaN")


def test_a_missing_program(in_tmp):
    (failure,) = stream(CommandObjective(["./absent"], "loss", in_tmp, in_tmp))
    assert failure.cause.startswith("cannot start ./absent")


def test_memory_stays_flat(script, in_tmp):
    objective = script("head -c 30000000 /dev/zero; echo; echo 'hpsearch: {\"loss\": 1}'")
    tracemalloc.start()
    try:
        assert stream(objective) == [Result(1)]
        assert tracemalloc.get_traced_memory()[1] < 3_000_000
    finally:
        tracemalloc.stop()
    assert (in_tmp / "trials/3/output.log").stat().st_size > 30_000_000


def test_pruning_ends_the_process_group(script, in_tmp):
    with closing(reports(script(HANGS), Job(0, {}, 0))) as running:
        assert next(filter(None, running)) == Progress(1, 1)
    assert_all_end(in_tmp)


def test_a_child_left_behind_is_ended_and_not_waited_for(script, in_tmp):
    assert stream(script(HANGS.replace("wait", "")))[-1] == Result(1)
    assert_all_end(in_tmp)


def test_a_timeout_ends_the_process_group(script, in_tmp):
    with closing(LocalEngine(1, trial_timeout=0.1)) as engine:
        engine.load(script(HANGS))
        wait_until(lambda: engine.events(0) or engine.has_room())
        engine.start(Job(0, {}, 0))
        wait_until((in_tmp / "ids").exists)  # The limit is enforced only while events are read.
        while not (failures := [e for e in engine.events(1) if isinstance(e.report, Failure)]):
            pass
        assert "trial_timeout" in failures[0].report.cause
        assert_all_end(in_tmp)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_the_process_group_ends_with_the_search(script, write_study, in_tmp, number, status):
    study = write_study(STUDY | {"command": script(HANGS).command, "space": {}})
    with subprocess.Popen([sys.executable, "-m", "hpsearch", "run", study]) as search:
        try:
            wait_until(lambda: (in_tmp / "ids").exists() or search.poll() is not None)
            search.send_signal(number)
            assert search.wait(120) == status
        finally:
            search.kill()
    assert_all_end(in_tmp)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--lr={lrr}"], "Did you mean 'lr'"),
        (["{lr}", "{"], "Double a literal brace"),
        ([], "the command never gets this"),
    ],
)
def test_placeholders_are_checked_first(write_study, hpsearch_cli, inline, arguments, message):
    study = write_study(STUDY | {"command": ["true", *arguments], "space": {"lr": [1]}})
    ended = hpsearch_cli("run", study)
    assert ended.returncode == 2 and message in ended.stderr


def test_a_broken_program_stops_the_search_with_its_error(script, inline):
    command = script("echo 'no module named torch' >&2; exit 1", "{x}").command
    with pytest.raises(RuntimeError, match=r"(?s)status 1.*no module named torch"):
        run_study(STUDY | {"command": command, "space": {"x": {"low": 0, "high": 1}}})


def test_the_example_prunes_and_its_printed_command_repeats_the_best(
    repository, hpsearch_cli, inline, in_tmp
):
    folder = repository / "studies/command"
    ended = hpsearch_cli("run", folder / "study.yaml", "--trials", 10)
    summary = json.loads((in_tmp / "runs/descent/summary.json").read_text())
    assert ended.returncode == 0 and summary["trials"]["PRUNED"]
    (line,) = (each for each in ended.stdout.splitlines() if "descend.py" in each)
    last = subprocess.check_output(shlex.split(line), cwd=folder, text=True).splitlines()[-1]
    assert json.loads(last.removeprefix("hpsearch:"))["loss"] == summary["best"]["value"]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        (['"epoch": 1,', '"epoch": 2,'], 'reports "epoch" but no "step"'),
        (['"Step": 1,'], 'reports "Step" but no "step"'),
        (['"global_step": 1,', '"global_step": 2,'], 'reports "global_step"'),
        (['"t": 1,', '"t": 2,'], 'have no "step"'),
        (['"step": 1,'] * 4, 'no higher "step"'),
        (['"step": 1, "epoch": 1,', '"step": 2, "epoch": 1,', ""], None),
        ([""], None),
    ],
)
def test_reports_that_cannot_drive_pruning_are_told(script, keys, said):
    result = stream(script("".join(f"echo 'hpsearch: {{{key} \"loss\": 1}}'\n" for key in keys)))[
        -1
    ]
    assert said in result.details["warning"] if said else "warning" not in result.details
