"""The commands that run the service, or talk to it."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from hpsearch.cli.common import AsJson, Host, Mlflow, Port, Settings, StudyFile, tell
from hpsearch.utils.extras import require_extra
from hpsearch.utils.terminal import printable

if TYPE_CHECKING:
    from hpsearch.service.client.connection import Connection

Server = Annotated[
    str | None,
    Option(
        metavar="URL", help="The service. Default: HPSEARCH_SERVER. The token is HPSEARCH_TOKEN."
    ),
]
Name = Annotated[str, Argument(metavar="NAME", help="The study's name on the service.")]
_SECONDS_FOR_A_GLANCE, _SECONDS_FOR_A_RESTART = 1, 600
_STUDIES_A_SCREEN = 50


def serve(
    folder: Annotated[
        Path, Argument(metavar="FOLDER", help="Where the queue and the studies are kept.")
    ],
    host: Host = "127.0.0.1",
    port: Port = 8000,
    workers: Annotated[int | None, Option(min=1, help="The cores to use. Default: all.")] = None,
    cluster: Annotated[
        str | None, Option(help="A Dask scheduler's address, for the trials.")
    ] = None,
    allow_code: Annotated[
        bool, Option("--allow-code", help="Let studies run a command, a function or a class.")
    ] = False,
    notify: Annotated[
        str | None, Option(metavar="URL", help="A webhook, such as Slack's, for studies that end.")
    ] = None,
    mlflow: Mlflow = None,
    root_path: Annotated[
        str, Option(metavar="PREFIX", help="The path under which a proxy serves it.")
    ] = "",
) -> None:
    """Run the service: a queue of studies, an API and a web page.

    The token of its user `admin` is HPSEARCH_TOKEN, or else one that it makes and keeps in FOLDER.
    """
    require_extra("service")
    from hpsearch.model.server.first_process import reap_orphans

    reap_orphans()
    from hpsearch.run.mlflow_runs import check_uri
    from hpsearch.service.announcing import checked_hook
    from hpsearch.service.queue.dispatcher import ServiceOptions
    from hpsearch.service.web import app
    from hpsearch.utils import machine

    if notify is not None:
        checked_hook(notify)
    if mlflow is not None:
        check_uri(mlflow)
    gpus = machine.gpus() if allow_code else []
    options = ServiceOptions(workers or machine.cores(), cluster, allow_code, notify, mlflow, gpus)
    app.serve(folder, host, port, options, tell, root_path)


def submit(
    study: StudyFile,
    wait: Annotated[
        bool, Option("--wait", help="Show its progress, and then its results.")
    ] = False,
    server: Server = None,
    settings: Settings = None,
) -> None:
    """Check a study, and send it to the service with its data. It prints the study's name."""
    from hpsearch.report.text import command_line
    from hpsearch.service.client.studies import follow, submit_study
    from hpsearch.spec.source import StudySource

    source, connection = StudySource(study, settings or ()), connect(server)
    status = submit_study(source, connection)
    print(printable(name := status["name"]), flush=True)
    if status["state"] not in ("queued", "running"):
        tell(f"The service has this study already, and it is {status['state']}.")
    if wait:
        connection.patience = _SECONDS_FOR_A_RESTART
        print(follow(connection, name))
        print(printable(f"\nTo fetch its run folder: {command_line(['hpsearch', 'pull', name])}"))


def list_studies(
    mine: Annotated[bool, Option("--mine", help="Only your own.")] = False,
    owner: Annotated[str | None, Option(metavar="NAME", help="Only this user's.")] = None,
    state: Annotated[str | None, Option(help="queued, running, done, failed or cancelled.")] = None,
    tag: Annotated[list[str] | None, Option(help="Only those with this tag. Repeatable.")] = None,
    match: Annotated[str | None, Option(metavar="TEXT", help="A part of the name.")] = None,
    newest: Annotated[bool, Option("--newest", help="Begin with the newest.")] = False,
    limit: Annotated[int | None, Option(min=1, help="Print at most this many.")] = None,
    offset: Annotated[int, Option(min=0, help="Skip this many.")] = 0,
    as_json: AsJson = False,
    server: Server = None,
) -> None:
    """Print the service's studies, the oldest first."""
    from hpsearch.report.text import listing_text

    filters = {"mine": mine, "owner": owner, "state": state, "tag": tag, "match": match}
    wanted = {key: each for key, each in (filters | {"offset": offset}).items() if each}
    # A program that reads the list gets all of it.
    is_capped = sys.stdout.isatty() and not (as_json or limit or offset)
    limit = _STUDIES_A_SCREEN + 1 if is_capped else limit
    paging = {"newest": newest or is_capped} | ({"limit": limit} if limit else {})
    studies = connect(server).get("/studies", **wanted, **paging)
    if has_more := is_capped and len(studies) > _STUDIES_A_SCREEN:
        studies.pop()
    if is_capped and not newest:
        studies.reverse()
    text = "No study matches." if wanted and not studies else listing_text(studies)
    print(json.dumps(studies, indent=2) if as_json else text)
    if has_more:
        tell(f"These are the newest {_STUDIES_A_SCREEN}. For more, give --newest --limit N.")


def cancel(name: Name, server: Server = None) -> None:
    """Stop a study on the service. Its finished trials are kept."""
    _act(name, "cancel", server)


def resume(
    name: Name,
    trials: Annotated[int | None, Option(help="The study's total, over all runs.")] = None,
    time_limit: Annotated[
        str | None, Option(metavar="TIME", help="The time to go on for, such as 90s or 2m.")
    ] = None,
    server: Server = None,
) -> None:
    """Go on with a study that was cancelled or has failed, or give a finished one more."""
    _act(name, "resume", server, {"trials": trials, "time_limit": time_limit})


def delete(name: Name, server: Server = None) -> None:
    """Remove a study from the service, with its trials and model. It must not be running."""
    from hpsearch.service.client.connection import study_path

    connect(server).send("DELETE", study_path(name))
    print(printable(f"{name}: deleted"))


def pull(
    name: Name,
    out: Annotated[Path | None, Option(help="The folder to make. Default: runs/<name>.")] = None,
    server: Server = None,
) -> None:
    """Fetch a study from the service, as an ordinary run folder."""
    from hpsearch.model.file.header import early_caveat
    from hpsearch.service.client.pulling import pull_study
    from hpsearch.utils.run_files import MODEL

    pull_study(connect(server), name, folder := out or Path("runs", name))
    if caveat := early_caveat(folder / MODEL):
        tell(f"Warning: {caveat}")
    print(printable(str(folder)))


def agent(
    study: StudyFile,
    workers: Annotated[
        int | None, Option(help="Trials at a time. Default: as many as fit.")
    ] = None,
    server: Server = None,
    same_code: Annotated[
        bool, Option("--same-code", help="The last edit of the code changes no score.")
    ] = False,
) -> None:
    """Run this file's command or function here, for the service's study of the same name."""
    from hpsearch.service.client.agent import run_agent
    from hpsearch.spec.source import StudySource

    source = StudySource(study, [] if workers is None else [f"search.workers={workers}"])
    (connection := connect(server)).get("/studies", limit=1)
    connection.patience = _SECONDS_FOR_A_RESTART
    run_agent(source, connection, tell, same_code)


def connect(server: str | None) -> "Connection":
    from hpsearch.service.client.connection import Connection

    return Connection(server, None, _SECONDS_FOR_A_GLANCE)


def _act(name: str, action: str, server: str | None, body: Any = None) -> None:
    from hpsearch.service.client.connection import study_path

    status = connect(server).post(study_path(name, action), body)
    print(printable(f"{status['name']}: {status['state']}"))
