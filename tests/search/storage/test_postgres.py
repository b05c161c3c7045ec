import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

import pytest

from hpsearch.search.storage.database import Database

psycopg = pytest.importorskip("psycopg", reason="the postgres extra is not installed")

PASSWORD = "s3cret@:/%{word}"


@pytest.fixture(scope="module")
def server(free_port):
    """The port of a PostgreSQL server of the tests' own."""
    debian = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if (initdb := debian or shutil.which("initdb")) is None:
        pytest.skip("PostgreSQL is not installed")
    user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)

        def call(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        port = free_port()
        call("initdb", "--no-sync", "-U", "tuner", "-A", "password", "--pwfile", "password")
        options = f"-h 127.0.0.1 -p {port} -k {folder} -F"
        call("pg_ctl", "start", "-t", "120", "-l", "log", "-o", options)
        try:
            yield port
        finally:
            call("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture
def admin(server):
    place = {"host": "127.0.0.1", "port": server, "dbname": "postgres"}
    with psycopg.connect(**place, user="tuner", password=PASSWORD, autocommit=True) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        yield connection


def url(port, password=PASSWORD):
    return f"postgresql+psycopg://tuner:{quote(password, safe='')}@127.0.0.1:{port}/postgres"


def drop_connections(admin):
    admin.execute(
        "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity "
        "WHERE usename = 'tuner' AND datname = 'postgres' AND pid != pg_backend_pid()"
    )


def lock_holders(admin):
    return admin.execute("SELECT pid FROM pg_locks WHERE locktype = 'advisory'").fetchall()


def test_a_study_in_postgres_survives_a_kill_and_an_edit_and_keeps_its_password(
    server, admin, study, start, hpsearch_cli, inline, wait_for, monkeypatch
):
    study.write(space=[1, 2, 3], storage=url(server))
    study.hold(2)
    run = start()
    run.wait_to_say("2/3 done")
    said = [hpsearch_cli("run", "study.yaml", "--out", "other")]
    assert "another run is using the study" in said[-1].stderr
    run.end_by(signal.SIGKILL, -9)
    wait_for(lambda: not admin.execute("SELECT FROM pg_locks WHERE locktype='advisory'").rowcount)

    study.release(2)
    study.write(space=[1, 2, 3, 4], storage=url(server))
    said += [hpsearch_cli(command, "study.yaml") for command in ("run", "show", "report")]
    assert [each.returncode for each in said[1:]] == [0, 0, 0]
    assert study.states(url(server)) == ["COMPLETE"] * 4
    assert not (study.run_folder / "study.db").exists()

    said.append(hpsearch_cli("show", study.run_folder))
    assert "PGPASSWORD" in said[-1].stderr
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert "4 complete" in hpsearch_cli("show", study.run_folder).stdout

    texts = [run.output, *(each.stdout + each.stderr for each in said)]
    texts += [path.read_text() for path in study.run_folder.rglob("*") if path.is_file()]
    texts += map(str, admin.execute("SELECT * FROM study_user_attributes"))
    assert not any("s3cret" in text for text in texts)


def test_optuna_reads_our_rows_as_it_reads_its_own(server, admin, tmp_path, compare_writers):
    compare_writers(Database(tmp_path, url(server)))


def test_dropped_connections_are_made_again(server, admin, study, start):
    study.write(storage=url(server))
    study.hold(1)
    run = start()
    run.wait_to_say("1/4 done")
    run.wait_for(lambda: [len(t.intermediate_values) for t in study.trials(url(server))] == [3, 2])
    drop_connections(admin)
    run.wait_for(lambda: lock_holders(admin))
    study.release(1)
    run.finish()
    assert study.states(url(server)) == ["COMPLETE"] * 4


@pytest.mark.parametrize("is_still_running", [True, False])
def test_a_run_that_lost_its_lock_to_another_stops_writing(
    server, admin, study, start, is_still_running
):
    study.write(storage=url(server))
    study.hook(1, "[ -e held-1 ] || hold 1")
    if is_still_running:
        study.hold(2)
    first = start()
    first.wait_to_say("1/4 done")
    first.wait_for(lambda: study.is_held(1))
    os.kill(first.process.pid, signal.SIGSTOP)  # Or it would take the lock again at once.
    drop_connections(admin)
    second = start("run", "study.yaml", "--out", "other")
    second.wait_to_say("2/4 done") if is_still_running else second.finish()
    study.release(1)
    os.kill(first.process.pid, signal.SIGCONT)
    assert "This run has stopped writing" in first.finish(1)
    if is_still_running:
        study.release(2)
        second.finish()
    assert study.states(url(server)) == ["COMPLETE"] * 4


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://tuner:{secret}@127.0.0.1:{dead},127.0.0.1:{port}/postgres",
        "postgresql://tuner:{secret}@/postgres?host=127.0.0.1:{dead}&host=127.0.0.1:{port}",
        "postgres://127.0.0.1:{port}/postgres?user=tuner&application_name=a@b&password={secret}",
    ],
)
def test_other_forms_of_url_connect(server, admin, address, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        ports = {"port": server, "dead": deaf.getsockname()[1]}
        address = address.format(secret=quote(PASSWORD, safe=""), **ports)
        storage = Database(tmp_path, address).connect(writing=True)
    assert storage.get_all_studies() == []
    storage.engine.dispose()


@pytest.mark.parametrize(
    ("address", "status"),
    [
        ("postgresql://tuner:s3cret@127.0.0.1:{port}/postgres", 1),
        ("postgres://127.0.0.1:{port}/postgres?user=tuner&password=s3cret", 1),
        ("postgresql://tuner:s3cret@127.0.0.1:port/postgres", 2),
        ("mysql://tuner:s3cret@127.0.0.1:{port}/postgres", 2),
    ],
)
def test_a_bad_url_gets_a_message_without_the_password(
    server, study, hpsearch_cli, inline, address, status
):
    study.write(storage=address.format(port=server))
    result = hpsearch_cli("run", "study.yaml")
    assert result.returncode == status
    assert "s3cret" not in result.stderr
