"""A client's study and results mean what they do in a local run."""

import json
import math
import warnings
from datetime import date
from pathlib import Path

import numpy as np
import pytest

from hpsearch import Client, run_study
from hpsearch.results.folder.stored import StoredRun
from hpsearch.service.users import ADMIN
from hpsearch.spec import exact_json
from hpsearch.spec.source import StudySource
from hpsearch.utils.errors import InputError, SearchError
from tests.fixtures.service import OBJECTIVES, STUDY


def test_a_client_does_not_go_on_in_another_study_of_the_same_name(home):
    client = Client()
    next(trials := client.trials(client.submit(STUDY))).tell(1)
    home.service.cancel("study", ADMIN)
    home.service.delete("study", ADMIN)
    client.submit(STUDY | {"direction": "maximize"})
    with pytest.raises(InputError, match="another has its name"):
        next(trials)


@pytest.mark.filterwarnings("ignore")
def test_a_result_means_what_a_functions_does(home, inline):
    fine = {"loss": 1, "delay": 2}
    stories = [  # The reports, and last the result.
        [fine],
        [fine | {"delay": math.inf}],
        [{"loss": np.float32(0.5), "delay": np.int64(2), "note": object(), "extra": math.nan}],
        [fine | {"loss": math.nan}],
        [fine | {"loss": "1"}],
        [fine, 0.5],
        [fine, {"delay": 3}],
        [fine, fine | {"delay": math.inf}],
        [fine | {"loss": -math.inf}, fine],
        ["text", fine],
        [fine],
        [{"los": 1}],
        [(1, 2)],
        [True],
        [fine | {"loss": 10**400}],
        [fine],
        [np.ones(2)],
        [None],
        [fine | dict.fromkeys(map(str, range(50_000)), 1)],
    ]
    numbers = list(range(len(stories)))
    search = {"pruner": "none", "start": [{"x": each} for each in numbers]}
    keys = {"space": {"x": numbers}, "constraints": {"delay": {"max": 9}}, "search": search}

    def function(x):
        yield from stories[x][:-1]
        return stories[x][-1]

    run_study(OBJECTIVES | keys, "here", function=function)
    client = Client()
    for trial in client.trials(client.submit(STUDY | keys)):
        *reports, result = stories[trial.params["x"]]
        if not any(trial.report(float(n), each) for n, each in enumerate(reports, 1)):
            trial.tell(result)
    here, there = (
        [(each.params, each.state, each.value, each.recorded) for each in trials]
        for trials in (StoredRun(Path("here")).trials(), home.service.trials("study"))
    )
    assert there == here and len(there) == len(stories) and there[1][1].name == "FAIL"


def test_a_client_that_gives_no_result_is_told_and_does_not_use_up_the_study(home):
    with warnings.catch_warnings(record=True, action="always") as said:  # noqa: SIM117
        with pytest.raises(SearchError, match="first 5 trials gave no result"):
            home.finish({"los": 1}, space={"x": list(range(20))})
    assert sum("no number called 'loss'" in str(each.message) for each in said) == 5


def test_a_study_means_what_it_does_to_run(home):
    model = {
        "sizes": (np.int64(8), 4),
        "rate": np.float32(0.5),
        "most": math.inf,
        "file": Path("a/b"),
        "day": date(2024, 2, 29),
        "weights": {0: 1, 1: 5},
        "odd": {"$pairs": 1},
    }
    study = STUDY | {"model": model, "space": {"x": np.array([1e-3, math.inf])}}
    text = "external: true\nmetric: loss\ndirection: minimize\nspace: {x: [1e-3, .inf]}\nmodel: "
    text += "{sizes: [8, 4], rate: .5, most: .inf, file: a/b, day: 2024-02-29, "
    Path("file.yaml").write_text(text + "weights: {0: 1, 1: 5}, odd: {$pairs: 1}}")
    wanted = StudySource(study).spec.model
    names = [Client().submit(each) for each in (study, "file.yaml")]
    home.start()
    for name in names:
        seen = [trial.params for trial in Client().trials(name) if not trial.tell(1)]
        assert sorted(seen, key=lambda p: p["x"]) == [wanted | {"x": x} for x in (1e-3, math.inf)]
    assert wanted["weights"] == {0: 1, 1: 5} and exact_json.dumps(OBJECTIVES) == json.dumps(
        OBJECTIVES
    )
