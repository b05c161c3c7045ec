from pathlib import Path

import pytest

from hpsearch.objectives.prepare import prepare
from hpsearch.search.job import Job, Result, reports
from hpsearch.spec.source import StudySource


@pytest.fixture
def study_on(tmp_path):
    """Prepare a study of a DataFrame whose target is `y`."""

    def prepared(frame, data=None, earlier=None, **study):
        frame.to_csv(path := tmp_path / "table.csv", index=False)
        data = {"path": str(path), "target": "y"} | (data or {})
        written = {"data": data, "space": {}, "validation": {"folds": 2}} | study
        return prepare(StudySource(written).spec, Path(), earlier)

    return prepared


@pytest.fixture
def result_of():
    def run(objective, **job):
        *_, outcome = reports(objective, Job(0, {}, 0, keep=True, **job))
        assert isinstance(outcome, Result), outcome.reason
        return outcome

    return run
