"""A pull loses nothing, and hides no caveat."""

import gzip
import shutil
from pathlib import Path

import pytest

from hpsearch import load_model
from hpsearch.model.file.header import CAVEAT
from hpsearch.model.file.model_file import model_bytes
from hpsearch.results.folder.stored import StoredRun
from hpsearch.service.users import ADMIN
from hpsearch.utils.errors import InputError
from tests.fixtures.service import TOKEN


def test_a_pull_replaces_nothing_but_an_unchanged_pull_of_the_same_study(home, hpsearch_cli):
    def swap_a_byte(path):
        path.write_bytes(path.read_bytes()[:-1] + b"\1")

    home.finish()
    for _ in range(2):
        assert hpsearch_cli("pull", "study").returncode == 0
        assert hpsearch_cli("show", "runs/study").returncode == 0
        Path("runs/study/report.html").unlink()
        assert hpsearch_cli("report", "runs/study").returncode == 0
    edits = dict.fromkeys(["study.yaml", "study.db", "trials.csv"], swap_a_byte)
    edits |= {".env": Path.touch, "study.db.bak": Path.touch, "notes": Path.mkdir}
    edits |= {"link": lambda path: path.symlink_to("nowhere")}
    for name, edit in edits.items():
        edit(shutil.copytree("runs/study", Path(f"with-{name}")) / name)
        refused = hpsearch_cli("pull", "study", "--out", f"with-{name}")
        assert refused.returncode == 2 and f"{name} was changed or added" in refused.stderr

    with pytest.raises(InputError, match=r"Give this one a new name\.$"):
        home.finish(seed=1)
    home.service.delete("study", ADMIN)
    home.finish(2.0)
    assert "another study" in hpsearch_cli("pull", "study").stderr
    assert StoredRun(Path("runs/study")).summary.best.value == 1


def test_a_pull_does_not_give_up_what_the_service_has_lost(home, hpsearch_cli):
    home.finish()
    (model := home.folder / "studies/study/model.skops").write_text("weights")
    hpsearch_cli("pull", "study")
    model.unlink()
    assert "the service does not have" in hpsearch_cli("pull", "study").stderr
    assert Path("runs/study/model.skops").exists()


def test_every_way_to_an_early_model_warns_of_it(home, hpsearch_cli, repository):
    stored = repository / "tests/formats/2-blend"
    home.finish(name="stopped")
    run = home.service.folder.run("stopped")
    (run / "model.skops").write_bytes(model_bytes(load_model(stored / "run"), is_early=True)[0])
    key, url = {"Authorization": f"Bearer {TOKEN}"}, "/api/v1/studies/stopped"
    rows = b"".join(gzip.decompress((stored / "rows.csv.gz").read_bytes()).splitlines(True)[:3])
    csv = key | {"Content-Type": "text/csv"}
    answer = home.browser.post(f"{url}/invocations", content=rows, headers=csv)
    assert answer.json()["warnings"][0] == CAVEAT
    download = home.browser.get(f"{url}/files/model.skops", headers=key)
    assert download.headers["X-Hpsearch-Warning"] == CAVEAT
    assert CAVEAT in hpsearch_cli("pull", "stopped").stderr
    home.browser.post("/login", data={"token": TOKEN})
    assert CAVEAT in home.browser.get("/studies/stopped").text
