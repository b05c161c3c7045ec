import json

import jsonschema
import pytest
from ruamel.yaml import YAML

from hpsearch.search.storage.identity import changes
from hpsearch.spec.source import StudySource
from hpsearch.spec.study import json_schema
from hpsearch.spec.writing import yaml_text
from hpsearch.utils.errors import InputError

DATA = "data: {dataset: iris}\n"
FULL = """\
name: churn
data: {path: churn.csv, target: Churn, drop: [customerID], test: 0.2}
validation: {folds: 5}
metric: log_loss
model: {hidden_layer_sizes: [64, 64]}
space:
  learning_rate: {low: 1e-3, high: 1, scale: log}
  l2: {low: 1e-6, high: 1e-2, scale: log, or: 0}
  batch_size: [16, 32]
  solver: {values: [sgd, adam]}
  momentum: {low: 0.5, high: 0.99, scale: near-one, when: {solver: sgd}}
search: {sampler: tpe, pruner: median, trials: 60, timeout: 10m}
final: best
"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (DATA + "serch: {trials: 3}", r"study.yaml:2: serch: .*Did you mean 'search'"),
        (DATA + "search:\n  trails: 3", r"study.yaml:3: search.trails: .*'trials'"),
        (DATA + "seed: 1\nseed: 2", r":3: seed: this key is repeated \(first on line 2\)"),
        (DATA + "space:\n  l2: {low: 1, high: 0.1}", r":3: space.l2: .*Swap them"),
        (DATA + "space:\n  l2: {low: 0, high: 1, scale: log}", r"space.l2.low: .*`or: 0`"),
        (DATA + "space:\n  l2: 0.1", r":3: space.l2: .*goes under `model`"),
        (DATA + "space: {l2: [0.1, 0.10]}", "listed twice"),
        (DATA + "model: {l2: 0}\nspace: {l2: [1]}", r":3: space.l2: .*fixed under `model`"),
        (DATA + "search: {sampler: tpo}", r"search.sampler: .*Did you mean 'tpe'"),
        (DATA + "search: {timeout: soon}", r"search.timeout: .*90s, 10m"),
        (DATA + "search: {trials: 0}", r"search.trials: must be greater"),
        (DATA + "search:\n\ttrials: 3", r":3: .*tabs"),
        ("name:\xa0flowers\n" + DATA, r":1: .*no-break space"),
        (DATA + "search:\n  trials: 3\n\xa0\xa0workers: 1\n  patience: 2", r":4: .*no-break space"),
        (DATA + "name: a\u200db", r":2: name: .*invisible"),
        (DATA + "search: {trials: 3", "not valid YAML"),
        (DATA + "space: {max_iter: [500, 1,000]}", r":2: space.max_iter: 1,000 .*two numbers"),
        (DATA + "space: {l2: [0,01]}", r"0,01 .*two numbers"),
        ("```yaml\n" + DATA + "```", r":1: .*Remove any ``` lines"),
        ("", "a study needs data"),
        ("command: python train.py", "list of arguments"),
        (DATA + "model: {a: " + "[" * 50 + "]" * 50 + "}", "nested 20 levels"),
        (DATA + "#" * 300_000, "256 KB"),
    ],
    ids=range(23),
)
def test_a_mistake_is_located_and_explained(write_study, text, expected):
    with pytest.raises(InputError, match=expected):
        _ = StudySource(write_study(text)).spec


@pytest.mark.parametrize(
    "written",
    [
        "space: {sizes: [(8,), (8, 4)]}",
        "space: {sizes: {values: [(8, 4), (8, 8)]}}",
        "model: {sizes: (8, 8)}",
        "search: {start: [{sizes: (8, 4)}]}",
    ],
)
def test_tuples_are_told_to_use_brackets(write_study, written):
    with pytest.raises(InputError, match=r"study.yaml:2: .*Use brackets"):
        StudySource(write_study(DATA + written))


def test_tuples_on_the_command_line_are_told_and_quoted_text_is_left(write_study):
    path = write_study(DATA + 'space: {pattern: ["(a", (b)]}')
    assert StudySource(path).spec.space["pattern"].values == ["(a", "(b)"]
    with pytest.raises(InputError, match=r"command line: space\.sizes: .*Use brackets"):
        StudySource(path, ["space.sizes=[(8,), (8, 4)]"])


def nested(level, first="{a: 1}"):
    levels = [f"l{n}: &l{n} {level.format(', '.join([f'*l{n - 1}'] * 9))}" for n in range(1, 12)]
    return "{" + ", ".join([f"l0: &l0 {first}", *levels]) + "}"


@pytest.mark.parametrize(
    "text",
    [
        nested("{{<<: [{}]}}"),
        nested("{{<<: [{}]}}", first="{}"),
        nested("{{? [{}] : 1}}"),
        "&a {<<: *a}",
        "{a: &a " + "x" * 100_000 + ", b: [" + "*a, " * 1000 + "]}",
    ],
    ids=["merges", "empty merges", "keys", "itself", "long text"],
)
def test_nothing_gets_round_the_limit_on_values(write_study, text):
    with pytest.raises(InputError, match="100,000 values"):
        StudySource(write_study(f"{DATA}model: {text}"))
    with pytest.raises(InputError, match="100,000 values"):
        StudySource(write_study(DATA), [f"model={text}"])


def test_a_commands_arguments_stay_as_typed(write_study):
    typed = ["run", "007", "1.10", "1e-3", "0x1F", "5"]
    line = f"[{', '.join(typed)}]"
    path = write_study(f"command: {line}\nmetric: m\ndirection: minimize\nspace: {{}}")
    assert StudySource(path).spec.command == typed
    assert StudySource(path, [f"command={line}"]).spec.command == typed
    in_format_1 = {"command": ["run", "7", "1.1", "0.001", "31", "5"]}
    assert not changes(in_format_1, {"command": typed})
    assert changes(in_format_1, {"command": [*typed[:-1], "5.0"]})


def test_a_merge_key_merges(write_study):
    text = DATA + "space:\n  l1: &r {low: 0.1, high: 0.5}\n  l2: {<<: *r, high: 0.9}"
    l2 = StudySource(write_study(text)).spec.space["l2"]
    assert (l2.low, l2.high) == (0.1, 0.9)


def test_aliases_that_expand_without_end_are_refused(write_study):
    levels = [f"  l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]" for n in range(1, 12)]
    with pytest.raises(InputError, match="100,000 values"):
        StudySource(write_study("\n".join([DATA, "model:", "  l0: &l0 [1]", *levels])))


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: (
            "---\n" + text.replace("tpe", "TPE").replace("near-one", "near_one")
        ).encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(write_study, encode):
    path = write_study(FULL)
    clean = StudySource(path).spec
    path.write_bytes(encode(FULL))
    assert StudySource(path).spec == clean
    assert clean.space["learning_rate"].low == 0.001


def test_a_study_written_out_reads_back_the_same_from_elsewhere(write_study, in_tmp):
    spec = StudySource(write_study(FULL)).spec
    (in_tmp / "other").mkdir()
    (copy := in_tmp / "other" / "copy.yaml").write_text(yaml_text(spec.as_mapping()))
    assert StudySource(copy).spec.as_mapping() == spec.as_mapping()
    assert spec.data.path == in_tmp / "churn.csv"


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("1.5m", 90), ("1h 30 min", 5400)])
def test_times(text, seconds):
    source = StudySource({"data": {"dataset": "iris"}}, [f"search.timeout={text}"])
    assert source.spec.search.timeout == seconds


def test_overrides_win_and_their_mistakes_are_charged_to_the_command_line(write_study):
    path = write_study(FULL)
    spec = StudySource(path, ["search.pruner.warmup=3", "model.hidden_layer_sizes=[8]"]).spec
    assert (spec.search.pruner.name, spec.search.pruner.warmup) == ("median", 3)
    assert spec.model == {"hidden_layer_sizes": [8]}
    with pytest.raises(InputError, match=r"^command line: search\.trials"):
        _ = StudySource(path, ["search.trials=many"]).spec


def test_the_shipped_schema_is_current_and_accepts_the_shipped_studies(repository):
    schema = json.loads((repository / "hpsearch" / "study.schema.json").read_text())
    assert schema == json_schema(), "Run: hpsearch schema > hpsearch/study.schema.json"
    validator = jsonschema.validators.validator_for(schema)(schema)  # Checking a schema is slow.
    for study in [FULL, *(repository / "studies").rglob("*.yaml")]:
        validator.validate(YAML(typ="safe", pure=True).load(study))
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"data": {"dataset": "iris"}, "serch": {}}, schema)


def test_a_study_saved_as_json_keeps_characters_that_json_escapes_in_pairs(write_study):
    study = {"data": {"path": "a.csv", "target": "liked 👍"}, "space": {"𝜂": ["𠮷", "\udc80"]}}
    assert StudySource(write_study(study)).written == study
