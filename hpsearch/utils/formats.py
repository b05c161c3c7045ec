"""Format numbers, which stored work carries so that later releases can read it."""

from dataclasses import dataclass

from hpsearch.utils.errors import InputError


@dataclass(frozen=True)
class EarlierRun:
    """What a run folder has settled, and a resumed study must keep to for its scores to compare."""

    first_format: int
    """The format that the study was begun in. Its data is still read by that format's rules."""
    numeric_encoding: str | None = None


def check_format(found: object, supported: int, what: str) -> None:
    if not isinstance(found, int):
        raise InputError(f"{what} carries no format number, so hpsearch did not write it.")
    if found > supported:
        raise InputError(
            f"{what} has format {found}, and this hpsearch reads formats up to {supported}. "
            "It was made by a newer release: upgrade hpsearch."
        )
