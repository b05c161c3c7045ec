from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hpsearch import run_study

MARKUP = "</script><img src=x onerror=alert(1)>"

pytestmark = pytest.mark.usefixtures("inline", "in_tmp")


@pytest.fixture
def open_page(browser):
    page, problems = browser.new_page(), []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on("request", lambda sent: sent.url.endswith("report.html") or problems.append(sent))

    def go(folder):
        page.goto((Path(folder) / "report.html").resolve().as_uri())
        return page

    yield go
    assert problems == []


def test_reports_open_offline_with_users_text_as_text(open_page, hpsearch_cli):
    x = np.random.default_rng(0).normal(size=300)
    pd.DataFrame({"x": x, "y": np.where(x > 0, MARKUP, "b")}).to_csv("t.csv", index=False)
    quick = {"model": {"hidden_layer_sizes": [8], "max_iter": 15}, "search": {"trials": 12}}
    result = run_study(quick | {"name": "<i>&", "data": {"path": "t.csv", "target": "y"}})
    page = open_page(result.folder)
    assert page.inner_text("h1") == "<i>&"
    assert page.inner_text(".verdict") == result.verdict.text
    assert all(symbol in page.inner_text("#best") for symbol in "ηλmμ")
    assert MARKUP in page.inner_text(".confusion")
    assert page.locator("img").count() == 0
    assert page.locator(".importance tr").count() == 14
    page.click("#trials th:nth-child(3)")
    numbers = page.locator("#trials td:first-child").all_inner_texts()
    assert (
        list(map(int, numbers)) == result.trials.sort_values("value", kind="stable").number.tolist()
    )

    folder = run_study(quick | {"data": {"dataset": "diabetes"}}).folder
    (folder / "report.html").unlink()
    assert hpsearch_cli("report", folder).returncode == 0
    assert "Residuals on test rows" in open_page(folder).inner_text("body")

    command = {
        "command": ["sh", "-c", 'echo "hpsearch: {{\\"loss\\": ${{#1}}}}"', "sh", "{word}"],
        "metric": "loss",
        "direction": "maximize",
        "space": {"word": ["a", MARKUP]},
    }
    page = open_page(run_study(command, "command").folder)
    assert MARKUP in page.inner_text("#best")
    assert page.locator("img").count() == 0
