import pytest

from hpsearch.spec.database_url import parse_url
from hpsearch.utils.errors import InputError

conninfo = pytest.importorskip("psycopg.conninfo", reason="the postgres extra is not installed")


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://db:5432/studies?user=me@corp&password=s3cret",
        "postgresql://me@db/studies?sslpassword=s3cret&sslmode=require",
        "postgresql://me:s3cret+%40@one:5432,two:5433/studies",
        "postgresql://me+you@[::1]:5432,two/a+b?password=s3cret+1&application_name=a+b%20c",
        "postgres:///studies?host=/some/folder&options=-c%20search_path%3Dx",
    ],
)
def test_a_url_means_what_it_does_to_libpq_and_is_shown_without_its_secrets(text):
    url, expected = parse_url(text), conninfo.conninfo_to_dict(text)
    assert url.connection_arguments() == expected
    assert "s3cret" not in f"{url} {url!r}"
    public = {key: each for key, each in expected.items() if "password" not in key}
    assert parse_url(str(url)).connection_arguments() == public


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("me:s3cret@a/b?c#%@db", {"user": "me", "password": "s3cret@a/b?c#%"}),
        ("me@corp:s3cret@db", {"user": "me@corp", "password": "s3cret"}),
        ("db?user=me@corp&password=s3cret=", {"user": "me@corp", "password": "s3cret="}),
        ("me:s3cret@db?application_name=a@b", {"user": "me", "password": "s3cret"}),
        ("db?options=-c+search_path%3Dx", {"options": "-c search_path=x"}),
    ],
)
def test_characters_that_were_not_escaped_stay_in_their_part(text, expected):
    url = parse_url(f"postgresql+psycopg2://{text}")
    assert (expected | {"host": "db"}).items() <= url.connection_arguments().items()
    assert "s3cret" not in str(url)


@pytest.mark.parametrize(
    "text",
    ["db/x&password=s3cret", "db/x?user=me?password=s3cret", "db?PASSWORD=s3cret", "me:s3cret/x"],
)
def test_a_mistyped_url_is_refused_without_being_repeated(text):
    with pytest.raises(InputError) as refusal:
        parse_url(f"postgresql://{text}").connection_arguments()
    assert "s3cret" not in str(refusal.value)
