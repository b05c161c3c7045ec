import uuid
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

from hpsearch import run_study
from hpsearch.data.columns.schema import Schema
from hpsearch.data.columns.terms import terms_of
from hpsearch.data.dataset import load_dataset
from hpsearch.data.encoders import cross_fitting
from hpsearch.data.encoders.cross_fitting import CrossFit, Design
from hpsearch.data.encoders.levels import LevelTable
from hpsearch.data.encoders.table import TableEncoder
from hpsearch.data.encoders.tfidf import TfIdf
from hpsearch.data.rows import Rows
from hpsearch.model.file.stored_types import trusted_types
from hpsearch.objectives.prepare import prepare
from hpsearch.spec.data import DataSpec, ValidationSpec
from hpsearch.spec.resolved import Resolved, flat_settings
from hpsearch.spec.source import StudySource
from hpsearch.utils import clock

WORDS = ["".join(each) for each in np.random.default_rng(0).choice(list("bcdfaeiou"), (60, 5))]
BOTH = Schema({"notes": "text", "shop": "categorical"}, many_levels=["shop"])


def phrases(rows, seed=0):
    return [" ".join(each) for each in np.random.default_rng(seed).choice(WORDS, (rows, 4))]


def reviews(rows):
    y = np.random.default_rng(1).choice(["good", "awful"], rows)
    return pd.DataFrame(
        {"notes": [f"{a} {b}" for a, b in zip(phrases(rows), y, strict=True)], "y": y}
    )


def typed(notes, shops):
    return BOTH.apply(pd.DataFrame({"notes": notes, "shop": [f"s{each}" for each in shops]}))


def column_of(texts):
    return pd.Series(pd.Categorical(texts))


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([f"customer {i} rang about a bill" for i in range(60)], "text"),
        ([f"{a} {b}" for a, b in zip(WORDS, WORDS[::-1], strict=True)], "text"),
        ([f"{i % 4 + 1}BHK-{1960 + i}" for i in range(60)], "text"),
        ([f"这个产品很好{chr(0x4E00 + i)}" for i in range(60)], "text"),
        (["paid by bank transfer", "paid by credit card"], "categorical"),
        ([f"store_{i}" for i in range(30)], "categorical"),
        ([f"INV-2024-{i:04}" for i in range(60)], None),
        ([str(uuid.uuid5(uuid.NAMESPACE_OID, str(i))) for i in range(60)], None),
    ],
)
def test_text_is_told_from_levels_and_ids(cells, kind, with_column, load):
    assert load(with_column(cells)).schema.kinds.get("x") == kind


def test_the_kind_can_be_overridden_and_is_part_of_the_fingerprint(load):
    text, levels = load(reviews(40)), load(reviews(40), kinds={"notes": "categorical"})
    assert (text.schema.text, text.schema.categorical, levels.schema.text) == (["notes"], [], [])
    assert text.fingerprint != levels.fingerprint


def test_many_levels_are_told(save):
    frame = reviews(600).assign(shop=[f"s{i % 300}" for i in range(600)])
    data = DataSpec(path=save(frame), target="y", test=0)
    new = load_dataset(data, ValidationSpec(), 0)
    assert "'shop' has 300 levels, and 33% of the rows" in new.warnings[0]


@pytest.mark.parametrize(
    ("levels", "named"),
    [(WORDS, ["x"]), ([f"s{i}" for i in range(60)], []), ([f"a{7**i:09x}" for i in range(60)], [])],
)
def test_only_names_of_levels_are_read_as_text(levels, named, with_column, load):
    schema = load(with_column(levels, rows=80)).schema
    assert (schema.many_levels, schema.named_levels) == (["x"], named)


def test_stored_hashes_never_change():
    terms = terms_of(column_of(["né 1"]))
    assert terms.keys.tolist() == [12254604403318109115, 1760245841805064774]
    assert terms.words.indices.tolist() == [554606, 899316, 1015377, 1048182]
    assert terms.grams[[1]].indices.tolist() == [742074, 860597, 1020491]


def test_texts_are_as_alike_as_by_scikit_learn():
    texts = sorted({*phrases(30), "one, two; two!"})
    column = column_of(texts)
    (ours,), _ = TfIdf.of(column, 10_000, 0).design(column).blocks

    def terms(text):
        words = "".join(each if each.isalpha() else " " for each in text).split()
        return words + [f"{a} {b}" for a, b in zip(words, [*words[1:], ""], strict=True)]

    theirs = TfidfVectorizer(analyzer=terms, sublinear_tf=True).fit_transform(texts)
    np.testing.assert_allclose((ours @ ours.T).toarray(), (theirs @ theirs.T).toarray(), atol=1e-5)


def test_each_ridge_is_scikit_learns_on_its_own_weighted_rows(monkeypatch):
    monkeypatch.setattr(cross_fitting, "_PENALTIES", (3.0,))
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(80, 6)), rng.normal(size=(6, 4))
    fit = CrossFit.of(Rows(None, rng.normal(size=80), weights=rng.integers(0, 3, 80)))
    found = cross_fitting.fit_ridges(Design([(left, right)]), fit)
    for model, (weights, mean) in enumerate(zip(fit.weights.T, fit.means(), strict=True)):
        peer = Ridge(3.0, fit_intercept=False).fit(left @ right, fit.y[:, 0] - mean, weights)
        np.testing.assert_allclose(found[:, model, 0], peer.coef_, atol=1e-4)


def test_level_means_near_the_truth_and_a_new_level_gets_none():
    column, y = column_of(["a", "b", None] * 200), np.tile([1.0, 2.0, 6.0], 200)
    table, _ = LevelTable.of(column, 10).learn(column, CrossFit.of(Rows(None, y)))
    expected = [*([1, each] for each in (y[:3] - 3) / y.std()), [0, 0]]
    np.testing.assert_allclose(table.encode(column_of(["a", "b", None, "c"])), expected, atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["rows", "groups", "times"])
def test_no_input_gives_random_labels_away(scheme):
    # Rows of a group, or of a moment, share their shop, their notes and their label.
    rng, size = np.random.default_rng(0), 1 if scheme == "rows" else 2
    units = np.repeat(np.arange(10_000 // size), size)
    X = typed(np.array(phrases(10_000))[units], units % 5000)
    y = rng.integers(2, size=10_000)[units]
    rows = Rows(X, y, **({} if scheme == "rows" else {scheme: units}))
    encoder = TableEncoder(replace(BOTH, is_hurried=True))
    for column in encoder.learn(rows)[:, -encoder.sparse_.width :].T:
        assert roc_auc_score(y, column) == pytest.approx(0.5, abs=0.03)
    assert roc_auc_score(y, encoder.transform(X)[:, -1]) > 0.7  # What cross-fitting spares it.


def test_a_model_in_order_of_time_learns_only_from_the_past_of_other_groups():
    times, groups = np.arange(200) // 4, np.arange(200) // 7
    fit = CrossFit.of(Rows(None, np.arange(200.0), groups, times))
    for part in np.unique(fit.parts):
        learnt, own = fit.weights[:, part] > 0, fit.parts == part
        assert (times[learnt] < times[own].min()).all()
        assert not set(groups[learnt]) & set(groups[own])
        assert learnt.any() == (part > 0)


@pytest.mark.parametrize("target", ["number", "classes", "several"])
def test_scores_predict_any_target_of_new_rows(target):
    rng = np.random.default_rng(0)
    codes = rng.integers(70, size=600)
    X = typed([f"about topic{code}x" for code in codes], rng.integers(9, size=600))
    y = {
        "number": np.where(np.arange(600) % 9, 1e200 * (codes % 2), np.nan),
        "classes": np.where(np.arange(600) % 9, codes, -1),
        "several": np.column_stack([np.where(np.arange(600) % 9, codes % 3, np.nan), codes / 7]),
    }[target]
    encoder = TableEncoder(BOTH)
    learnt = encoder.fit_transform(X[:500], y[:500])[:, -encoder.sparse_.outputs :]
    new = encoder.transform(X[500:])[:, -encoder.sparse_.outputs :]
    nearest = np.square(new[:, None] - learnt).sum(axis=2).argmin(axis=1)
    kinds = {"number": 2, "classes": 70, "several": 3}[target]
    assert np.mean(codes[nearest] % kinds == codes[500:] % kinds) > 0.9


def test_a_stored_encoder_treats_a_row_alike_in_any_company():
    X, y = typed(phrases(100), np.arange(100) % 40), np.arange(100) % 3
    encoder = TableEncoder(BOTH).fit(X, y)
    stored = skops.io.loads(skops.io.dumps(encoder), trusted=list(trusted_types()))
    notes = [*phrases(2), None, "!?", 12, "😀 nouveau"]
    together = TableEncoder(BOTH).fit(X, y).transform(typed(notes, range(6)))
    assert np.isfinite(together).all()
    for i, note in enumerate(notes):
        np.testing.assert_allclose(stored.transform(typed([note], [i]))[0], together[i], atol=1e-5)


def test_a_short_limit_hurries_text_and_a_resumed_run_keeps_to_it(save, tmp_path):
    spec = StudySource({"data": {"path": str(save(reviews(60))), "target": "y"}}).spec
    hurried = prepare(spec, tmp_path, deadline=clock.now())
    resumed = prepare(spec, tmp_path, Resolved(settings=flat_settings(hurried.spec)))
    first, second = (each.folds[0].X for each in (hurried, resumed))
    assert first.shape[1] == 1 and "Text" in hurried.cuts[-1]
    np.testing.assert_array_equal(first, second)


def test_another_estimator_learns_from_text_alone(save, tmp_path, inline):
    study = {
        "data": {"path": str(save(reviews(80))), "target": "y"},
        "estimator": "sklearn.linear_model.LogisticRegression",
        "space": {"C": [1.0]},
        "validation": {"folds": 2},
    }
    model = run_study(study, tmp_path / "run").model
    new = pd.DataFrame({"notes": ["Really GOOD!", "awfull"]})
    assert model.predict(new).tolist() == ["good", "awful"]
