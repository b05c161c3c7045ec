"""The service's studies as text."""

from collections.abc import Sequence
from typing import Any

from hpsearch.report.text import aligned
from hpsearch.spec.dimensions import show


def listing_text(studies: Sequence[dict[str, Any]]) -> str:
    if not studies:
        return "The service has no study yet. Send one with `hpsearch submit`."
    rows = [
        [
            each["name"],
            each["state"],
            str(sum(each["trials"].values())),
            f"{show(each['best']['value'])} {each['metric']}" if each["best"] else "",
            each["submitted"][:16].replace("T", " "),
            (each["reason"] or "").partition("\n")[0],
        ]
        for each in studies
    ]
    return "\n".join(aligned([["name", "state", "trials", "best", "submitted (UTC)", ""], *rows]))
