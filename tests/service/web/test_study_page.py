"""A study's page, with the service in this process."""

import html
import json
import re
import sys
from datetime import datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from hpsearch.objectives.command.objective import CommandObjective
from hpsearch.report.events import EventLog, event_line, last_events
from hpsearch.search.job import Job
from hpsearch.service.queue.studies import Entry
from hpsearch.spec.objectives import Objectives
from hpsearch.spec.source import StudySource
from hpsearch.spec.trial import State, Trial
from tests.fixtures.service import STUDY, TOKEN

BEARER = {"Authorization": f"Bearer {TOKEN}"}
WIDE = {"space": {"x": {"low": -5.0, "high": 5.0}}}


def test_a_suspected_leak_stands_beside_the_score(home, fit_table, few_resamples):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 3)), None, ["a", "<b>", "c"])
    leaks = fit_table(frame.assign(y=frame["a"] + frame["<b>"])).leaks
    home.finish(name="sums")
    path = home.service.folder.run("sums") / "summary.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"leaks": leaks.model_dump()}))
    home.browser.post("/login", data={"token": TOKEN})
    page = home.browser.get("/studies/sums").text
    assert f"without the suspected leak</th><td>{leaks.without.value:.4g}<" in page
    assert "Suspected leak: Columns &#39;a&#39; and &#39;&lt;b&gt;&#39; together" in page


def text(home, path):
    """A page as it reads."""
    answer = home.browser.get(path, headers=BEARER)
    assert answer.status_code == 200, answer.text
    main = answer.text.partition("<main>")[2].partition("</main>")[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", main)).split())


def ask(home, name="study"):
    return home.api("POST", f"/studies/{name}/ask").json()


def tell(home, trial, name="study", **result):
    path = f"/studies/{name}/trials/{trial['number']}/tell"
    home.api("POST", path, json={"lease": trial["lease"], **result}).raise_for_status()


def test_the_page_the_api_and_the_report_crown_one_trial(home):
    limits = {"constraints": {"size": {"max": 10}}, "search": {"trials": 4, "sampler": "random"}}
    home.api("POST", "/studies", json=STUDY | WIDE | limits)
    tell(home, ask(home), value={"loss": 0.1, "size": 11})
    assert "The nearest is trial 0, which has size 11" in text(home, "/studies/study")
    for loss in (0.99997, 0.99995):
        tell(home, ask(home), value={"loss": loss, "size": 5})
    page = text(home, "/studies/study")
    assert "best so far is trial 2 , with loss 0.99995" in page
    assert re.search("2 leader 0.99995 .* 1 complete 0.99997 .* 0 breaks a constraint 0.1 ", page)
    assert home.api("GET", "/studies/study").json()["best"]["number"] == 2
    assert home.api("GET", "/studies/study/files/summary.json").json()["constraints"]
    assert "cannot win, since it has size 11" in text(home, "/studies/study/trials/0")
    tell(home, ask(home), value={"loss": 3, "size": 5})
    assert "The winner is trial 2" in text(home, "/studies/study")
    assert "Best settings: trial 2" in home.api("GET", "/studies/study/files/report.html").text


def test_a_space_from_javascript_says_why_it_is_used_up(home):
    study = STUDY | {"space": {"x": {"low": -1, "high": 1}}, "search": {"trials": 50}}
    doubt = "space.x takes only whole numbers from -1 to 1. Add `type: float`"
    assert doubt in home.api("POST", "/studies", json=study).json()["warnings"][0]
    assert doubt in text(home, "/studies/study")
    for _ in range(3):
        tell(home, ask(home), value=1)
    assert "The space is used up" in ask(home)["error"]
    assert home.api("GET", "/studies/study").json()["stopped_by"] == "exhausted"
    page = text(home, "/studies/study")
    assert "The space is used up" in page and doubt in page and "Go on" not in page


def test_a_study_whose_clients_have_gone_promises_no_end(home, monkeypatch):
    home.api("POST", "/studies", json=STUDY | WIDE | {"search": {"trials": 9, "sampler": "random"}})
    assert "waiting for clients" in text(home, "/studies/study")
    for value in range(3):
        tell(home, ask(home), value=value)
    held = ask(home)
    assert "3 of 9 trials done, 1 running." in text(home, "/studies/study")
    later = SimpleNamespace(now=lambda: datetime.now() + timedelta(minutes=10))
    monkeypatch.setattr("hpsearch.service.web.study_state.datetime", later)
    page = text(home, "/studies/study")
    assert "No trial has begun or ended for 10 min" in page and "left" not in page
    tell(home, held, value=5)
    page = text(home, "/studies/study")
    assert "waiting for clients" in page and "10 min ago" in page and "left" not in page


def test_the_list_tells_of_a_study_without_clients(home, monkeypatch):
    home.api("POST", "/studies", json=STUDY)
    assert "admin no clients" in text(home, "/")
    held = ask(home)
    monkeypatch.setattr("hpsearch.service.leases.external._IDLE_SECONDS", -1)
    assert "admin running" in text(home, "/")
    tell(home, held, value=1)
    assert "admin no clients" in text(home, "/")


def test_a_resume_of_many_trials_keeps_the_log(in_tmp):
    log, trials = EventLog(in_tmp / "log"), [Trial(n, {}, State.COMPLETE, 1.0) for n in range(3000)]
    assert last_events(in_tmp / "log", 5) == {}
    log.note("First.")
    log.trial_stored(trials[-1])
    log.search_starts(trials, None, None, Objectives.to("minimize"))
    with (in_tmp / "log").open("a") as file:
        file.write('\n{"kind": "note", "te')
    assert (in_tmp / "log").stat().st_size > 300_000
    lines = list(map(event_line, last_events(in_tmp / "log", 2).values()))
    assert lines == ["Trial 2999: 1 | ", "The search goes on."]


def test_a_trials_page_has_its_output_and_only_its_own_files(home):
    home.finish()
    (folder := home.service.folder.run("study") / "trials/1").mkdir(parents=True)
    (folder / "output.log").write_bytes(b"x" * 70_000 + b"\n10%\r\x1b[32m100%\x1b[0m <b>\xff\r\n")
    (folder / "linked").symlink_to(home.folder / "queue.db")
    page = text(home, "/studies/study/trials/1")
    assert page.endswith("x 100% <b>\ufffd Files output.log") and "[...] x" in page
    assert home.browser.get("/studies/study/trials/2", headers=BEARER).status_code == 404
    assert home.browser.get("/studies/study/trials/-1", headers=BEARER).status_code == 404


def test_means_on_fresh_seeds_outrank_scores_in_the_search(home):
    home.api("POST", "/studies", json=STUDY | {"space": {"x": [1, 2, 3]}})
    for value in range(3):
        tell(home, ask(home), value=value)
    stored = json.loads((path := home.service.folder.run("study") / "summary.json").read_text())
    stored["finalists"] = [{"number": number, "values": [1.0]} for number in (2, 0)]
    path.write_text(json.dumps(stored | {"best": stored["best"] | {"number": 2}}))
    ranked = home.service.results.summary("study").ranked(home.service.trials("study"))
    shown = re.findall(
        r"(\d) (?:winner|complete) \d", text(home, "/studies/study").partition("seconds")[2]
    )
    assert list(map(int, shown)) == [trial.number for trial in ranked] == [2, 0, 1]
    page = text(home, "/studies/study/trials/0")
    assert "It ranks 2 of 3" in page and "on fresh seeds 1" in page
    assert "fresh seeds" not in text(home, "/studies/study/trials/1")


def test_a_program_that_crashes_is_counted_and_found_by_its_exception(home, tmp_path):
    program = "import sys; raise (KeyError(1) if sys.argv[1] == '3' else MemoryError(sys.argv))"
    objective = CommandObjective(
        [sys.executable, "-Sc", program, "{x}"], "loss", tmp_path, tmp_path
    )
    home.api("POST", "/studies", json=STUDY | WIDE | {"search": {"trials": 9, "sampler": "random"}})
    for x in (1, 2.5, 3):
        with pytest.raises(StopIteration) as end:
            evaluation = objective.evaluate(Job(0, {"x": x}, seed=0))
            while True:
                next(evaluation)
        tell(home, ask(home), error=end.value.value.reason)
    page = text(home, "/studies/study")
    assert "status 1: MemoryError: ['-c', '1'] ( trial 0 and 1 more)" in page
    assert "status 1: KeyError: 1 ( trial 2 )" in page
    assert "1 to 2 of 2" in text(home, "/studies/study?where=memoryerror")
    assert "status 1: KeyError: 1 The end of" in text(home, "/studies/study/trials/2")


@pytest.mark.parametrize(
    "link", ["/studies/a%20b?where=x+%3C+1&page=2", "/compare?name=a&name=b", "/?tag=v2"]
)
def test_logging_in_leads_on_to_the_whole_of_a_colleagues_link(home, link):
    login = home.browser.get(link, follow_redirects=False).headers["location"]
    answer = home.browser.post(login, data={"token": TOKEN}, follow_redirects=False)
    assert answer.headers["location"] == link


def test_a_study_with_no_test_rows_cannot_be_ticked_to_compare(home):
    for name, study in {"program": {"command": ["x"]}, "table": {"data": {"dataset": "a"}}}.items():
        home.service.queue.add(Entry(name, study, "done"))
    assert re.findall(r'id="tick (\w+)', home.browser.get("/", headers=BEARER).text) == ["table"]


def test_an_unfinished_trial_shows_its_last_report_and_runs_only_while_its_study_does(home):
    home.api("POST", "/studies", json=STUDY)
    report = {"lease": ask(home)["lease"], "step": 4, "value": 0.25}
    home.api("POST", "/studies/study/trials/0/report", json=report)
    assert "0 running 0.25" in text(home, "/studies/study")
    assert "loss 0.25" in text(home, "/studies/study/trials/0")
    home.service.queue.change("study", state="failed", reason="it was killed.")
    for _ in range(2):
        page = text(home, "/studies/study")
        assert "0 waiting" in page and "running" not in page


def test_of_several_families_the_charts_show_the_leaders(home, monkeypatch):
    spaces = {"network": {"dropout": [0.0, 0.5]}, "lightgbm": {"num_leaves": [4, 8]}}
    study = {"data": {"dataset": "iris"}, "metric": "log_loss", "direction": "minimize"}
    spec = StudySource(study | {"estimator": list(spaces), "space": spaces}).spec
    trials = [
        Trial(
            n,
            {"family": family, f"{family}.{name}": value},
            State.COMPLETE,
            1 / (n + 1),
            ((1, 2), (2, 1)),
        )
        for n, (family, name, value) in enumerate(
            (family, name, value)
            for family in spaces
            for name in spaces[family]
            for value in spaces[family][name]
        )
    ]
    home.api("POST", "/studies", json=STUDY)
    monkeypatch.setattr(home.service.results, "spec", lambda name: spec)
    monkeypatch.setattr(home.service, "trials", lambda name: trials)
    page = home.browser.get("/studies/study", headers=BEARER).text
    assert re.findall(r'id="line-(\d)"', page) == ["2", "3"]
    assert "?where=lightgbm.num_leaves+%3D+8" in page and page.count('<tr id="trial-') == 4
    assert "trial 3, the best" in text(home, "/studies/study/trials/2")
    assert "the best" not in text(home, "/studies/study/trials/1")
