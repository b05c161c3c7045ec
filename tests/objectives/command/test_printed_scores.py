"""The frames of Keras 3.16 and Lightning 2.6 are as they drew them on a terminal, but shorter."""

import io
import random
from itertools import pairwise
from types import SimpleNamespace

import pytest
from ruamel.yaml import YAML

from hpsearch.objectives.command.following import follow
from hpsearch.objectives.command.masking import Mask
from hpsearch.objectives.command.objective import CommandObjective
from hpsearch.objectives.command.readers.base import BadReportError
from hpsearch.objectives.command.readers.hints import hint
from hpsearch.objectives.command.readers.reading import Reading, reader_for
from hpsearch.objectives.reporting import Reports
from hpsearch.search.job import Job, Progress, Result, reports
from hpsearch.spec.report import ReportSpec

VALUES = [0.9, 0.7, 0.7, 0.4]


def keras(epoch, value, before):
    frame = "\b\b\b\r{}/3 ━━━━━━━━ 0s 64ms/step - loss: 0.0600"
    saving = f"\nEpoch {epoch + 1}: val_loss improved from {before} to {value}, saving model\n"
    frames = "".join(map(frame.format, (1, 2, 3)))
    return f"Epoch {epoch + 1}/4\n{frames}{saving}{frame.format(3)} - val_loss: {value:.4f}\n"


def keras_quiet(epoch, value, before):
    return f"Epoch {epoch + 1}/4\n3/3 - 0s - 80ms/step - loss: 0.3821 - val_loss: {value:.4e}\n"


def lightning_tqdm(epoch, value, before):
    def frame(done, shown):
        rest = f", v_num=0, train_loss=0.2, val_loss={shown:.3f}" if shown else ""
        return f"\rEpoch {epoch}: {done * 50:3}%|███  | {done}/2 [00:00<00:00, 14.48it/s{rest}]"

    validation = "\n\rValidation DataLoader 0:  33%|█▎   | 1/3 [00:00<00:00, 15.88it/s]\n\r   "
    stale = "".join(frame(done, before) for done in range(3))
    return stale + validation + frame(2, value) + frame(0, value)


def lightning_rich(epoch, value, before):
    """An epoch's own frames may never show its score, and the first shows the sanity check's."""

    def frame(done, shown):
        rest = f" val_loss: {shown:.3f} val_acc: 0.500" if shown else ""
        return f"\rEpoch {epoch}/3  ━━━╸━━ {done}/2 0:00:00 • 0:00:01 15.75it/s v_num: 0{rest}"

    validation = "\nValidation ━━━╺━━ 1/3 0:00:00 • -:--:-- 0.00it/s   "
    text = frame(0, before or 2.3) + frame(1, before) + frame(2, before) + validation
    return text + frame(2, value) * (epoch == 3)


def text_of(style):
    befores = [None, *VALUES]
    return "".join(style(epoch, value, befores[epoch]) for epoch, value in enumerate(VALUES))


def scores(text, metric="val_loss", cuts=(), **report):
    spec = ReportSpec(**report) if report else None
    reading = Reading([metric], spec and reader_for(spec, None, [metric]), spec, has_tags=False)
    ends = [0, *sorted(cuts), len(text)]
    rows = [row for a, b in pairwise(ends) for row in reading.read(text[a:b])]
    return [(row["step"], row[metric]) for row in [*rows, *reading.read("", True)] if metric in row]


@pytest.mark.parametrize("report", [{}, {"pattern": r"val_loss[=:] ?(?<val_loss>[\d.e-]+)"}])
@pytest.mark.parametrize(
    ("style", "first"), [(keras, 1), (keras_quiet, 1), (lightning_tqdm, 0), (lightning_rich, 0)]
)
def test_each_epoch_has_its_own_score_however_the_output_is_cut(style, first, report):
    text, chance = text_of(style), random.Random(0)
    for count in (0, 5, 50, len(text)):
        cuts = chance.sample(range(len(text)), count)
        assert scores(text, cuts=cuts, **report) == list(enumerate(VALUES, first))


def test_real_bars_of_tqdm():
    tqdm = pytest.importorskip("tqdm").tqdm
    for value in (
        bar := tqdm([0.9, 0.7, 0.4], "epochs", file=(out := io.StringIO()), mininterval=0)
    ):
        bar.set_postfix(val_loss=value)
    assert scores(out.getvalue()) == [(1, 0.9), (2, 0.7), (3, 0.4)]
    out = io.StringIO()
    for epoch, value in enumerate(VALUES):
        for batch in (bar := tqdm(range(3), f"Epoch {epoch}", file=out, mininterval=0)):
            bar.set_postfix(loss=5 - batch)
            if batch == 2:
                print(f"val loss: {value}", file=out)
    assert [value for _, value in scores(out.getvalue(), "loss")] == VALUES


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("val_loss=1.6053", [(1, 1.6053)]),
        ("val_loss: 2\r\nVal_Loss = 1e-3.\r\n", [(1, 2), (2, 0.001)]),
        ("Epoch [3/9], best_val_loss=0.1, val_loss=0.5, val_loss_std=9, x/val_loss=9", [(3, 0.5)]),
        ("step 100 | val_loss: tensor(0.5, device='cuda:0')\n", [(100, 0.5)]),
        (
            "{'val_loss': 0.5, 'epoch': 1.0}\n{'val_loss': '0.25', 'epoch': 2.0}",
            [(1, 0.5), (2, 0.25)],
        ),
        ("Mon Dec 31 val_loss=2\nTue Jan 1 val_loss=1\n", [(1, 2), (2, 1)]),
        ("epoch 1 val_loss=2\nepoch 2 (improved) val_loss=1\n", [(1, 2), (2, 1)]),
        ("Initial val_loss: 9\nepoch 1 val_loss=2\nBest val_loss: 1\n", [(1, 2)]),
        (
            "epoch 1 val_loss=0.1234\nsaved with val_loss=0.12\nepoch 2 val_loss=3",
            [(1, 0.1234), (2, 3)],
        ),
        ("saved val_loss=2\nnow val_loss=2\nnow val_loss=3\n", [(1, 2), (2, 3)]),
        ("epoch 1 val_loss=2\nFinal val_loss: 1.5\n", [(1, 2), (None, 1.5)]),
        pytest.param("1" * 8000 + " val_loss=1\n", [(1, 1)], id="many digits"),
        ("Best val_loss: 1\n", [(None, 1)]),
        ("Resumed from epoch 2, val_loss=2\nEpoch 3 val_loss=1\n", [(3, 1)]),
        ("=> loaded checkpoint 'a.pt' (val_loss: 2)\nval_loss=1\n", [(1, 1)]),
        ("val_loss=2 restored\nval_loss=1\n", [(1, 1)]),
        ("epoch 1 loaded val_loss=2\nepoch 2 loaded val_loss=1\n", [(2, 1)]),
        ("Resuming with val_loss=2\n", [(None, 2)]),
        ("epoch 1 loading 3s val_loss=2\n", [(1, 2)]),
        ("took 2 min val_loss: 1\n", [(1, 1)]),
        ("best_val_loss=1 --val_loss=2 val_loss=0,25 val_loss=3x val_loss: 1.2.3", []),
        ("Epoch 0: 100%|███| 2/2 [00:00<00:00, 1it/s, val_loss=0.1", []),
    ],
)
def test_plain_lines(text, wanted):
    assert scores(text) == wanted


def pasted(text):
    return YAML(typ="safe").load(next(each for each in text.splitlines() if "report:" in each))


@pytest.mark.parametrize(
    "lines",
    [
        ["epoch 1 train loss=0.9 val loss=0.25"],
        ["train loss: 0.9", "val loss: 0.25"],
        ["[valid] epoch 1 loss=0.25", "[train] epoch 2 loss=0.25001"],
        ["phase=train epoch=1 loss=0.9", "phase=val epoch=1 loss=0.25"],
        ["Train Epoch: 1 [0/600 (0%)]\tLoss: 2.3", "Test set: Average loss: 0.25, Accuracy: 9/10"],
        ["teacher loss=0.25", "student loss=0.9"],
    ],
)
def test_an_ambiguity_shows_both_lines_and_a_pattern_that_settles_it(lines):
    with pytest.raises(BadReportError) as caught:
        scores(text := "\n".join(lines), "loss")
    said = "\n".join(caught.value.args)
    assert all(line in said for line in lines)
    assert [value for _, value in scores(text, "loss", **pasted(said)["report"])] == [0.25]


@pytest.mark.parametrize(
    "line",
    [
        "Epoch 3: training loss 0.9, validation loss 0.25 (12 s)",
        "it's [val loss (mean)] -> 2.5e-1",
        "Validation Loss: 0.25",
    ],
)
def test_the_hint_reads_a_line_that_was_not_read(line, tmp_path):
    text = f"loaded 500 rows\n{line}\ntook 3.5 s\n"
    report = pasted(hint("val/loss", text, tmp_path, tmp_path, 0))["report"]
    assert not scores(text, "val/loss")
    assert [value for _, value in scores(text, "val/loss", **report)] == [0.25]


def test_a_patterns_step_may_have_a_line_of_its_own():
    pattern = r"round (?P<step>\d+)|score (?P<val_loss>\S+)"
    assert scores("round 5\nscore 2\nround 7\nscore 1\n", pattern=pattern) == [(5, 2), (7, 1)]


def test_epochs_from_0_are_counted_as_done_in_every_leg(tmp_path):
    def steps(text, after, marker):
        return [row["step"] for row in Reading(["a"], after=after, marker=marker).read(text)]

    assert steps("epoch 0 a=1\n", 0, tmp_path / "zero") == steps("a=1\n", 0, None) == [1]
    assert steps("epoch 1 a=1\n", 1, tmp_path / "zero") == steps("a=1\n", 1, None) == [2]
    assert steps("epoch 1 a=1\nepoch 2 a=1\n", 1, tmp_path / "one") == [1, 2]


def test_a_trial_reads_every_name_through_colours(in_tmp):
    command = ["printf", r"size: 7\nepoch 1 \033[32mloss\033[0m=\033[1m0.5\033[0m acc=0.9\n"]
    objective = CommandObjective(command, "loss", in_tmp, in_tmp, other_names=["acc", "size"])
    progress, result = filter(None, reports(objective, Job(0, {}, 0)))
    assert progress == Progress(1, 0.5, {"loss": 0.5, "acc": 0.9, "size": 7})
    assert result.details["read_from"].endswith("epoch 1 loss=0.5 acc=0.9")


@pytest.mark.parametrize("has_tags", [True, None])
def test_tagged_lines_outrank_whatever_else_is_printed(has_tags):
    texts = ["epoch 5 train loss=9\n", "val loss=8\n", 'hpsearch: {"step": 1, "loss": 2}\nloss=7\n']
    program = SimpleNamespace(output=texts, status=0, was_stopped=False)
    reading = Reading(["loss"], has_tags=has_tags)
    steps = follow(program, reading, taken := Reports("loss", "program"), Mask({}), str)
    assert list(filter(None, steps)) == [*[Progress(5, 9)] * (not has_tags), Progress(1, 2)]
    assert taken.result() == Result(2)


def test_a_run_prunes_and_says_once_which_line_it_took(write_study, hpsearch_cli, inline, in_tmp):
    (in_tmp / "t.sh").write_text(
        "for e in 1 2 3; do echo epoch $e val_loss=$1 best_val_loss=0; done"
    )
    study = {"command": ["sh", "t.sh", "{x}"], "metric": "val_loss", "direction": "minimize"}
    search = {"sampler": "grid", "pruner": {"name": "median", "startup": 1}}
    path = write_study(study | {"space": {"x": [1, 2, 3, 4]}, "search": search})
    said = hpsearch_cli("run", path).stderr
    assert said.count("is read from") == 1 and "epoch 3 val_loss=" in said
    assert "pruned at step 2" in said
