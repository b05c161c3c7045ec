"""Print, as JSON, how a data file's columns are read. Its argument is the file."""

import json
import sys
from pathlib import Path
from typing import Any

import pandas as pd

from hpsearch.data.columns.features import Features
from hpsearch.data.io.reading import read_table
from hpsearch.data.io.table import ReadOptions
from hpsearch.utils.errors import InputError

_EXAMPLES, _SAMPLE_ROWS = 3, 200


def preview(path: Path) -> dict[str, Any]:
    table, features = read_table(path, ReadOptions(), key=None), Features()
    # The page itself shows which row is the header.
    skipped = [each for each in table.skipped if "for the header" not in each]
    columns, warnings = [], [*table.notes, *skipped, *table.warnings]
    for name, cells in table.columns.items():
        try:
            features.add(name, cells, None, None)
        except InputError as error:
            warnings.append(str(error))
        examples = pd.Series(cells.take(slice(_SAMPLE_ROWS)).labels()).dropna().unique()
        kind = features.kinds.get(name) or f"left out: {features.left_out.get(name, 'see below')}"
        missing = int((~cells.present()).sum())
        shown = [str(each)[:40] for each in examples[:_EXAMPLES]]
        columns.append({"name": name, "kind": kind, "missing": missing, "examples": shown})
        features.values.clear()
    return {"rows": len(table), "columns": columns, "warnings": warnings + features.warnings}


if __name__ == "__main__":
    try:
        print(json.dumps(preview(Path(sys.argv[1]))))
    except InputError as refusal:
        sys.exit(f"Error: {refusal}")
