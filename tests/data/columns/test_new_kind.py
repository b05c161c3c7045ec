"""A new column kind is one class and one line in the registry."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from hpsearch import load_model, run_study
from hpsearch.data.columns.base import ColumnKind, kind_named, stray_texts
from hpsearch.spec.column_kinds import COLUMN_KINDS
from hpsearch.spec.source import StudySource
from hpsearch.utils.errors import InputError

LAP = re.compile(r"(\d+)'(\d\d)")
STUDY = {"model": {"hidden_layer_sizes": [], "solver": "lbfgs"}, "space": {}, "final": "best"}


class LapTime(ColumnKind):
    """3'25 is 205 seconds. A plain number is seconds already."""

    encoded_as = "numeric"

    def recognises(self, cells):
        return bool(cells.texts) and all(map(LAP.fullmatch, cells.texts))

    def parse(self, column, cells, known):
        laps = map(LAP.fullmatch, cells.texts)
        seconds = np.array([60.0 * int(lap[1]) + int(lap[2]) if lap else np.nan for lap in laps])
        values = np.fmax(cells.numbers, cells.per_row(seconds, np.nan))
        return values, stray_texts(cells, np.isnan(seconds))


@pytest.fixture
def registered():
    before = dict(COLUMN_KINDS)
    COLUMN_KINDS.clear()
    COLUMN_KINDS.update({"lap": f"{__name__}:LapTime"} | before)
    yield
    del COLUMN_KINDS["lap"]
    kind_named.cache_clear()


def test_it_trains_saves_predicts_serves_and_exports(
    registered, inline, in_tmp, hpsearch_cli, monkeypatch
):
    from fastapi.testclient import TestClient
    from onnxruntime import InferenceSession

    from hpsearch.model.server.model_server import model_app

    seconds = np.random.default_rng(0).integers(100, 400, 80)
    laps = [f"{each // 60}'{each % 60:02}" for each in seconds]
    pd.DataFrame({"time": laps, "y": 2 * seconds}).to_csv("laps.csv", index=False)
    data = {"path": "laps.csv", "target": "y"}
    run_study(STUDY | {"data": data, "preprocess": {"numeric": "standard"}}, "run")

    model, wanted = load_model("run"), pytest.approx([410], rel=0.01)
    assert model.encoder.schema.kinds == {"time": "lap"}
    assert model.predict({"time": "3'25"}) == wanted
    assert [float(hpsearch_cli("predict", "run", "laps.csv").stdout.split()[1])] == pytest.approx(
        [2 * seconds[0]], rel=0.01
    )

    client = TestClient(model_app(model, ""))
    answer = client.post("/invocations", json={"dataframe_records": [{"time": "3'25"}]})
    assert answer.json()["predictions"] == wanted
    answer = client.post("/invocations", json={"dataframe_records": [{"time": "slow"}]})
    assert (answer.status_code, "'slow'" in answer.text) == (400, True)

    assert "cannot export the lap column(s) 'time'" in hpsearch_cli("export", "run").stderr
    monkeypatch.setattr(LapTime, "has_graph", True)
    assert hpsearch_cli("export", "run").returncode == 0
    session = InferenceSession("model.onnx")
    assert session.run(None, {"time": np.float32([[205]])})[0][0] == wanted
    assert json.loads(session.get_modelmeta().custom_metadata_map["columns"]) == {"time": "lap"}


def test_a_study_can_name_it_and_is_offered_it(registered):
    def kinds(name):
        data = {"path": "laps.csv", "target": "y", "kinds": {"time": name}}
        return StudySource({"data": data}).spec.data.kinds

    assert kinds("lap") == {"time": "lap"}
    with pytest.raises(InputError, match=r"data\.kinds\.time.*'laps' is not known.*mean 'lap'"):
        kinds("laps")


def test_a_subclass_that_parses_otherwise_inherits_no_shortcut():
    class District(type(kind_named("categorical"))):
        def parse(self, column, cells, known):
            raise NotImplementedError

    assert District("district").parse_plain(["sw1a 1aa"], None) is None
