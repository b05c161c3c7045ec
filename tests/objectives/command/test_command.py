import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
import tracemalloc
from contextlib import closing, suppress

import psutil
import pytest

from hpsearch import run_study
from hpsearch.objectives.command.masking import Mask
from hpsearch.objectives.command.objective import CommandObjective
from hpsearch.objectives.command.report_lines import ReportLines
from hpsearch.search.backends.local import LocalBackend
from hpsearch.search.job import Failure, Job, Progress, Result, reports

STUDY = {"metric": "loss", "direction": "minimize"}
BRIEF = {"search": {"grace": 0.1}}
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


def pasted(said):
    """What a shell prints for the lines under "To repeat it"."""
    lines = said.partition("To repeat it")[2].partition("\n")[2].partition("\n\n")[0]
    return subprocess.check_output(["sh", "-e"], input=lines, text=True)


def everything_in(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())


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


@pytest.mark.slow
def test_memory_stays_flat_and_the_log_keeps_its_start_and_end(script, in_tmp):
    objective = script(
        "echo first; head -c 30000000 /dev/zero; echo; echo 'hpsearch: {\"loss\": 1}'"
    )
    tracemalloc.start()
    try:
        assert stream(objective) == [Result(1)]
        assert tracemalloc.get_traced_memory()[1] < 3_000_000
    finally:
        tracemalloc.stop()
    log = (in_tmp / "trials/3/output.log").read_bytes()
    assert 7 * 2**20 <= len(log) <= 10 * 2**20 and log.count(b"lines are left out") == 1
    assert log.startswith(b"first\n") and log.endswith(b'\0\nhpsearch: {"loss": 1}\n')


def test_pruning_ends_the_process_group(script, in_tmp):
    with closing(reports(script(HANGS), Job(0, {}, 0))) as running:
        assert next(filter(None, running)) == Progress(1, 1)
    assert_all_end(in_tmp)


def test_a_child_left_behind_is_ended_and_not_waited_for(script, in_tmp):
    assert stream(script(HANGS.replace("wait", "")))[-1] == Result(1)
    assert_all_end(in_tmp)


def test_a_timeout_ends_the_process_group(script, in_tmp):
    with closing(LocalBackend(1, trial_timeout=0.1)) as backend:
        backend.load(script(HANGS))
        wait_until(lambda: backend.events(0) or backend.has_room())
        backend.start(Job(0, {}, 0))
        wait_until((in_tmp / "ids").exists)  # The limit is enforced only while events are read.
        while not (failures := [e for e in backend.events(1) if isinstance(e.report, Failure)]):
            pass
        assert "trial_timeout" in failures[0].report.cause
        assert_all_end(in_tmp)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_the_process_group_ends_with_the_search(script, write_study, start, in_tmp, number, status):
    search = start(
        "run", write_study(STUDY | {"command": script(HANGS).command, "space": {}} | BRIEF)
    )
    search.wait_for((in_tmp / "ids").exists)
    search.end_by(number, status)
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
    last = pasted(ended.stdout).splitlines()[-1]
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


def printing(script, in_tmp, text):
    (in_tmp / "text").write_text(text)
    return stream(script("cat text >&2"))


@pytest.mark.parametrize(
    "text",
    [
        "hpsearch: {'loss': 0.25, 'ok': True, 'note': None, 'it': \"'s }\"}\n",
        "hpsearch: {'loss': np.float64(0.25), 'curve': array([1., 2.])}\n",
        "hpsearch: {'loss': tensor(0.2500, device='cuda:0', grad_fn=<MeanBackward0>)}\n",
        "hpsearch: {'loss': tensor([0.25]), 'other': -inf, 'more': np.float32(nan)}\n",
        "hpsearch: {'loss': <tf.Tensor: shape=(), dtype=float32, numpy=0.25>}\n",
        "hpsearch: { loss: .25, done: true, }\n",
        'hpsearch: {\n  "loss": 0.25\n}\n',
        '2026-01-01 12:00:00,123 INFO [it\'s {0}] hpsearch: {"loss": 0.25}\n',
        'INFO:hpsearch:{"loss": 0.25}\n',
        '\x1b[1;32mhpsearch\x1b[0m: {\x1b[32m"loss"\x1b[0m: \x1b[1;36m0.25\x1b[0m}\x1b[0m\n',
        ' 10%|#  |\r 20%|## |\r\x1b[Khpsearch: {"loss": 0.25}\r 30%|###|',
        'HPSearch : {"loss": 0.25}\n',
        '[hpsearch] {"loss": 0.25}\n',
        '\ufeffhpsearch:{"loss": 0.25} after 3 s {"loss": 9}',
        'hpsearch: {"loss": 9}hpsearch: {"loss": 0.25}\n\n',
        'hpsearch:hpsearch:  {"loss": 9}\n{"loss": 0.25}\n',
        'hpsearch:epoch 3 done\n {"loss": 0.25}\n{"loss": 9}\n',
        'hpsearch: {"loss": 0.25}\n+ echo \'hpsearch: {"loss": 9}\'\n',
        'hpsearch: {"loss": 0.25}\n  print("\\nhpsearch: {loss: %f" % loss)\nmore\n',
    ],
)
def test_a_report_is_read_as_programs_print_it(script, in_tmp, text):
    assert printing(script, in_tmp, text)[-1].value == 0.25


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ('hpsearch: {"loss": 0,25}', "not a JSON object (Expecting property name"),
        ('INFO hpsearch: {"loss": }', "not a JSON object (Expecting value"),
        ('hpsearch: {"loss": 0.25', "closing brace is missing"),
        ("hpsearch: {'loss': Fraction(1, 4)}", "no number called 'loss'"),
        ("hpsearch: {'loss': tensor([1., 2.])}", "no number called 'loss'"),
        ("hpsearch: {'loss': np.float64(nan)}", "diverged"),
        ("hpsearch: {'loss': tensor(-inf)}", "diverged"),
        ('hpsearch: {"Loss": 1, "size": 2}', "Is 'Loss' meant?"),
        ('hpsearch: {"los": 1}', "Is 'los' meant?"),
        ('hpserach: {"loss": 1}', "lacks the tag"),
        ('"hpsearch: {\\"loss\\": 1}"', "in quotes"),
        ("INFO hpsearch: loss=1", "not a JSON object"),
        (f'hpsearch: {{"loss": 1, "n": {10**400}}}', "too large"),
    ],
)
def test_a_report_that_cannot_be_read_is_shown_with_the_reason(script, in_tmp, line, reason):
    failure = printing(script, in_tmp, f"{line}\n")[-1]
    assert reason in failure.reason and line in failure.detail


def test_an_unreadable_report_after_a_prefix_is_never_lost_in_silence(script, in_tmp):
    good, bad = 'I hpsearch: {"loss": 1}\n', 'I hpsearch: {"loss": 0,5}\n'
    assert "malformed" in printing(script, in_tmp, good + bad)[-1].cause
    assert "passed over" in printing(script, in_tmp, bad + good)[-1].details["warning"]


@pytest.mark.parametrize("seed", range(20))
def test_the_writes_of_unbuffered_processes_may_come_in_any_order(seed):
    chance, text = random.Random(seed), ""
    printed = [{"step": n, "loss": chance.random()} for n in range(30)]
    writes = [
        [each for r in printed[n::3] for each in ("hpsearch:", " ", json.dumps(r), "\n", "x", "\n")]
        for n in range(3)
    ]
    while writes := list(filter(None, writes)):
        text += chance.choice(writes).pop(0)
    lines, size = ReportLines("loss"), chance.randint(1, 99)
    found = [r for at in range(0, len(text), size) for r in lines.read(text[at : at + size])]
    found += lines.read("", is_last=True)
    assert sorted(found, key=lambda report: report["step"]) == printed


@pytest.mark.slow
def test_a_report_that_is_not_flushed_arrives_at_once(in_tmp, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    code = "import os, time; print('hpsearch:', dict(step=1, loss=len(os.getenv(NAME, ''))))"
    command = [sys.executable, "-c", f"NAME = 'PYTHONUNBUFFERED'; {code}; time.sleep(100)"]
    with closing(reports(CommandObjective(command, "loss", in_tmp, in_tmp), Job(0, {}, 0))) as run:
        assert next(filter(None, run)) == Progress(1, 0)


def test_the_lines_of_several_processes_stay_whole(script, in_tmp, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    code = "for n in range(500): print('hpsearch:', dict(loss=1), 'of', n)"
    objective = script(f'for n in 1 2 3; do {sys.executable} -S -c "{code}" & done; wait')
    assert stream(objective)[-1].value == 1
    whole = [f"hpsearch: {{'loss': 1}} of {n}" for n in range(500)] * 3
    assert sorted((in_tmp / "trials/3/output.log").read_text().splitlines()) == sorted(whole)


SECRET = "s3cr3t'\"\\ é/+$x-0123456789"
ECHOES = """
import json, os, shlex, sys, urllib.parse
key, x = sys.argv[1].removeprefix("--api-key="), int(sys.argv[2])
assert key == os.environ["KEY"]
print(key, sys.argv, json.dumps(key), shlex.join(sys.argv), urllib.parse.quote(key), key.encode())
print(key[:4], end="", flush=True)
print("\\x1b[1m" + key[4:])
if x == 2:
    sys.exit(f"unrecognized arguments: {sys.argv[1]}")
print("hpsearch:", {3: "{" + key, 4: {key: 1}, 5: {"loss": key}}.get(x, {"loss": x, key: 1}))
"""


def test_a_variable_reaches_the_program_and_nothing_else(
    write_study, hpsearch_cli, inline, in_tmp, monkeypatch
):
    monkeypatch.setenv("KEY", SECRET)
    (in_tmp / "train.py").write_text(ECHOES)
    command = [sys.executable, "-S", "train.py", "--api-key={env:KEY}", "{x}"]
    grid = {"space": {"x": [1, 2, 3, 4, 5]}, "search": {"sampler": "grid"}}
    study = write_study(STUDY | grid | {"command": command})
    checked, ran = hpsearch_cli("check", study), hpsearch_cli("run", study)
    assert "a first trial failed" in checked.stderr and ran.returncode == 0
    said = checked.stdout + checked.stderr + ran.stdout + ran.stderr
    written = everything_in(in_tmp / "runs")
    for part in ("s3cr3t", "0123456789"):
        assert part not in said and part.encode() not in written
    assert b"unrecognized arguments: --api-key=$KEY" in written
    assert '--api-key="$KEY" 1' in ran.stdout and "'loss': 1" in pasted(ran.stdout)


def test_a_variable_in_a_path_is_not_stored(write_study, hpsearch_cli, inline, in_tmp, monkeypatch):
    monkeypatch.setenv("KEY", "s3cr3t-folder")
    (in_tmp / "s3cr3t-folder").mkdir()
    (in_tmp / "s3cr3t-folder/train.sh").write_text("echo 'hpsearch: {\"loss\": 1}'")
    for name, command in {"a": ["sh", "{env:KEY}/train.sh"], "b": ["{env:KEY}/absent"]}.items():
        ran = hpsearch_cli("run", write_study(STUDY | {"command": command, "space": {}}, name))
        assert "s3cr3t" not in ran.stdout + ran.stderr
    assert b"s3cr3t" not in everything_in(in_tmp / "runs")


@pytest.mark.parametrize("size", [1, 2, 7, 50])
def test_a_value_is_masked_wherever_the_stream_is_cut(size):
    mask = Mask({"KEY": "abcdefgh", "LONG": "abcdefgh-more", "PEM": "first line\nsecond line\n"})
    text, held, shown = b"x" * 30 + b"abcdefgh-more abcdefgh!first line\nsecond line", b"", b""
    for at in range(0, len(text), size):
        end = mask.settled(held := held + text[at : at + size])
        shown, held = shown + mask.over(held[:end]), held[end:]
    assert shown + mask.over(held) == b"x" * 30 + b"$LONG $KEY!$PEM\n$PEM"


def test_a_short_value_leaves_reports_and_other_numbers_alone(script, in_tmp, monkeypatch):
    monkeypatch.setenv("GPU", "1")
    monkeypatch.setenv("PIN", "1234")
    report = 'hpsearch: {"step": 1, "loss": 0.1234}'
    objective = script(f"echo $@; echo '{report}'", "--gpu={env:GPU}", "-p{env:PIN}")
    assert stream(objective) == [Progress(1, 0.1234), Result(0.1234)]
    assert (in_tmp / "trials/3/output.log").read_text() == f"--gpu=$GPU -p$PIN\n{report}\n"


def test_a_missing_variable_and_the_token_reach_no_program(script, monkeypatch):
    monkeypatch.setenv("HPSEARCH_TOKEN", "abc")
    assert stream(script('echo "hpsearch: {loss: 1${HPSEARCH_TOKEN+0}}"')) == [Result(1)]
    assert "service's token" in stream(script("true", "{env:HPSEARCH_TOKEN}"))[0].cause
    assert "ABSENT is not set" in stream(script("true", "{env:ABSENT}"))[0].cause


def test_a_value_in_an_earlier_summary_is_not_handed_on(
    repository, hpsearch_cli, in_tmp, monkeypatch
):
    shutil.copytree(repository / "tests/formats/2-command/run", run := in_tmp / "run")
    summary, study = run / "summary.json", run / "study.yaml"
    summary.write_text(summary.read_text().replace('"trial.sh"', '"s3cr3t"'))
    study.write_text(study.read_text().replace("trial.sh", "'{env:KEY}'"))
    monkeypatch.delenv("KEY", raising=False)
    shown = hpsearch_cli("report", run)
    assert shown.returncode == 0 and "s3cr3t" not in shown.stdout
    page = (run / "report.html").read_text()
    assert "s3cr3t" not in page and "sh &#34;$KEY&#34; 0.43344" in page


def test_the_lines_that_repeat_the_winner_run_as_pasted_and_harm_nothing(
    write_study, hpsearch_cli, inline, in_tmp, monkeypatch
):
    (home := in_tmp / "it's here").mkdir()
    (home / "train.sh").write_text(
        'for file in "$1/weights" "$(dirname "$2")/copy" "weights-$3"; do echo $$ > "$file"; done\n'
        'printf "%s|" "$4" "$5" "$6" "$(cat "$2")" "$(cat "$7")"; echo "hpsearch: {loss: 1}"'
    )
    files = ["{trial_dir}", "{params_file}", "{trial}"]
    command = ["sh", "train.sh", *files, "{x}", "{seed}", "--seed={trial}", "{wandb_config_file}"]
    space = {"x": ["a 'b' $c\t%s\\n !"]}
    study = write_study(STUDY | {"command": command, "space": space}, "it's here/study")
    said = hpsearch_cli("run", study).stdout
    before = everything_in(in_tmp / "runs"), (home / "weights-0").read_text()
    log = (in_tmp / "runs/study/trials/0/output.log").read_text()
    assert pasted(said) == pasted(said) == log
    assert (everything_in(in_tmp / "runs"), (home / "weights-0").read_text()) == before
    assert len(list(home.glob("repeat-0.*/weights"))) == 2


def test_a_pager_waits_for_nobody(script, monkeypatch):
    monkeypatch.setenv("PAGER", "false")
    monkeypatch.setenv("OWN_PAGER", "false")
    text = """echo 'hpsearch: {"loss": 1}' | $PAGER | ${GIT_PAGER:-false} | $OWN_PAGER"""
    assert stream(script(text))[-1].value == 1


def test_a_prompt_finds_no_terminal():
    code = """
import os, sys
from hpsearch.utils.process_group import ProcessGroup
os.open(sys.argv[1], os.O_RDWR), os.open("/dev/tty", os.O_RDWR)
print(ProcessGroup(["sh", "-c", "true </dev/tty || exit 7"]).process.wait())
os.open("/dev/tty", os.O_RDWR)
"""
    ours, theirs = os.openpty()
    with os.fdopen(ours), os.fdopen(theirs):
        command = [sys.executable, "-c", code, os.ttyname(theirs)]
        assert subprocess.check_output(command, start_new_session=True) == b"7\n"


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('hpsearch: {"loss": "0.6"}', "but text"),
        ('hpsearch: {"loss": [1.0]}', "but a list"),
        (json.dumps({"message": 'hpsearch: {"loss": 1}'}), "One line is near, but it is in quotes"),
    ],
)
def test_a_report_without_a_score_is_told_why(script, line, said):
    assert said in stream(script(f"echo '{line}'"))[-1].cause


def test_a_secret_is_masked_in_either_case():
    assert Mask({"KEY": "sk-AbCd1234"})("SK-ABCD1234 sk-abcd1234") == "$KEY $KEY"
