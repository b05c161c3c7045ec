from tests.fixtures.service import home  # noqa: F401
