import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from adjustedwalk.cli.main import app
from adjustedwalk.estimation import InputError, simulate_survey
from adjustedwalk.estimation.simulation.survey.networks import draw_networks
from adjustedwalk.estimation.simulation.survey.study import KEYS, compare_with_published, summarize_outcomes
from adjustedwalk.estimation.simulation.survey.trial import run_trial

SMALL = ["simulate", "survey", "--runs", "2", "--size", "100", "--sample", "25", "--jobs", "1"]


def test_run_trial_blup_matches_dense_formula():
    [ties] = draw_networks("gang", 100, 1, np.random.default_rng(0))
    np.testing.assert_array_equal(ties.toarray(), np.kron(np.eye(10), np.ones((10, 10))) - np.eye(100))
    outcomes = run_trial("gang", ties, 30, np.random.default_rng(5))
    errors = {outcome.truth: outcome.error for outcome in outcomes if outcome.predictor == "BLUP"}

    rng = np.random.default_rng(5)
    x, s, noise = rng.integers(1, 10, 100), rng.choice(100, 30, replace=False), rng.normal(size=100)
    design, neighbour_means = np.column_stack([np.ones(100), x]), ties @ x / 9
    multiplier = np.linalg.inv(np.eye(100) - 0.5 * ties.toarray() / 9)
    for truth, y, mean, covariance in [
        (
            "cn",
            40 + 5 * x + 2 * neighbour_means + noise,
            np.column_stack([design, neighbour_means]),
            np.eye(100),
        ),
        ("ar", multiplier @ (40 + 5 * x + noise), multiplier @ design, multiplier @ multiplier.T),
        ("nd", 40 + 5 * x + multiplier @ noise, design, multiplier @ multiplier.T),
    ]:
        precision = np.linalg.inv(covariance[np.ix_(s, s)])
        fitted = mean @ np.linalg.solve(mean[s].T @ precision @ mean[s], mean[s].T @ precision @ y[s])
        predicted = fitted + covariance[:, s] @ precision @ (y - fitted)[s]
        assert errors[truth] == pytest.approx(predicted.sum() - y.sum(), abs=1e-5)


def simulate_cells(runs, rng):
    blup_errors = rng.normal(0, 97, runs)
    errors = {"BLUP": blup_errors, "Standard": blup_errors + rng.normal(0, 97, runs)}
    tables = [
        pd.DataFrame({"predictor": name, "error": error, "margin": margin, "full_margin": 1e6})
        for (name, error), margin in zip(errors.items(), (185, 269), strict=True)
    ]
    return summarize_outcomes(pd.concat(tables).assign(network="ergm", truth="cn"))


def test_monte_carlo_errors_match_replicate_deviation():
    rng = np.random.default_rng(0)
    rows = [cell for _ in range(80) for cell in simulate_cells(300, rng)]
    cells = pd.DataFrame(rows, columns=[*KEYS, "value", "se"]).groupby(["predictor", "measure"])
    means = cells["value"].mean()["Standard"]
    assert means[["mse", "length", "coverage"]].tolist() == pytest.approx([2, 269 / 185, 0.95], rel=0.03)
    np.testing.assert_allclose(cells["se"].mean(), cells["value"].std(), rtol=0.35, atol=1e-9)


def test_compare_with_published_flags_significant_differences():
    cells = pd.DataFrame(
        [("gang", "ar", "Standard", "mse", 15.0, 1.0), ("ergm", "nd", "CN SS", "coverage", 0.95, 0.01)],
        columns=[*KEYS, "value", "se"],
    )
    compared = compare_with_published(cells, 600)
    assert compared["published"].tolist() == [10.5, 0.955]
    assert compared["differs"].tolist() == [True, False]


def test_simulate_survey_command_matches_library():
    printed = json.loads(CliRunner().invoke(app, [*SMALL, "--seed", "3", "--json"]).stdout)
    gangs = simulate_survey(runs=2, size=100, sampled=25, networks=["gang"], seed=3).to_dict()["cells"]
    assert [cell for cell in printed["cells"] if cell["network"] == "gang"] == gangs
    assert {cell["network"] for cell in printed["cells"] if cell["predictor"] == "AR SS+SR/1"} == {"ergm"}

    tables = CliRunner().invoke(app, [*SMALL, "--seed", "3", "--network", "gang"]).stdout
    assert f"{gangs[0]['value']:,.1f} ±{gangs[0]['se']:,.1f}" in tables
    assert tables.count("Gang network") == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"runs": 1}, "`runs` is 1"),
        ({"jobs": 0}, "`jobs` is 0"),
        ({"size": 10**6}, "`size` is 1000000"),
        ({"sampled": 900}, "from 63 to 500"),
        ({"networks": ["ring"]}, "ergm and gang"),
    ],
)
def test_simulate_survey_rejects_invalid_settings(options, message):
    with pytest.raises(InputError, match=message):
        simulate_survey(**options)
