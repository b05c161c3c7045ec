import json
import os
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from hpsearch import run_study
from hpsearch.objectives.command.objective import CommandObjective
from hpsearch.objectives.command.readers import files
from hpsearch.objectives.command.readers.base import BadReportError
from hpsearch.objectives.command.readers.reading import Reading, reader_for
from hpsearch.search.job import Job, Progress, reports
from hpsearch.spec.report import ReportSpec

ROWS = [{"epoch": 1, "loss": 0.75}, {"epoch": 2, "loss": 0.625}, {"epoch": 3, "loss": 0.25}]
WANTED = [(row["epoch"], row["loss"]) for row in ROWS]
CSV = "epoch,loss\n1,0.75\n2,0.625\n3,0.25\n"
STUDY = {"metric": "loss", "direction": "minimize", "space": {"x": [1, 2]}}


class Watched:
    def __init__(self, metric="loss", **report):
        spec, self.metric = ReportSpec(**report), metric
        self.reading = Reading([metric], reader_for(spec, Path(spec.path), [metric]), spec)

    def scores(self, is_last=False):
        rows = self.reading.read("", is_last)
        return [(row["step"], row[self.metric]) for row in rows if self.metric in row]


@pytest.fixture(autouse=True)
def no_pause(monkeypatch, in_tmp):
    monkeypatch.setattr(files, "_LEAST_PAUSE", 0)
    monkeypatch.setattr(files, "_PAUSE_IN_READS", 0)


@pytest.mark.parametrize(
    "content",
    [
        CSV.strip().encode(),
        CSV.replace("\n", "\r\n").encode("utf-8-sig"),
        CSV.replace(",", "\t").encode("utf-16"),
        b'Run 7\n\n"Epoch"; "Loss"\n1; 0,75\n2; 0,625\n\n3; 0,25\n',
        b"# epoch loss\n1  tensor(0.75)\n2  0.625\n# epoch loss\n3  0.25\n",
        b"epoch,step,train,loss\n1,5,9,\n1,5,,0.75\n2,9,,0.625\n3,11,9,NA\n3,14,,0.25\n",
        "".join(json.dumps(row) + "\n" for row in ROWS).encode(),
        f"// Run 7\n{json.dumps(ROWS, indent=2)}".encode(),
        json.dumps({"loss": [0.75, 0.625, 0.25]}).encode(),
        json.dumps({"global_step": 9, "log_history": ROWS}).encode(),
    ],
)
def test_a_file_that_grows_by_the_byte_gives_each_score_once(content):
    watched, found = Watched(file="m"), []
    with Path("m").open("wb", buffering=0) as file:
        for at in range(len(content)):
            file.write(content[at : at + 1])
            found += watched.scores()
    assert found + watched.scores(is_last=True) == WANTED


@pytest.mark.parametrize(
    "versions",
    [
        ["epoch,loss\n1,0.75\n", "", "epoch,acc,loss\n1,,0.75\n2,1,0.6", "epoch,acc,loss\n1,,0.75\n"
         "2,1,0.625\n3,1,0.25\n"],
        [text for row in ROWS for text in ("{", json.dumps(row))],
        [json.dumps({"n": n, "history": ROWS[:n]}) for n in (1, 2, 3)],
    ],
)  # fmt: skip
def test_a_file_that_is_rewritten(versions):
    watched, found = Watched(file="m"), []
    for text in versions:
        Path("new").write_text(text)
        Path("new").replace("m")
        found += watched.scores()
    assert found + watched.scores(is_last=True) == WANTED


def test_what_an_earlier_trial_left_is_not_taken():
    Path("m").write_text(CSV)
    untouched, appended, alike = (Watched(file="m") for _ in range(3))
    assert not untouched.scores(is_last=True) and "did not write" in untouched.reading.reader.lack()
    os.utime("m", (0, 0))
    assert alike.scores(is_last=True) == WANTED
    Path("m").write_text(CSV + "4,0.125\n")
    assert appended.scores(is_last=True) == [(4, 0.125)]


@pytest.mark.parametrize(
    ("text", "step", "message"),
    [
        ('{"loss": 1}\n{"loss": ', None, "line 2"),
        ("epoch,loss\n1,0,25\n", None, "more cells than the header: 1,0,25"),
        (CSV, "iteration", "only 'epoch', 'loss'"),
    ],
)
def test_a_file_that_cannot_be_read_is_an_error(text, step, message):
    watched = Watched(file="m", step=step)
    Path("m").write_text(text)
    with pytest.raises(BadReportError, match=message):
        watched.scores(is_last=True)


@pytest.mark.parametrize(
    ("text", "said"),
    [("n,cost\n1,2", "first line is 'n,cost'"), ('{"los": 1}', "mean 'los'"), ("", "is empty")],
)
def test_a_file_without_the_metric_says_what_it_has(text, said):
    watched = Watched(file="m")
    Path("m").write_text(text)
    assert not watched.scores(is_last=True) and said in watched.reading.reader.lack()


def write_scalars(folder, rows):
    from tensorboard.summary import Writer

    writer = Writer(folder)
    for step, values in rows:
        for tag, value in values.items():
            writer.add_scalar(tag, value, step)
    writer.close()


def test_event_files_give_new_scalars_and_two_folders_are_told_apart():
    pytest.importorskip("tensorboard")
    write_scalars("tb/old", [(1, {"loss": 9})])
    plain, named = Watched(tensorboard="tb"), Watched("valid/loss", tensorboard="tb")
    by_epoch = Watched(tensorboard="tb", step="epoch")
    write_scalars("whole", [(50 * n, {"loss": value, "epoch": n}) for n, value in WANTED])
    (whole,) = Path("whole").iterdir()
    Path("tb/valid").mkdir()
    found, content = [], whole.read_bytes()
    with Path("tb/valid", whole.name).open("wb", buffering=0) as file:
        for at in range(0, len(content), 7):
            file.write(content[at : at + 7])
            found += plain.scores()
    assert found == [(50 * n, value) for n, value in WANTED] and by_epoch.scores() == WANTED
    write_scalars("tb/train", [(1, {"loss": 9})])
    assert named.scores(is_last=True) == found
    with pytest.raises(BadReportError, match="valid/loss or train/loss"):
        plain.scores()


def test_check_gives_the_line_to_paste_and_then_shows_what_it_read(write_study, hpsearch_cli):
    Path("t.sh").write_text(f"mkdir $1/version_3; printf '{CSV}' > $1/version_3/metrics.csv")
    study = STUDY | {"command": ["sh", "t.sh", "{trial_dir}", "{x}"], "space": {"x": [1]}}
    failed = hpsearch_cli("check", write_study(study))
    (line,) = (each for each in failed.stderr.splitlines() if each.startswith("  report:"))
    assert failed.returncode == 2 and "{trial_dir}/version_*/metrics.csv" in line
    said = hpsearch_cli("check", write_study(study | YAML(typ="safe").load(line))).stdout
    assert "metrics.csv\n  step 1: 0.75\n  step 2: 0.625\n  step 3: 0.25" in said


@pytest.mark.parametrize(
    ("report", "message"),
    [
        ({"file": "metrics.csv"}, "search.workers: 1"),
        ({"file": "{trail_dir}/m.csv"}, "Did you mean 'trial_dir'"),
        ({"pattern": r"loss (\S+)"}, "(?P<loss>"),
        ({"pattern": "(?P<loss>"}, "no regular expression"),
        ({"pattern": "a", "file": "b"}, "give one of"),
        ("m.csv", "{file: PATH}"),
    ],
)
def test_a_mistake_is_refused_before_any_trial(report, message, write_study, hpsearch_cli):
    done = hpsearch_cli("check", write_study(STUDY | {"command": ["x", "{x}"], "report": report}))
    assert done.returncode == 2 and message in done.stderr


SWEPT = """
import numpy, wandb
run = wandb.init(config={"x": 0})
wandb.define_metric("val.loss", summary="min")
for epoch, value in enumerate([3, 1, 2]):
    run.log({"epoch": epoch, "text": "a", "table": [1, 2]}, commit=False)
    wandb.log({"val": {"loss": numpy.float32(value * wandb.config.x)}})
    print("val.loss.min=99")
wandb.summary["size"] = 7
run.summary.update({"is_offline": int(run.offline)})
run.finish()
"""


def test_the_real_wandb_is_followed_offline(write_study, hpsearch_cli, in_tmp):
    from importlib.util import find_spec

    if not find_spec("wandb"):
        pytest.skip("wandb is not installed")
    Path("train.py").write_text(SWEPT)
    sweep = {"method": "grid", "metric": {"name": "val.loss.min"}, "program": "train.py"}
    sweep |= {"parameters": {"x": {"values": [1, 2]}}, "command": [sys.executable, "${program}"]}
    command = YAML(typ="safe").load(hpsearch_cli("import", write_study(sweep)).stdout)["command"]
    objective = CommandObjective(command, "val.loss.min", in_tmp, in_tmp / "trials")
    *steps, result = filter(None, reports(objective, Job(0, {"x": 2}, 0)))
    assert all(isinstance(each, Progress) for each in steps)
    assert [(each.step, each.value) for each in steps] == [(0, 6), (1, 2), (2, 2)]
    assert result.details["recorded"].items() >= {"size": 7, "is_offline": 1}.items()


RESUMING = """
e=$(cat $1/done 2>/dev/null || echo 0)
[ $e = 0 ] && echo epoch,loss > $2/m.csv
while [ $e -lt $3 ]; do
    echo "$5 $e" >> trained; echo $((e + 1)) > $1/done
    echo "$e,$4.$((9 - e))" >> $2/m.csv; echo "epoch $e loss=$4.$((9 - e))"; e=$((e + 1))
done
"""


@pytest.mark.parametrize("report", [None, {"file": "{trial_dir}/m.csv"}])
def test_asha_pauses_an_unedited_script_that_counts_from_0(report, inline):
    Path("t.sh").write_text(RESUMING)
    given = ["{checkpoint_dir}", "{trial_dir}", "{stop_step}", "{x}", "{trial}", "{seed}"]
    pruner = {"name": "asha", "warmup": 1, "reduction": 2}
    search = {"steps": 4, "pruner": pruner, "sampler": "grid", "seeds": 1}
    study = STUDY | {"command": ["sh", "t.sh", *given], "report": report, "search": search}
    result = run_study(study | {"space": {"x": [1, 2, 3, 4]}})
    trained = Path("trained").read_text().splitlines()
    assert len(set(trained)) == len(trained) and not result.warnings
    assert sum(int(each.split()[0]) < 4 for each in trained) < 16
    assert (result.best.value, result.finalists[0].values) == (1.6, [1.6])
