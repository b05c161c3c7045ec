"""Print, as JSON, what is wrong with a study and its data, or null. It is the first argument."""

import json
import sys
from pathlib import Path

from hpsearch.objectives.prepare import prepare
from hpsearch.spec import exact_json
from hpsearch.spec.source import StudySource
from hpsearch.utils.errors import InputError

if __name__ == "__main__":
    path = Path(sys.argv[1])
    del sys.argv[1:]  # An estimator's code may parse the arguments.
    try:
        prepare(StudySource(exact_json.loads(path.read_text())).spec, Path())
        print("null")
    except InputError as refusal:
        print(json.dumps({"message": str(refusal), "key": refusal.key}))
