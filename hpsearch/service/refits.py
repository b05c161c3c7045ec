"""The study that refits a finished one on an uploaded file, worked out in a process of its own.

As a program, its arguments are the run folder, the file and the sheet. It prints the `Refit`.
"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hpsearch.objectives.prepare import prepare
from hpsearch.run.refitting import refit_study
from hpsearch.service.admission import admitted
from hpsearch.service.children import run_module
from hpsearch.service.naming import free_name
from hpsearch.spec import exact_json
from hpsearch.utils.errors import InputError

if TYPE_CHECKING:
    from hpsearch.service.core import Service


class Refit(NamedTuple):
    study: dict[str, Any]
    inherited: dict[str, Any]
    """The record that its run takes over, with the blend."""
    warnings: list[str]


def plan_refit(service: "Service", name: str, rows: Path, sheet: str, owner: str) -> Refit:
    """The refit, ready to submit. It outlasts the study that it comes from."""
    # The server may have been restarted without --allow-code.
    spec = admitted(service.queue.get(name).study, service.uploads, service.options.allows_code)
    arguments = [service.folder.run(name).path, rows, sheet]
    printed = run_module(__name__, arguments, service.folder.code)[0]
    study, inherited, warnings = exact_json.loads(printed.splitlines()[-1])
    del study["directory"]
    study["data"]["path"] = rows.parent.name
    study["search"]["workers"] = spec.search.workers  # The run has those that it was given.
    study["name"] = free_name(service.queue, study["name"], study, owner)
    return Refit(study, inherited, warnings)


def main(run: str, rows: str, sheet: str) -> None:
    warnings: list[str] = []
    try:
        source, record = refit_study(Path(run), rows, sheet or None, (), warnings.append)
        prepare(source.spec, Path(), record)
    except InputError as refusal:
        sys.exit(f"Error: {refusal}")
    print(f"\n{exact_json.dumps(Refit(source.written, record.model_dump(mode='json'), warnings))}")


if __name__ == "__main__":
    given = sys.argv[1:]
    del sys.argv[1:]  # An estimator's code may parse the arguments.
    main(*given)
