"""Each study file in docs/guides/boosting.md runs, and the page's tables are true."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

from hpsearch import run_study
from hpsearch.objectives.supervised.boosting.defaults import SPACES

PAGE = (Path(__file__).parents[2] / "docs/guides/boosting.md").read_text()
STUDIES = list(map(YAML(typ="safe", pure=True).load, re.findall(r"```yaml\n(.*?)```", PAGE, re.S)))


@pytest.mark.parametrize("study", STUDIES, ids=[each["estimator"] for each in STUDIES])
def test_a_study_runs(study, in_tmp, inline, small_plan):
    rng = np.random.default_rng(0)
    area, age, noise = rng.normal(size=(3, 200)).round(2)
    houses = pd.DataFrame({"town": rng.choice(list("abc"), 200), "area": area, "age": age})
    houses.assign(price=2 * area - age + noise).to_csv("houses.csv", index=False)
    short = {"search": {"trials": 1}, "validation": {"folds": 2}, "final": "best"}
    result = run_study(study | short, "run")
    assert result.test.constant.gain.value > 0
    if "monotone_constraints" in study.get("model", {}):
        rows = houses.iloc[[0] * 50].assign(age=np.linspace(-2, 2, 50))
        assert np.diff(result.model.predict(rows)).max() <= 0


def test_the_default_spaces_are_listed():
    for family, space in SPACES.items():
        assert f"| `{family}` | {', '.join(f'`{name}`' for name in space)} |" in PAGE
