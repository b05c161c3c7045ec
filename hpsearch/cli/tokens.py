"""The commands with which an admin of the service makes and revokes tokens."""

import json
from typing import Annotated
from urllib.parse import quote

from typer import Argument, Option, Typer

from hpsearch.cli.common import AsJson, tell
from hpsearch.cli.service import Server, connect
from hpsearch.utils.terminal import printable

app = Typer(help="Add, list or revoke the service's tokens.", no_args_is_help=True)
Name = Annotated[str, Argument(metavar="NAME", help="The user's name.")]


@app.command()
def add(
    name: Name,
    admin: Annotated[
        bool, Option("--admin", help="Let them change every study, and manage tokens.")
    ] = False,
    server: Server = None,
) -> None:
    """Make a user's token, and print it. It cannot be shown again."""
    print(connect(server).post("/tokens", {"name": name, "admin": admin})["token"], flush=True)
    tell(f"This is {name}'s HPSEARCH_TOKEN. The service keeps only its hash.")


@app.command("list")
def list_tokens(as_json: AsJson = False, server: Server = None) -> None:
    """Print who has a token."""
    from hpsearch.report.text import aligned

    users = connect(server).get("/tokens")
    rows = [[printable(each["name"]), "admin" if each["admin"] else "member"] for each in users]
    print(json.dumps(users, indent=2) if as_json else "\n".join(aligned([["name", "role"], *rows])))


@app.command()
def revoke(name: Name, server: Server = None) -> None:
    """End a token and its sessions at once. The user's studies go on."""
    connect(server).send("DELETE", f"/tokens/{quote(name, safe='')}")
    print(printable(f"{name}: revoked"))
