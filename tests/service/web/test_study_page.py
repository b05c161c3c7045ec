"""A study's page, with the service in this process."""

import json

import numpy as np
import pandas as pd

from tests.fixtures.service import TOKEN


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
