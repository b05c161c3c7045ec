import pytest

from hpsearch import run_study


@pytest.fixture
def fit_table(in_tmp, inline):
    """Run one quick fit of a scikit-learn estimator on a frame whose target is `y`."""

    def fit(frame, out="run", estimator="linear_model.Ridge", data=(), **more):
        frame.to_csv(f"{out}.csv", index=False)
        study = {
            "data": {"path": f"{out}.csv", "target": "y"} | dict(data),
            "estimator": f"sklearn.{estimator}",
            "space": {},
            "final": "best",
        }
        return run_study(study | more, out)

    return fit
