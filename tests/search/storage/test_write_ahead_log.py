import shutil
import signal
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

pytestmark = pytest.mark.usefixtures("inline")


@pytest.mark.parametrize("earlier", [0, 1])
def test_a_lost_log_is_named_and_can_be_put_back(study, start, hpsearch_cli, earlier):
    if earlier:
        hpsearch_cli("run", "study.yaml", "--trials", earlier)
    study.hold(2)
    run = start()
    run.wait_to_say("2/4 done")
    run.end_by(signal.SIGKILL, -9)
    study.release(2)
    log = (study.run_folder / "study.db-wal").rename("log")
    for _ in range(2):
        refused = hpsearch_cli("run", "study.yaml")
        assert (refused.returncode, "study.db-wal" in refused.stderr) == (2, True)
    log.rename(study.run_folder / "study.db-wal")
    assert "Resuming after 2" in hpsearch_cli("run", "study.yaml").stderr


def test_a_lost_log_of_format_1_is_named(repository, in_tmp, hpsearch_cli):
    shutil.copytree(repository / "tests/formats/1-killed", in_tmp, dirs_exist_ok=True)
    Path("run/study.db-wal").unlink()
    for arguments in (["show", "run"], ["run", "study.yaml", "--out", "run"]):
        refused = hpsearch_cli(*arguments)
        assert (refused.returncode, "study.db-wal" in refused.stderr) == (2, True)


def test_the_journal_suits_the_disk_that_the_folder_is_now_on(study, hpsearch_cli, monkeypatch):
    disks = [("ext4", "wal"), ("nfs4", "delete"), ("fuse.sshfs", "delete"), ("xfs", "wal")]
    for trials, (kind, journal) in enumerate(disks, 1):
        places = {"/": "cifs", study.folder: kind, f"{study.folder}/run": "cifs"}
        mounts = [SimpleNamespace(mountpoint=at, fstype=each) for at, each in places.items()]
        monkeypatch.setattr("psutil.disk_partitions", lambda all, mounts=mounts: mounts)
        assert hpsearch_cli("run", "study.yaml", "--trials", trials).returncode == 0
        with closing(sqlite3.connect(study.run_folder / "study.db")) as connection:
            assert connection.execute("PRAGMA journal_mode").fetchone() == (journal,)
    assert study.states() == ["COMPLETE"] * 4
