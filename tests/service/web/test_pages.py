"""The service's pages, in a real browser."""

from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def page(server, browser):
    server.start()
    page, problems = browser.new_page(viewport={"width": 360, "height": 700}), []
    page.set_default_timeout(90_000)
    expect.set_options(timeout=90_000)
    page.on("pageerror", problems.append)
    page.on("dialog", problems.append)
    page.on("request", lambda sent: sent.url.startswith(server.url) or problems.append(sent))
    page.goto(server.url)
    for token in ("wrong", server.token):
        page.get_by_label("Token").fill(token)
        with page.expect_navigation():
            page.keyboard.press("Enter")
    yield page
    page.close()
    assert problems == []


def fits_a_phone(page):
    return (
        page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        and not page.locator("img").count()
    )


def test_from_a_table_to_predictions(page, server):
    x = np.random.default_rng(0).normal(size=100)
    pd.DataFrame({MARKUP: x, "same": 1, "y": np.where(x > 0, "up", "down")}).to_csv(
        "t.csv", index=False
    )
    page.get_by_text("Start one from a table").press("Enter")
    page.set_input_files("[name=table]", "t.csv")
    page.get_by_text("See its columns").press("Enter")
    expect(page.locator("#columns")).to_contain_text(MARKUP)
    assert "it is constant" in page.inner_text("#columns") and fits_a_phone(page)
    page.get_by_label("Name", exact=True).fill(MARKUP)
    page.get_by_label("Time limit").fill("1h")
    page.keyboard.press("Enter")
    expect(page.locator("#leaderboard tr.winner")).to_be_visible()
    expect(page.locator("#log")).to_contain_text("Trial ")
    assert "min left" in page.inner_text("#progress")
    assert page.locator("#progress svg").count() and fits_a_phone(page)
    page.press("#cancel", "Enter")
    expect(page.locator("#state")).to_have_text("cancelled")
    page.press("#delete", "Enter")
    assert server.states() == ["cancelled"]
    page.get_by_text("Delete it").press("Enter")
    expect(page.locator("main")).to_contain_text("There is no study here yet")

    page.goto(f"{server.url}/new")
    text = "name: a\ndata: {path: t.csv, target: y}\nspace: {}\nfinal: bset\nsearch: {workers: 1}"
    page.fill("#study", text)
    page.set_input_files("[name=path]", "t.csv")
    page.get_by_text("Start this study").click()
    assert (
        "line 4: final: " in page.inner_text("[role=alert]")
        and page.inner_text("mark") == "final: bset"
    )
    page.fill("#study", text.replace("bset", "best").replace("target: y", "target: why"))
    page.get_by_text("Start this study").click()
    assert "line 2: data.target: " in page.inner_text("[role=alert]")
    page.fill("#study", text.replace("bset", "best"))
    page.get_by_text("Start this study").click()
    data = {
        "path": server.api.post("/files", content=Path("t.csv").read_bytes()).json()["id"],
        "target": "y",
    }
    server.api.post(
        "/studies", json={"name": "b", "data": data, "space": {}, "search": {"workers": 1}}
    )
    page.set_input_files("[name=rows]", "t.csv")
    page.get_by_label("With probabilities").check()
    with page.expect_download() as predictions:
        page.get_by_text("Get predictions").click()
    names = [MARKUP, "same", "y_input", "y", "y_down", "y_up"]
    assert list(pd.read_csv(predictions.value.path())) == names and fits_a_phone(page)
    with page.expect_download() as graph:
        page.click("#onnx")
    assert b"hpsearch" in graph.value.path().read_bytes()
    page.click("#report")
    assert page.inner_text("h1") == "a"

    page.goto(server.url)
    for name in "ab":
        page.get_by_label(f"Compare {name}").check()
    assert fits_a_phone(page)
    page.click("#compare")
    expect(page.locator("#comparison")).to_contain_text("log_loss")


def test_the_session_serves_no_other_site(server):
    server.start()
    study = {"external": True, "metric": "loss", "direction": "minimize", "space": {"x": [1]}}
    server.api.post("/studies", json=study)
    with httpx.Client(base_url=server.url) as browser:
        cookie = browser.post("/login", data={"token": server.token}).headers["set-cookie"]
        for then, wanted in {"/studies/a b": "/studies/a%20b", "//example.org": "/"}.items():
            sent = browser.post("/login", params={"then": then}, data={"token": server.token})
            assert sent.headers["location"] == wanted
        assert "HttpOnly" in cookie and "SameSite" in cookie and server.token not in cookie
        assert "waiting for a client" in browser.get("/studies/study").text
        assert browser.post("/studies/study/cancel", data={"form_key": "guess"}).status_code == 403
        assert browser.post("/api/v1/studies/study/cancel").status_code == 401
        forged = cookie.partition(";")[0] + "0"
    assert httpx.get(server.url, headers={"Cookie": forged}).status_code == 303
    assert server.states() == ["running"]
