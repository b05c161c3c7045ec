import pytest


def test_a_crash_or_a_divergence_costs_its_own_trial_only(study, start):
    study.write(trials=5, workers=2)
    study.hook(0, "kill -9 $PPID; sleep 600")
    study.hook(1, "rm hook-1; kill -9 $PPID; sleep 600")
    study.hook(2, "report 3 -inf; sleep 600")
    assert "1 trial(s) failed" in start().finish()
    assert study.states() == ["FAIL", "COMPLETE", "FAIL", "COMPLETE", "COMPLETE"]
    trials = study.trials()
    assert "signal 9" in trials[0].user_attrs["reason"]
    assert "diverged" in trials[2].user_attrs["reason"]
    assert sorted(number for number, _ in study.starts()) == [0, 0, 1, 1, 2, 3, 4]


def test_trial_timeout_fails_a_trial(study, start):
    study.write(trials=1, trial_timeout=0.3)
    study.hold(0)
    assert "longer than trial_timeout (0.3 s)" in start().finish(1)
    assert study.states() == ["FAIL"]


def test_a_broken_program_ends_the_search_and_can_be_mended(study, hpsearch_cli, inline):
    study.write(trials=50)
    typo = "command=[sh, trail.sh, '{trial}', '{x}']"
    broken = hpsearch_cli("run", "study.yaml", "--set", typo)
    assert broken.returncode == 1
    assert "5 trial(s) in a row failed" in broken.stderr
    assert "trail.sh" in broken.stderr
    assert hpsearch_cli("run", "study.yaml", "--trials", 2).returncode == 0
    assert study.states() == ["COMPLETE"] * 2


@pytest.mark.parametrize(("rates", "status"), [([1e9, 1e10], 1), ([1e9, 0.01], 0)])
def test_a_diverged_network_never_wins(write_study, hpsearch_cli, inline, rates, status):
    model = {"solver": "sgd", "max_iter": 3, "hidden_layer_sizes": [8]}
    space = {"learning_rate": rates}
    write_study({"data": {"dataset": "diabetes"}, "model": model, "space": space, "final": "none"})
    result = hpsearch_cli("run", "study.yaml")
    assert result.returncode == status
    assert "failed: diverged at learning_rate 1e+09" in result.stderr
    assert ("Lower the range of any learning rate" in result.stderr) == (status == 1)
