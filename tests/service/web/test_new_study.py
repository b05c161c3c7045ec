"""Starting a study on the pages, and using its model, as two users.

One server and one browser serve the module. The server's children run in this process, and a study
runs when a test says so. `test_pages.py` takes the same way with real processes.
"""

import csv
import html
import io
import re
import runpy
import sys
import threading
from contextlib import ExitStack, redirect_stderr, redirect_stdout

import httpx
import numpy as np
import pandas as pd
import pytest
import uvicorn
from playwright.sync_api import expect

from hpsearch import load_model
from hpsearch.cli import call
from hpsearch.model.server.http import listen
from hpsearch.objectives.kinds import FAMILIES
from hpsearch.search.backends.inline import InlineBackend
from hpsearch.service.admission import with_paths
from hpsearch.service.naming import free_name, stem_of
from hpsearch.service.queue import runner
from hpsearch.service.queue.status import final_status
from hpsearch.service.web import study_form
from hpsearch.service.web.study_form import Choices
from hpsearch.spec.source import StudySource, _yaml
from hpsearch.utils import clock
from hpsearch.utils.errors import InputError
from tests.fixtures.service import InProcess

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*found in sys.modules")]
LONG = "<b>how_satisfied_were_you_with_the_delivery_of_your_most_recent_order_question_"
QUICK = "space: {}\nmodel: {max_iter: 3, hidden_layer_sizes: []}\nfinal: best"


def rows(count=120, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=count).round(3)
    y = np.where(x + rng.normal(size=count) > 0, "up", "down")
    return pd.DataFrame({"x": x, "z": rng.normal(size=count).round(3), "y": y})


def as_csv(frame, **options):
    return frame.to_csv(index=False, **options).encode()


def in_this_process(module, arguments, directory):
    output, said = io.StringIO(), io.StringIO()
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(output), redirect_stderr(said):
        patch.setattr(sys, "argv", [module, *map(str, arguments)])
        if module == "hpsearch":
            failure = call(sys.argv[1:]) and said.getvalue()
        else:
            try:
                failure = not runpy.run_module(module, run_name="__main__")
            except SystemExit as stop:
                failure = stop.code
    if failure:
        raise InputError(failure.partition("Error: ")[2].strip())
    return output.getvalue(), said.getvalue()


class Person:
    """A user who sends forms without a browser."""

    def __init__(self, home, name):
        self.home, self.token = home, home.token(name)
        self.http = home.stack.enter_context(httpx.Client(base_url=home.url, timeout=90))
        self.http.post("/login", data={"token": self.token})
        self.key = {"form_key": re.search(r'form_key" value="(\w+)', self.get("/new"))[1]}

    def get(self, path):
        return html.unescape(self.http.get(path).text)

    def post(self, path, files=None, **fields):
        return self.http.post(path, data=self.key | fields, files=files)

    def upload(self, content, name="t.csv"):
        address = self.post("/new/table", {"table": (name, content)}).headers["location"]
        return f"/new/table/{address.rpartition('/')[2]}"

    def study(self, answer):
        """The study that an answer leads to."""
        assert answer.status_code == 303, alert(answer)
        return self.home.service.queue.get(
            httpx.URL(answer.headers["location"]).path.split("/")[-1]
        )

    def browse(self, browser, path):
        page = browser.new_page(viewport={"width": 360, "height": 700})
        page.on("pageerror", self.home.faults.append)
        page.goto(f"{self.home.url}/login")
        page.get_by_label("Token").fill(self.token)
        press(page, "Log in")
        page.goto(self.home.url + path)
        return page


def alert(answer):
    found = re.search(r'role="alert">(.*?)</p>', answer.text, re.DOTALL)
    return html.unescape(re.sub("<.*?>", "", found[1])) if found else ""


def press(page, button):
    with page.expect_navigation():
        page.get_by_role("button", name=button, exact=True).click()


def choose(page, field, name, content):
    page.set_input_files(f"[name={field}]", {"name": name, "mimeType": "", "buffer": content})


def fits_a_phone(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def finish(service, name):
    entry = service.queue.get(name)
    study = with_paths(entry.study, service.uploads) | {"directory": str(service.folder.code)}
    order = {"study": study, "search": {"workers": 7}, "spent": 0, "inherited": entry.inherited}
    runner._run(service.folder.path, order, clock.now())
    summary = service.folder.run(name).summary()
    service.queue.change(name, state="done", status=final_status(summary))
    return summary


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    home = InProcess(tmp_path_factory.mktemp("team") / "service")
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        for module in ("trying", "refits", "results"):
            patch.setattr(f"hpsearch.service.{module}.run_module", in_this_process)
        patch.setattr("hpsearch.run.api.start_backend", lambda spec: InlineBackend())
        patch.setattr("hpsearch.results.evaluation.bootstrap._RESAMPLES", 200)
        home.start(root_path="/tuning")
        stack.enter_context(home.stack)
        listener, url, _ = listen("127.0.0.1", 0)
        server = uvicorn.Server(uvicorn.Config(home.app, log_level="warning", ws="none"))
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        home.url, home.faults = f"{url}/tuning", []
        home.ann, home.bob = Person(home, "ann"), Person(home, "bob")
        yield home
    assert home.faults == []


@pytest.fixture(scope="module")
def done(team):
    """Ann's finished study."""
    fields = {"name": "売上", "target": "y", "tags": "q3", "folds": "2", "other": QUICK}
    entry = team.ann.study(team.ann.post(team.ann.upload(as_csv(rows())), **fields))
    finish(team.service, entry.name)
    return entry


def test_the_form_settles_what_it_asks_for_and_a_colleague_runs_it_again(team, browser):
    frame = rows().rename(columns={"x": f"{LONG}1", "z": f"{LONG}2"})
    frame.insert(0, "day", [f"0{1 + i % 9}/0{1 + i % 7}/2024" for i in range(len(frame))])
    frame.insert(0, "refund", (frame["y"] == "up") * 10.5)
    frame["price"] = frame[f"{LONG}1"] * 3 + np.random.default_rng(1).normal(size=len(frame)) * 3
    page = team.ann.browse(browser, "/new")
    choose(page, "table", "受注 2024.csv", as_csv(frame))
    press(page, "See its columns")
    assert (page.inner_text("h1"), page.input_value("#name")) == ("受注 2024.csv", "受注 2024")
    page.get_by_label("Column to predict").select_option("y")
    page.get_by_label("Tags").fill("q3, 試験")
    page.get_by_label(f"Read {LONG}2 as").select_option("numeric")
    press(page, "Start")
    assert "Date order: column 'day'" in page.inner_text("[role=alert]") and fits_a_phone(page)
    page.get_by_label("Date order").select_option("day first")
    press(page, "Start")
    assert "It has not started" in page.inner_text("[role=alert]") and fits_a_phone(page)
    expect(page.locator("#columns tr", has_text="refund")).to_contain_text("Suspected leak")
    assert "受注 2024" not in team.states() and not page.locator("#columns b b").count()
    page.get_by_label("Leave out refund").check()
    press(page, "Check again")
    assert "Suspected leak" not in page.inner_text("main") and "受注 2024" not in team.states()
    press(page, "Start")
    first = team.service.queue.get("受注 2024")
    data = {
        "target": "y",
        "date_order": "dmy",
        "drop": ["refund"],
        "kinds": {f"{LONG}2": "numeric"},
    }
    assert first.study == {
        "name": "受注 2024",
        "time_limit": "1m",
        "tags": ["q3", "試験"],
        "data": data | {"path": first.study["data"]["path"]},
    }

    page = team.bob.browse(browser, "/studies/受注 2024")
    page.get_by_text("Run again with changes").click()
    page.get_by_text("Task and metric").click()
    page.get_by_label("Metric").fill("auc")
    press(page, "Start")
    second = team.service.queue.get("受注 2024-2")
    assert second.study == first.study | {"name": second.name, "metric": "auc"}
    assert (first.owner, second.owner) == ("ann", "bob")


def test_a_colleague_predicts_evaluates_and_refits(team, done, browser):
    new = rows(90, seed=1).assign(z=lambda frame: frame["z"] + 5)
    new.insert(0, "顧客", ["=1+1", *(f"{i:03}" for i in range(1, len(new)))])
    page = team.bob.browse(browser, "/studies/売上")
    choose(page, "rows", "new.csv", as_csv(new.drop(columns="y")))
    with page.expect_download() as sent:
        page.click("#predict")
    assert sent.value.suggested_filename == "売上-predictions.csv" and fits_a_phone(page)
    text = sent.value.path().read_text("utf-8")
    made = list(csv.reader(io.StringIO(text.removeprefix("\ufeff"))))
    assert text[0] == "\ufeff" and made[0] == ["顧客", "x", "z", "y"]
    assert [row[0] for row in made[1:3]] == ["'=1+1", "001"]
    model = load_model(team.service.folder.run("売上").path)
    assert [row[-1] for row in made[1:]] == model.predict(new).tolist()

    choose(page, "rows", "new.csv", as_csv(new.drop(columns="y")))
    press(page, "Evaluate")
    assert "new.csv" in (said := page.inner_text("[role=alert]")) and "'y'" in said
    choose(page, "rows", "new.csv", as_csv(new))
    press(page, "Evaluate")
    chances = model.predict_proba(new)[np.arange(len(new)), (new["y"] == "up") * 1]
    shown = float(page.locator("#scores td").first.inner_text())
    assert shown == pytest.approx(-np.log(chances).mean(), abs=1e-3) and fits_a_phone(page)
    assert page.locator("#drift b").all_inner_texts() == ["z"]

    choose(page, "rows", "new.csv", as_csv(new))
    press(page, "Refit")
    assert page.inner_text("h1").startswith("売上-refit")
    entry, summary = team.service.queue.get("売上-refit"), finish(team.service, "売上-refit")
    assert (entry.owner, entry.tags, entry.study["search"]["workers"]) == ("bob", ["q3"], None)
    assert summary.model.is_refit and summary.data.rows == len(new)


def test_a_refit_on_other_classes_says_so(team, done):
    new = rows().assign(y=["up", "down", "flat"] * 40)
    answer = team.ann.post("/studies/売上/refit", {"rows": ("more.csv", as_csv(new))})
    assert "no class 'flat'" in alert(answer)
    assert re.search(r'id="refitted".*>(.*)</a>', answer.text)[1] in team.states()


def test_downloads_are_named_after_the_study(team, done):
    for file in ("model.skops", "trials.csv", "model.onnx"):
        assert f"/files/{file}" in team.bob.get("/studies/売上")
        told = team.bob.http.get(f"/studies/売上/files/{file}").headers["content-disposition"]
        assert told == f"attachment; filename*=utf-8''%E5%A3%B2%E4%B8%8A-{file}"
    report = team.bob.http.get("/studies/売上/files/report.html")
    assert "content-disposition" not in report.headers
    sent = {"rows": ("new.csv", as_csv(rows()))}
    bare = team.bob.post("/studies/売上/predict", sent, bare="on", extra="proba")
    assert bare.text.startswith("y,y_down,y_up\n")


def test_onnx_is_offered_only_where_it_works(team):
    frame = rows().assign(note=[f"word{i % 9} and word{i % 11}" for i in range(120)])
    fields = {"name": "worded", "target": "y", "kind note": "text", "folds": "2", "other": QUICK}
    finish(
        team.service, team.ann.study(team.ann.post(team.ann.upload(as_csv(frame)), **fields)).name
    )
    page = team.ann.get("/studies/worded")
    assert "model.onnx" not in page and "export the text column(s) 'note'" in page
    assert team.ann.http.get("/studies/worded/files/model.onnx").status_code == 400


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"target": ""}, "Column to predict: choose one."),
        ({"target": "blank"}, "Column to predict: column 'blank' is empty"),
        ({"target": "id"}, "Column to predict: column 'id' has 120 classes"),
        ({"metric": "rmse"}, "does not suit classification, which is this study's Task."),
        ({"time_limit": "soon"}, "Time limit: 'soon' is not a time."),
        ({"test": "a lot"}, "Test share: give a share"),
        ({"skip": "-1"}, "Lines above the table: must be greater"),
        ({"skip": "500"}, "cannot read t.csv"),
        ({"name": "a/b"}, "Name: must suit a folder"),
        ({"name": "売上"}, "Name: another study is called"),
        ({"other": "metric: f1", "metric": "auc"}, "Other keys: the form sets metric too."),
        ({"other": "seed: 1\nmodel: [1"}, "Other keys: line 2: this is not valid YAML"),
        ({"other": "model: {dropuot: 0.1}"}, "model.dropuot: "),
        ({"other": "directory: elsewhere"}, "cannot name a folder"),
    ],
)
def test_a_mistake_is_told_at_its_field_and_the_choices_stay(team, done, fields, said):
    frame = rows().assign(blank="", id=[f"c-{i}" for i in range(120)])
    sent = {"name": "mistaken", "target": "y", "drop": "z", "kind x": "numeric"} | fields
    before = team.states()
    answer = team.ann.post(team.ann.upload(as_csv(frame)), **sent)
    assert (answer.status_code, team.states()) == (400, before) and said in alert(answer)
    page = html.unescape(answer.text)
    assert re.search(r'name="drop" value="z"( [^>]*checked)?>', page)[1] or "skip" in fields
    assert all(value in page for value in fields.values())
    assert "<option selected>numeric" in page or 'name="kind x" value="numeric"' in page


def test_what_fails_a_first_trial_of_check_is_refused(team, tmp_path):
    text = "data: {dataset: iris}\nestimator: sklearn.svm.SVC\nspace: {kernel: [precomputed]}"
    (path := tmp_path / "study.yaml").write_text(text)
    with pytest.raises(InputError, match="a first trial failed") as checked:
        in_this_process("hpsearch", ["check", path], None)
    assert str(checked.value).endswith(alert(team.ann.post("/new/study", study=text)) or "no alert")


def test_a_sheet_and_a_decimal_mark_are_chosen_on_the_form(team):
    with pd.ExcelWriter(book := io.BytesIO()) as writer:
        rows(100).to_excel(writer, sheet_name="2023", index=False)
        rows(60).to_excel(writer, sheet_name="2024", index=False)
    form = team.ann.upload(book.getvalue(), "book.xlsx")
    page = team.ann.get(form)
    assert 'Choose one with <a href="#sheet">Sheet</a>' in page and '<option value="2024">' in page
    assert "60 rows" in team.ann.post(form, name="a", target="y", sheet="2024", check="yes").text

    frame = rows().assign(x=[f"{1 + i % 9},{i + 100}" for i in range(120)]).drop(columns="z")
    form, fields = team.ann.upload(as_csv(frame)), {"name": "marks", "target": "y"}
    asked = "Set Decimal mark to comma or Thousands mark to comma"
    assert asked in alert(team.ann.post(form, **fields))
    assert (
        team.ann.study(team.ann.post(form, **fields, decimal=",")).study["data"]["decimal"] == ","
    )


def test_copies_and_entities_are_shown_and_can_be_overruled(team):
    people = rows(150).assign(patient_id=[f"p{i}" for i in range(150)])
    visits = pd.concat([people] * 4).assign(z=np.random.default_rng(1).normal(size=600))
    cases = {"Copies": pd.concat([rows()] * 3), "Entities": visits[["patient_id", "x", "z", "y"]]}
    for title, frame in cases.items():
        form, fields = team.ann.upload(as_csv(frame)), {"name": title, "target": "y"}
        page = team.ann.post(form, **fields).text
        assert f"<b>{title}:</b>" in page and title not in team.states()
        assert "Group column</a> to none" in page
        assert f"<b>{title}:</b>" not in team.ann.post(form, **fields, group="none", check="1").text
        team.ann.study(
            team.ann.post(form, **fields, seen=re.search(r'"seen" value="(.*)"', page)[1])
        )
    assert re.search(r"<b>patient_id</b>((?!</tr>).)*Entities:", page, re.DOTALL)


@pytest.mark.parametrize(
    "estimator", ["hist_gradient_boosting", ["hist_gradient_boosting", "network"]]
)
def test_families_are_ticked_and_keep_their_order(team, estimator):
    form = team.ann.upload(as_csv(rows()), "families.csv")
    entry = team.ann.study(team.ann.post(form, target="y", family=estimator))
    assert entry.study["estimator"] == estimator
    page = team.bob.get(f"/studies/{entry.name}/again")
    boxes = re.findall(r'name="family" value="(\w+)"( checked)?', page)
    assert sorted(name for name, _ in boxes) == sorted(FAMILIES)
    assert [name for name, is_ticked in boxes if is_ticked] == np.ravel(estimator).tolist()


def test_every_key_that_a_message_names_has_a_field(repository):
    source = "".join(each.read_text() for each in (repository / "hpsearch/data").rglob("*.py"))
    for key in set(re.findall(r"`((?:data|validation)\.\w+)", source)):
        is_for_pictures = key in ("data.size", "data.images")
        assert is_for_pictures or study_form.control_of(key)[0] != "other", key


def test_any_study_on_a_table_comes_back_from_the_form():
    rng = np.random.default_rng(0)
    values = {
        "time_limit": [90, 1.5, "5m"],
        "tags": [["a", "b c"], ["a,b"]],
        "metric": ["f1", ["f1", "seconds"]],
        "estimator": ["sklearn.svm.SVC", *list(FAMILIES)[1:], list(FAMILIES)[::-1]],
        "space": [{}, {"a": [1, None]}],
        "data.drop": [["a", "b"], [0, "a"], "a"],
        "data.kinds": [{"a b": "date"}],
        "data.test": [0, 0.3, "30%"],
        "data.positive": [1, True, "Yes", " Yes"],
        "data.header": [True, False],
        "data.sheet": [0, "2024"],
        "data.separator": ["\t", ";"],
        "data.thousands": [" ", "'"],
        "data.missing": [["-999"], [-999], "?", ["1,5"]],
        "validation.group": ["none", "id", 3, False],
        "validation.holdout": [0.1],
    }
    for _ in range(100):
        study = {"name": "a", "data": {"path": "id", "target": "y"}}
        for key in rng.choice(list(values), 5):
            section, _, name = str(key).rpartition(".")
            value = values[key][rng.integers(len(values[key]))]
            (study.setdefault(section, {}) if section else study)[name] = value
        choices = Choices.of(study)
        assert study_form.merged(choices.study("id"), _yaml().load(choices.other) or {}) == study


def test_a_kept_test_file_overrides_nothing_and_can_be_removed(team, browser):
    page = team.bob.browse(browser, "/new")
    page.fill("#study", "data: {path: a.csv, target: why, test: b.csv}")
    choose(page, "path", "données.v2.csv", as_csv(rows()))
    choose(page, "test", "later.csv", as_csv(rows(seed=1)))
    press(page, "Start this study")
    assert "line 1: data.target: there is no column 'why'" in page.inner_text("[role=alert]")
    page.fill("#study", "data: {path: a.csv, target: y, test: 0.3}")
    press(page, "Start this study")
    assert "`test: 0.3`, so it would not read later.csv" in page.inner_text("[role=alert]")
    page.get_by_label("Keep later.csv").uncheck()
    assert fits_a_phone(page)
    press(page, "Start this study")
    assert team.service.queue.get("données.v2").study["data"]["test"] == 0.3


def test_a_study_with_a_test_file_runs_again_as_text(team):
    files = {"path": ("a.csv", as_csv(rows())), "test": ("b.csv", as_csv(rows(seed=1)))}
    first = team.ann.study(team.ann.post("/new/study", files, study="data: {path: _, target: y}"))
    page = team.bob.get("/studies/a/again")
    text = re.search(r"<textarea[^>]*>(.*)</textarea>", page, re.DOTALL)[1]
    assert "path: a.csv" in text and "test: b.csv" in text
    kept = dict(re.findall(r'name="(kept_\w+)" value="(\w+)" checked', page))
    second = team.bob.study(team.bob.post("/new/study", study=text, **kept))
    assert second.study == first.study | {"name": "a-2"}


def test_a_pasted_study_takes_its_history_from_uploads(team):
    text = "name: past\nexternal: true\nmetric: loss\ndirection: minimize\nspace: {x: [1, 2, 3]}\n"
    files = [("earlier", (f"{x}.csv", f"x,loss\n{x},0.{x}\n".encode())) for x in (1, 2)]

    def paste(history, files=None, **fields):
        study = f"{text}search: {{history: {history}}}"
        return team.ann.post("/new/study", files, study=study, **fields)

    assert "line 6: search.history.0: choose the file 1.csv below" in alert(paste("[1.csv]"))
    answer = paste("[1.csv]", files)
    assert "would not read 2.csv" in alert(answer)
    kept = {"kept_earlier": re.findall(r'"kept_earlier" value="(\w+)" checked', answer.text)}
    assert "another file is called 1.csv" in alert(paste("[a/1.csv, b/1.csv, 2.csv]", **kept))
    broken = [("earlier", ("2.csv", b"\0\1"))]
    assert "2.csv" in alert(paste("[1.csv, 2.csv]", broken, **kept))
    team.ann.study(paste("[old/1.csv, 2.csv]", **kept))
    assert team.service.lease_manager("past").ask("key")["params"] == {"x": 3}
    assert [each.value for each in team.service.trials("past")[:2]] == [0.1, 0.2]
    again = team.bob.get("/studies/past/again")
    assert "history: [1.csv, 2.csv]" in again and "Keep 1.csv" in again


def test_the_same_nameless_study_from_a_colleague_is_their_own(team):
    people, text = (team.ann, team.bob, team.bob), "data: {dataset: iris}\nseed: 32"
    made = [each.study(each.post("/new/study", study=text)) for each in people]
    assert [each.owner for each in made] == ["ann", "bob", "bob"] and made[1].id == made[2].id


@pytest.mark.parametrize("use", ["predict", "evaluate", "refit"])
def test_a_stale_form_uses_no_other_studys_model(team, done, use):
    form = team.bob.get("/studies/売上").partition("Use the model")[2]
    assert f'name="id" value="{done.id}"' in form
    answer = team.bob.post(f"/studies/売上/{use}", {"rows": ("a.csv", as_csv(rows()))}, id="gone")
    assert answer.status_code == 409 and "another has its name" in answer.text


def test_a_pasted_study_on_a_data_set_is_checked_and_named(team):
    answer = team.ann.post("/new/study", study="data: {dataset: wine}\nspace: {dropuot: [0, 0.1]}")
    assert re.match(r"line 2: space.dropuot: .*'dropout'", alert(answer))
    texts = ["data: {dataset: wine}"] * 2 + ["data: {dataset: wine}\nseed: 1"]
    names = [team.ann.study(team.ann.post("/new/study", study=text)).name for text in texts]
    assert names == ["wine", "wine", "wine-2"]


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("sales.2024.csv.gz", "sales.2024"),
        ("売上.xlsx", "売上-2"),
        ("داده‌ها.csv", "دادهها"),
        ("上" * 75 + ".csv", "上" * 60),
        ("\u200b.csv", "study"),
    ],
)
def test_a_files_name_makes_a_studys(team, done, file, name):
    assert free_name(team.service.queue, stem_of(file)) == name
    assert StudySource({"name": name, "data": {"dataset": "iris"}}).spec.name == name
