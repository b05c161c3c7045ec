"""Python, `predict`, both endpoints and the page give each row the same prediction."""

import gzip
import html
import io
import json
import os
import re
import subprocess
from contextlib import closing, redirect_stderr
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

from hpsearch import load_model, run_study
from hpsearch.cli import call
from hpsearch.data.columns.schema import Schema
from hpsearch.data.new_rows import read_rows
from hpsearch.model.server import invocations
from hpsearch.model.server.invocations import CSV, JSON, PARQUET, Question, _of_file, answer
from hpsearch.model.server.json_rows import typed_json
from hpsearch.model.server.model_server import model_app
from hpsearch.search.backends.inline import InlineBackend
from hpsearch.service.core import Service
from hpsearch.service.folder import ServiceFolder
from hpsearch.service.queue.dispatcher import ServiceOptions
from hpsearch.service.queue.studies import Entry, StudyState
from hpsearch.service.web.app import service_app
from hpsearch.utils.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:Column", "ignore:.*epoch")
STUDY = {
    "data": {"target": "y"},
    "model": {"hidden_layer_sizes": [8], "max_iter": 5},
    "space": {},
    "final": "best",
}


def every_kind(rng, rows):
    def times(start, span, unit):
        return pd.Timestamp(start) + pd.to_timedelta(rng.integers(span, size=rows), unit=unit)

    return pd.DataFrame(
        {
            "size": rng.normal(size=rows).round(2),
            "weight": [f"{each} kg" for each in rng.integers(40, 90, rows)],
            "city": rng.choice(["Lyon", "Orléans", "Total", 'a "b", c'], rows),
            "member": rng.random(rows) < 0.5,
            "born": times("1969-06-01", 900, "D"),
            "seen": times("2024-01-01", 10**7, "s").tz_localize("UTC").tz_convert("CET"),
            "month": times("2020-01-01", 900, "D").to_period("M"),
            "wait": pd.to_timedelta(rng.integers(600, 10**5, rows), unit="s"),
            "stay": pd.to_timedelta(rng.integers(1, 30, rows), unit="D"),
            "band": pd.cut(rng.random(rows), [0, 0.5, 1]),
            "tags": [[["a"], ["a", "b"], []][each] for each in rng.integers(3, size=rows)],
        }
    )


class Ways:
    """Each method gives the predictions and the warnings, or raises what refused the rows."""

    def __init__(self, service):
        self.run = service.folder.run("s").path
        self.model = load_model(self.run)
        self.served = TestClient(model_app(self.model, ""))
        self.site = TestClient(service_app(service, "t"), headers={"Authorization": "Bearer t"})
        self.site.post("/login", data={"token": "t"})
        self.form_key = re.search(r'name="form_key" value="(\w+)"', self.site.get("/").text)[1]

    def endpoint(self, body, content_type=CSV):
        answers = [
            client.post(path, content=body, headers={"Content-Type": content_type})
            for client, path in [
                (self.served, "/invocations"),
                (self.site, "/api/v1/studies/s/invocations"),
            ]
        ]
        first, second = (each.json() for each in answers)
        if "error" in first:
            assert [each.status_code for each in answers] == [400, 400]
            raise InputError(first["error"])
        assert first == second
        return first["predictions"], first.get("warnings", [])

    def command(self, body):
        (rows := self.run.parent / "rows.csv").write_bytes(body)
        output = rows.with_name("out.csv")
        said = in_process("hpsearch", ["predict", self.run, rows, "-o", output], None)[1]
        return pd.read_csv(output).y.tolist(), re.findall("Warning: (.*)", said)

    def page(self, body, **fields):
        data, files = {"form_key": self.form_key} | fields, {"rows": ("rows.csv", body)}
        answer, warnings = self.site.post("/studies/s/predict", data=data, files=files), []
        if answer.status_code != 200:
            raise InputError(html.unescape(answer.text))
        if "html" in answer.headers["content-type"]:
            warnings = list(map(html.unescape, re.findall("Warning: (.*?)</p>", answer.text)))
            answer = self.site.get(re.search('id="download" href="(.*?)"', answer.text)[1])
        return pd.read_csv(io.BytesIO(answer.content)).y.tolist(), warnings


def in_process(module, arguments, directory):
    with redirect_stderr(io.StringIO()) as said:
        if call(list(map(str, arguments))):
            raise InputError(said.getvalue())
    return "", said.getvalue()


@pytest.fixture(scope="module")
def ways(tmp_path_factory):
    folder, rng = ServiceFolder(tmp_path_factory.mktemp("ways")), np.random.default_rng(0)
    with (
        pytest.MonkeyPatch.context() as patch,
        closing(Service(folder, ServiceOptions(1))) as service,
    ):
        patch.setattr("hpsearch.run.api.start_backend", lambda spec: InlineBackend())
        patch.setattr("hpsearch.service.results.run_module", in_process)
        table = every_kind(rng, 150)
        model = run_study(STUDY, folder.run("s").path, data=table.assign(y=rng.random(150))).model
        assert list(model.feature_names_in_) == list(table)
        study = STUDY | {"name": "s", "data": {"path": "0" * 64, "target": "y"}}
        service.queue.add(Entry("s", study, StudyState.DONE))
        yield Ways(service)


@pytest.fixture
def rows():
    return every_kind(np.random.default_rng(1), 3)


def as_json(rows, form, orient, **options):
    # pandas cannot write a period as JSON.
    rows = rows.assign(month=rows.month.astype(str).where(rows.month.notna()))
    return f'{{"{form}": {rows.to_json(orient=orient, **options)}}}'.encode()


def assert_same(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)
    assert len(found) == len(expected)


@pytest.mark.parametrize("seed", range(8))
def test_every_way_gives_each_row_what_it_gets_alone(seed, ways):
    rng = np.random.default_rng(seed)
    rows = every_kind(rng, [1, 2, 5, 70][seed % 4])
    gaps = rng.random(rows.shape) < 0.15
    gaps[rng.random(len(rows)) < 0.2] = True
    rows = rows.astype({"member": "boolean"}).mask(gaps)
    alone = [ways.model.predict(row)[0] for row in rows.to_dict("records")]
    assert_same(ways.model.predict(rows), alone)

    rows = rows[rng.permutation(rows.columns)]
    style = [{}, {"sep": ";", "decimal": ","}, {"sep": "\t"}][seed % 3]
    ending, index = rng.choice(["\n", "\r\n"]), rng.random() < 0.5
    text = rows.to_csv(index=index, lineterminator=str(ending), **style).encode()
    answers = [way(text) for way in (ways.command, ways.page, ways.endpoint)]
    for predictions, warnings in answers:
        assert_same(predictions, alone)
        assert warnings == answers[0][1]
    forms = {"split": "dataframe_split", "records": "dataframe_records", "columns": "inputs"}
    for orient, form in forms.items():
        body = as_json(rows, form, orient, date_format=str(rng.choice(["iso", "epoch"])))
        assert_same(ways.endpoint(body, JSON)[0], alone)


@pytest.mark.slow
def test_parquet_and_a_large_body_are_answered_by_a_worker(ways, rows, monkeypatch):
    monkeypatch.setattr(invocations, "_LARGE_BYTES", 0)
    expected, plain = ways.model.predict(rows), rows.astype({"band": str})
    with ways.served as client:

        def post(body, content_type):
            return client.post("/invocations", content=body, headers={"Content-Type": content_type})

        assert_same(post(plain.to_parquet(), PARQUET).json()["predictions"], expected)
        assert_same(post(rows.to_csv(), CSV).json()["predictions"], expected)
        assert "not a Parquet file" in post(b"a,b", PARQUET).json()["message"]
        assert post(b'{"inputs": [], "params": 1}', JSON).json()["message"].startswith("params: ")


def test_bodies_that_wait_are_bounded(ways, rows, monkeypatch):
    monkeypatch.setattr(invocations, "_HELD_BYTES", 100_000)
    for padding, status in [(100_000, 503), (90_000, 200), (90_000, 200)]:
        body = as_json(rows, "instances", "records") + b" " * padding
        answer = ways.served.post("/invocations", content=body, headers={"Content-Type": JSON})
        assert answer.status_code == status


def test_a_single_record_needs_no_header(ways, rows):
    record = rows[:1].to_csv(header=False, index=False).rstrip()
    assert_same(ways.endpoint(record)[0], ways.model.predict(rows[:1]))
    with pytest.raises(InputError, match="--data-binary"):
        ways.endpoint(rows.to_csv(index=False).replace("\n", ""))


def test_a_single_record_may_be_all_words():
    schema = Schema({"city": "categorical", "colour": "categorical"})
    typed, warnings = _of_file(schema, Question(b"Lyon,red\n", CSV))
    assert (typed.to_numpy().tolist(), warnings) == ([["lyon", "red"]], [])


@pytest.mark.parametrize("charset", ["iso-8859-1", "utf-16", "cp850", "macintosh"])
def test_a_declared_charset_is_obeyed(charset, ways, rows):
    rows = rows.assign(city="Orléans")
    as_records = as_json(rows, "instances", "records", force_ascii=False).decode()
    for text, content_type in [(rows.to_csv(), CSV), (as_records, JSON)]:
        found, warnings = ways.endpoint(
            text.encode(charset), f'{content_type}; charset="{charset}"'
        )
        assert_same(found, ways.model.predict(rows))
        assert warnings == []
        for wrong, words in {"utf-8": "is not utf-8 text", "zlib": "not known"}.items():
            with pytest.raises(InputError, match=words):
                ways.endpoint(text.encode(charset), f"{content_type}; charset={wrong}")


@pytest.mark.parametrize(
    ("form", "orient", "old", "new", "words"),
    [
        ("dataframe_split", "split", '"columns"', '"colums"', "Did you mean 'columns'"),
        ("dataframe_split", "split", '"weight"', '"size"', "'size' are given twice"),
        ("instances", "records", '"size"', '"size":1,"size"', "'size' is given twice"),
        ("instances", "records", '"size"', '"Size":1,"SIZE"', "'size' are given twice"),
        ("instances", "records", '"size"', '"size ":1,"size"', "'size' are given twice"),
        ("inputs", "values", '{"inputs"', '{"columns":[],"inputs"', "belongs inside"),
        ("instances", "records", " kg", " lb", "'weight' is numeric, in kg"),
    ],
)
def test_json_that_could_be_misread_is_refused(form, orient, old, new, words, ways, rows):
    with pytest.raises(InputError, match=words):
        ways.endpoint(as_json(rows[:1], form, orient).decode().replace(old, new), JSON)


def test_a_cut_line_and_a_repeated_name_are_refused(ways, rows):
    with pytest.raises(InputError, match="fields"):
        ways.endpoint(rows.to_csv(index=False) + "0.5,50 kg")
    twice = pd.concat([rows, rows["size"] + 1], axis=1)
    for way in (ways.endpoint, ways.command, ways.page):
        with pytest.raises(InputError, match="'size'"):
            way(twice.to_csv(index=False).encode())
    with pytest.raises(InputError, match="'size' are given twice"):
        ways.model.predict(twice)


@pytest.mark.slow
def test_short_lines_under_a_wide_header_are_refused(ways, rows):
    header = ",".join([*rows, *(f"c{i}" for i in range(1000))])
    with pytest.raises(InputError, match=r"limit|fields"):
        ways.endpoint(header + "\n1" * 199_000)
    with pytest.raises(InputError, match=r"limit"):
        ways.endpoint(header + "\n" * 199_000 + ("1," * 1010 + "1\n") * 3)


def test_millions_of_lists_are_refused_unparsed(ways):
    with pytest.raises(InputError, match="2,000,000 lists"):
        answer(ways.model, Question(b'{"inputs": [' + b"[]," * 2_000_000, JSON))


def test_warnings_reach_the_caller(ways, rows):
    odd = rows.assign(city="<b>Oslo", size=1e6)
    text, records = odd.to_csv(index=False).encode(), as_json(odd, "instances", "records")
    for predictions, (unit, level) in [
        ways.page(gzip.compress(text)),
        ways.endpoint(text),
        ways.endpoint(records, JSON),
    ]:
        assert_same(predictions, ways.model.predict(odd))
        assert "Check its unit" in unit and "never saw" in level


def test_the_page_takes_a_sheet(ways, rows):
    plain = pd.read_csv(io.StringIO(rows.to_csv(index=False)))
    with pd.ExcelWriter(book := io.BytesIO()) as writer:
        plain.to_excel(writer, sheet_name="old", index=False)
        plain[:2].to_excel(writer, sheet_name="-new", index=False)
    assert_same(ways.page(book.getvalue(), sheet="-new")[0], ways.model.predict(rows[:2]))


def test_the_page_keeps_the_columns_as_they_were_written(ways, rows):
    files = {"rows": ("rows.csv", rows[:2].assign(id=["007", "NA"]).to_csv(index=False))}
    data = {"form_key": ways.form_key}
    answer = ways.site.post("/studies/s/predict", data=data, files=files).content
    kept = pd.read_csv(io.BytesIO(answer), dtype=str, keep_default_na=False)
    assert kept["id"].tolist() == ["007", "NA"]


@pytest.mark.parametrize(
    ("unit", "meanings"),
    [
        ("kg", {"40 kg": 40, "40KG": 40, "40": 40, "40 lb": None, "$4": None, "4k": None}),
        ("mW", {"4 mW": 4, "4 MW": None, "12:30": None}),
        ("$", {"$2M": 2e6, "2K": 2000, "€5": None, "5 kg": None}),
        ("", {"$5": 5, "2K": 2000, "3": 3, "40 lb": None, "1Y": None, "0 days 01:00:00": None}),
        ("h:mm", {"08:30": 8.5, "08:30:00": 8.5, "8 kg": None}),
        ("days", {"2 days": 2, "1 days 12:00:00": 1.5, "P3DT0H0M0S": 3, "2 weeks": None}),
        ("seconds of a duration", {"1 days": 86_400, "P-1DT21H0M0.5S": -10_799.5, "1 h": None}),
    ],
)
def test_a_unit_means_the_same_in_any_company(unit, meanings):
    schema = Schema({"x": "numeric"}, units={"x": unit})
    for batch in [list(meanings), *([a] * 20 + [b] for a in meanings for b in meanings)]:
        expected = np.array([meanings[each] for each in batch], float)
        np.testing.assert_array_equal(schema.apply(pd.DataFrame({"x": batch})).x, expected)


@pytest.mark.parametrize(
    ("schema", "cell", "alone", "other"),
    [
        (Schema({"x": "numeric"}), "1.234", np.float32(1.234), "2,5"),
        (Schema({"x": "numeric"}, decimal="."), "1,234", 1234, "2,5"),
        (Schema({"x": "numeric"}, decimal=".", decimals={"x": ","}), "1.234", 1234, "2.5"),
        (
            Schema({"x": "date"}, date_orders={"x": "dmy"}, first_years={"x": 1945}),
            "03/04/2025",
            pd.Timestamp("2025-04-03"),
            "12/25/2025",
        ),
    ],
)
def test_other_rows_cast_doubt_on_a_cell_but_never_change_it(schema, cell, alone, other):
    assert schema.apply([[cell]]).x[0] == alone
    with pytest.raises(InputError, match=cell):
        schema.apply([[cell], [other], [other]])


def test_a_file_like_trainings_cannot_change_a_decimal_mark(tmp_path):
    schema = Schema({"x": "numeric", "z": "numeric"}, decimal=",", separator=";")

    def read(*cells):
        (tmp_path / "t.csv").write_text("x;z\n" + "".join(f"{each};1\n" for each in cells))
        return read_rows(tmp_path / "t.csv", schema)[0].x.tolist()

    assert (read("1.250"), read("1.250", "2,5"), read("2.5")) == ([1250], [1250, 2.5], [2.5])
    with pytest.raises(InputError, match="row 1 could have decimals or thousands"):
        read("1.250", "2.5")


def test_dates_that_need_no_order_are_read_side_by_side():
    schema = Schema({"x": "date"}, date_orders={"x": "dmy"}, first_years={"x": 1945})
    assert set(schema.apply([["25/12/2025"], ["12/25/2025"]]).x) == {pd.Timestamp("2025-12-25")}


def test_a_later_cell_of_an_unknown_type_is_named():
    with pytest.warns(UserWarning, match="type ndarray"):
        Schema({"x": "categorical"}).apply(pd.DataFrame({"x": [np.arange(3.0)]}))


def test_true_and_one_stay_two_levels():
    assert Schema({"x": "categorical"}).apply([[1], [True]]).x.tolist() == ["1", "true"]


def read_json(schema, values):
    return typed_json(schema, {"inputs": {"x": values}}, lambda count: None)[0].frame.x


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_each_of_pandas_epochs_is_read(unit):
    dates = pd.Series(pd.to_datetime(["2024-10-04 00:00:00", "1999-01-02 03:04:05"]))
    numbers = json.loads(dates.to_json(orient="values", date_format="epoch", date_unit=unit))
    schema = Schema({"x": "date"}, first_years={"x": 1945}, earliest_years={"x": 1990})
    assert read_json(schema, numbers).tolist() == dates.tolist()


def test_a_number_that_could_be_seconds_or_milliseconds_is_refused():
    born = Schema({"x": "date"}, first_years={"x": 1945}, earliest_years={"x": 1950})
    assert read_json(born, [0, -86_400_000]).astype(str).tolist() == ["1970-01-01", "1969-12-31"]
    with pytest.raises(InputError, match="1700000000"):
        read_json(born, [1_700_000_000])
    waits = Schema({"x": "numeric"}, units={"x": "seconds of a duration"}, sizes={"x": [60, 9000]})
    assert read_json(waits, [5_400_000, 5400.0]).tolist() == [5400, 5400]
    with pytest.raises(InputError, match="seconds or milliseconds"):
        read_json(waits, [5400])


@pytest.mark.parametrize(
    ("given", "started"),
    [
        (["serve"], ["serve-model", "model", "--host", "0.0.0.0", "--port", "8080"]),
        (["serve", "a folder"], ["serve", "a folder"]),
    ],
)
def test_the_image_takes_sagemakers_argument(given, started, repository, in_tmp):
    line = re.search("^ENTRYPOINT (.*)", (repository / "Dockerfile").read_text(), re.MULTILINE)
    Path("model").mkdir()
    Path("hpsearch").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    Path("hpsearch").chmod(0o755)
    command = json.loads(line[1].replace("/opt/ml/model", "model")) + given
    said = subprocess.check_output(command, env={"PATH": f"{in_tmp}:{os.defpath}"}, text=True)
    assert said.splitlines() == started
