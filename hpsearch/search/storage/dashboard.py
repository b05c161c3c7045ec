"""Optuna Dashboard on a study's database."""

import ipaddress
import socket
from collections.abc import Callable

from optuna_dashboard import run_server

from hpsearch.search.storage.database import Database
from hpsearch.utils.errors import InputError


def serve(database: Database, host: str, port: int, announce: Callable[[str], None]) -> None:
    with database.explaining_errors():
        storage = database.connect(writing=False)
        storage.get_all_studies()
    try:
        with socket.create_server((host, port)) as trial_run:
            is_private = ipaddress.ip_address(trial_run.getsockname()[0]).is_loopback
    except OSError as error:
        message = f"cannot listen on {host}:{port}: {error.strerror}. Try another --port or --host."
        raise InputError(message) from None
    if not is_private:
        announce("Warning: the Dashboard has no login, and whoever reaches it can delete studies.")
    announce(f"The Dashboard is at http://{host}:{port}/. Ctrl-C stops it.")
    run_server(storage, host=host, port=port)
