import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import get_scorer_names

from hpsearch.data.dataset import load_dataset
from hpsearch.objectives.prepare import prepare
from hpsearch.objectives.supervised import task
from hpsearch.spec.source import StudySource
from hpsearch.utils.errors import InputError

A = np.random.default_rng(0).normal(size=40)
RANK = A.argsort().argsort()
TABLES = {
    "numbers": np.exp(2 * A),
    "two": np.where(RANK > 26, "a", "b"),
    "three": np.array(list("abc"))[RANK % 3],
    "two, rare": np.where(RANK > 37, "a", "b"),
    "three, rare": np.where(RANK > 38, "c", np.where(RANK > 19, "a", "b")),
}
NAMES = [name.removeprefix("neg_") for name in get_scorer_names()]
FOR_NUMBERS = [name for name in NAMES if re.search("error|r2|variance|deviance", name)]
TINY = {"hidden_layer_sizes": [], "max_iter": 1}


@pytest.fixture
def study_with(tmp_path, monkeypatch):
    """Each table is read once, which is most of the time that preparing takes."""

    def of_table(y):
        pd.DataFrame({"a": A, "y": y}).to_csv(path := tmp_path / "table.csv", index=False)
        written = {"data": {"path": str(path), "target": "y"}, "space": {}, "model": TINY}
        written |= {"validation": {"holdout": 0.4}, "preprocess": {"numeric": "none"}}
        spec = StudySource(written).spec
        dataset = load_dataset(spec.data, spec.validation, spec.seed)
        monkeypatch.setattr(task, "load_dataset", lambda *_: replace(dataset))
        return cache(lambda name: prepare(spec.model_copy(update={"metric": name}), Path()))

    return of_table


@pytest.mark.slow
@pytest.mark.parametrize("table", TABLES)
def test_every_scorer_works_or_is_refused_with_advice_that_works(table, study_with, result_of):
    study, worked = study_with(TABLES[table]), set()
    suited = FOR_NUMBERS if table == "numbers" else sorted(set(NAMES) - set(FOR_NUMBERS))
    for name in [*suited, "f1" if table == "numbers" else "r2", "f1_sample", "roc_au", "?"]:
        try:
            objective = study(name).evaluator
        except InputError as error:
            advice = re.search(r"(?:Try|Did you mean) '?([\w ]+)'?[.?]$", str(error))
            assert advice, str(error)
            assert all(study(each).spec.metric == each for each in advice[1].split(" or "))
        else:
            assert np.isfinite(result_of(objective).value)
            worked.add(name)
    refused = {name for name in set(suited) - worked if not name.endswith("_samples")}
    assert not any(name.endswith("_samples") for name in worked)
    if table in ("numbers", "two"):
        assert refused == ({"top_k_accuracy"} if table == "two" else set())
    assert table == "numbers" or {"f1_macro", "log_loss", "adjusted_rand_score"} <= worked
