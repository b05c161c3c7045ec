"""Checking a study as `hpsearch check` does, before it is queued, in a process of its own.

As a program, its argument is a JSON file with the order, and it writes the answer over that.
"""

import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter

from hpsearch.objectives.supervised.study import SupervisedStudy
from hpsearch.report.introduction import introduction
from hpsearch.run.preflight.check import check_study, checked_study
from hpsearch.service.admission import file_ids, with_paths
from hpsearch.service.children import run_module
from hpsearch.service.preview import Preview, Suspicion, preview, sheets_of, suspicions
from hpsearch.spec import exact_json
from hpsearch.spec.data import DataSpec
from hpsearch.spec.source import StudySource, validated
from hpsearch.utils.errors import InputError

if TYPE_CHECKING:
    from hpsearch.service.core import Service


@dataclass
class Checked:
    problem: str | None = None
    key: str | None = None
    """The study's key that the `problem` is about."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    suspicions: list[Suspicion] = field(default_factory=list)
    table: Preview = field(default_factory=Preview)
    sheets: list[str] = field(default_factory=list)

    def refuse(self, error: InputError) -> None:
        self.problem, self.key = str(error), error.key


def check(
    service: "Service", study: dict[str, Any] | None, table: dict[str, Any] | None = None
) -> Checked:
    """Check an admitted study, and preview the `data` section in `table`.

    A study without a target is given the table's likely one.
    """
    paths = [Path(table["path"])] if table else []
    if study:
        paths += filter(None, map(service.uploads.path, file_ids(study).values()))
        study = with_paths(study, service.uploads) | {"directory": str(service.folder.code)}
    with service.folder.scratch_folder() as scratch:
        (order := scratch / "order.json").write_text(exact_json.dumps([study, table]))
        run_module(__name__, [order, *dict.fromkeys(paths)], service.folder.code)
        return TypeAdapter(Checked).validate_python(exact_json.loads(order.read_text()))


def main(order: Path) -> None:
    checked, (study, table) = Checked(), exact_json.loads(order.read_text())
    try:
        if table:
            data = DataSpec(path=table["path"])
            with suppress(InputError):  # The columns are shown though an option is wrong.
                data = validated(DataSpec, table)
            checked.sheets = sheets_of(Path(table["path"]))
            checked.table = preview(data)
        if study and table:
            study["data"].setdefault("target", checked.table.likely_target)
        if study:
            _check(StudySource(study), order.parent, checked)
    except InputError as error:
        checked.refuse(error)
    order.write_text(exact_json.dumps(TypeAdapter(Checked).dump_python(checked)))


def _check(source: StudySource, scratch: Path, checked: Checked) -> None:
    study = checked_study(spec := source.spec, scratch)
    if not isinstance(study, SupervisedStudy):
        return  # A program's trials wait for its turn, as they may need a GPU.
    dataset = study.dataset
    # What the columns' own remarks say is not said twice.
    said = {dataset.resolved.inferred.line, *(leak.warning() for leak in dataset.leaks)}
    checked.notes = [each for each in introduction(study) if each not in said]
    checked.warnings = [e for e in study.warnings if e not in said and not e.startswith("Left out")]
    checked.suspicions = suspicions(dataset)
    for column in checked.table.columns:
        column.left_out = dataset.left_out.get(column.name)
    del study, dataset
    if spec.model or spec.space or spec.constraints:  # Trials of our defaults would only be timed.
        check_study(source, lambda note: None)


if __name__ == "__main__":
    given = Path(sys.argv[1])
    del sys.argv[1:]  # An estimator's code may parse the arguments.
    main(given)
