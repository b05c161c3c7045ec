"""Format numbers, which stored work carries so that later releases can read it."""

from hpsearch.utils.errors import InputError


def check_format(found: object, supported: int, what: str) -> None:
    if not isinstance(found, int):
        raise InputError(f"{what} carries no format number, so hpsearch did not write it.")
    if found > supported:
        raise InputError(
            f"{what} has format {found}, and this hpsearch reads formats up to {supported}. "
            "It was made by a newer release: upgrade hpsearch."
        )
