"""PostgreSQL URLs, read as `psql` reads them. No message repeats one: it may hold a password."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote, urlencode

from hpsearch.utils.errors import InputError

_FORM = "write a PostgreSQL URL: postgresql://user:password@host:port/database."
_SECRET = re.compile(r"(?i)password|secret|scram_\w+_key")
# Both parsers take the first @ for the end of the login, also in a password or in the query, and
# then show the rest of the password as a host. So each is given its own part.
_PARTS = re.compile(
    r"postgres(?:ql)?(?:\+\w+)?://"
    r"(?:(?P<user>[^:/?]*)(?::(?P<password>(?:(?!\?\w+=).)*))?@)?"
    r"(?P<place>[^?@]*)(?:\?(?P<query>.*))?"
)


@dataclass(frozen=True)
class DatabaseUrl:
    address: str
    """The user, the hosts and the database."""
    query: Mapping[str, str | Sequence[str]]
    secrets: dict[str, str] = field(repr=False)

    def __str__(self) -> str:
        """The URL without its secrets."""
        query = urlencode(self.query, doseq=True, quote_via=quote)
        return f"{self.address}?{query}" if query else self.address

    def connection_arguments(self) -> dict[str, Any]:
        """The arguments for `psycopg.connect`."""
        from sqlalchemy import URL, exc

        try:
            from psycopg import ProgrammingError
            from psycopg.conninfo import conninfo_to_dict, make_conninfo
        except ImportError:
            message = 'PostgreSQL needs an extra. In the checkout: pip install ".[postgres]"'
            raise InputError(message, "search.storage") from None
        url = URL.create("postgresql+psycopg", query=self.query)
        try:
            # SQLAlchemy has its own way to list hosts: ?host=a:5432&host=b:5433.
            _, options = url.get_dialect()().create_connect_args(url)
            arguments = conninfo_to_dict(make_conninfo(self.address, **options, **self.secrets))
        except (ProgrammingError, exc.ArgumentError, ValueError):
            message = "the URL has an option that PostgreSQL does not know, or a stray % or space."
            raise InputError(message, "search.storage") from None
        if not re.fullmatch(r"[\d,]*", str(arguments.get("port", ""))):
            raise InputError("the URL's host or port is not valid.", "search.storage")
        return arguments


def parse_url(text: str) -> DatabaseUrl:
    from sqlalchemy import make_url

    if (parts := _PARTS.fullmatch(text.strip())) is None:
        raise InputError(_FORM)
    # To PostgreSQL a plus is a plus. Only between `options` can it stand for nothing but a space.
    pairs = (parts["query"] or "").split("&")
    pairs = [each if each.startswith("options=") else each.replace("+", "%2B") for each in pairs]
    written = make_url(f"postgresql:///?{'&'.join(pairs)}")
    secrets = {"password": unquote(parts["password"])} if parts["password"] else {}
    secrets |= {k: each[-1] for k, each in written.normalized_query.items() if _SECRET.search(k)}
    user = f"{quote(unquote(parts['user']), safe='')}@" if parts["user"] else ""
    shown = dict(written.difference_update_query(secrets).query)
    url = DatabaseUrl(f"postgresql://{user}{parts['place']}", shown, secrets)
    if "password=" in unquote(str(url)).lower():
        raise InputError("a URL's first option follows `?`, and each later one `&`.")
    return url
