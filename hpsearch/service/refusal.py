"""A request that the service does not carry out."""

from hpsearch.utils.errors import InputError


class RefusedError(InputError):
    def __init__(self, status: int, message: str, key: str | None = None) -> None:
        """`status` is HTTP's."""
        super().__init__(message, key)
        self.status = status
