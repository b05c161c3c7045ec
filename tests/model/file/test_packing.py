import io
import zipfile

import numpy as np
import pandas as pd
import pytest
import skops.io

from hpsearch import run_study
from hpsearch.model.file import model_file
from hpsearch.model.file.stored_types import trusted_types
from hpsearch.model.packing import PackedLayer


@pytest.mark.parametrize("seed", range(5))
def test_a_weight_moves_by_half_a_step_at_most_and_repeated_rows_are_stored_once(seed):
    rng = np.random.default_rng(seed)
    rows = (rng.normal(size=(20, 7)) * 10.0 ** rng.integers(-9, 3, (20, 1))).astype(np.float32)
    rows[3] = 0
    weights = np.repeat(rows, rng.integers(1, 4, 20), axis=0)
    layer = PackedLayer.of(weights)
    assert layer.codes.shape == rows.shape and layer.weights().dtype == np.float32
    assert (np.abs(layer.weights() - weights) <= np.abs(weights).max(axis=1)[:, None] / 65000).all()


def test_a_blend_is_stored_in_half_the_bytes_only_if_it_predicts_the_same(
    in_tmp, inline, monkeypatch
):
    X = np.random.default_rng(0).normal(size=(300, 4))
    frame = pd.DataFrame(X, columns=list("abcd"))
    study = {"data": {"target": "y"}, "model": {"max_iter": 3}, "space": {"n_bins": [6]}}
    made = []
    save = model_file.model_bytes
    monkeypatch.setattr(
        "hpsearch.run.recorder.model_bytes", lambda *given: made.append(given) or save(*given)
    )
    stored = run_study(
        study | {"validation": {"folds": 2}}, "run", data=frame.assign(y=X[:, 0] > 0)
    )
    ((model, rows, _),) = made
    whole, content = save(model)[0], (in_tmp / "run" / "model.skops").read_bytes()
    assert len(content) < 0.5 * len(whole)
    np.testing.assert_allclose(
        stored.model.predict_proba(frame), model.predict_proba(frame), atol=1e-4
    )
    by_skops = skops.io.loads(content, trusted=list(trusted_types()))
    np.testing.assert_array_equal(by_skops.predict_proba(frame), stored.model.predict_proba(frame))
    monkeypatch.setattr(model_file, "_MOST_CHANGE", 0)
    assert b"PackedLayer" not in zipfile.ZipFile(io.BytesIO(save(model, rows)[0])).read(
        "schema.json"
    )
