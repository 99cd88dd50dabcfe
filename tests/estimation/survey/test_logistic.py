import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.optimize import minimize
from scipy.special import expit

from adjustedwalk.estimation import estimate_survey
from adjustedwalk.estimation.survey.ties import TieMatrix
from benchmarks.survey_networks import generate_power_law


def test_standard_model_matches_statsmodels():
    rng = np.random.default_rng(0)
    design = sm.add_constant(rng.normal(size=5000))
    y = 1.0 * (rng.random(2000) < expit(design[:2000] @ [-1, 1]))
    result = estimate_survey(pd.DataFrame({"x": pd.Series(design[:, 1]), "y": pd.Series(y)}), "y ~ x")
    fit = sm.Logit(y, design[:2000]).fit(disp=False)
    predicted = fit.predict(design[2000:])
    gradient = predicted * (1 - predicted) @ design[2000:]
    expected = y.sum() + predicted.sum(), np.sqrt(gradient[0] + gradient @ fit.cov_params() @ gradient)
    assert (result.get("total").value, result.get("total").se) == pytest.approx(expected, rel=1e-3)
    assert result.parameter("x").value == pytest.approx(fit.params[1], rel=2e-3)


def test_separated_rare_outcome_has_probabilities_and_a_smaller_error_than_the_linear_model():
    x = np.random.default_rng(1).normal(size=4000)
    table = pd.DataFrame({"x": x}).assign(y=pd.Series(np.where(x > 1.65, "Yes", "No")[:200]))
    logistic, linear = (estimate_survey(table, "y ~ x", family=family) for family in (None, "gaussian"))
    assert logistic.predictions.prediction.between(0, 1).all()
    assert linear.predictions.prediction.min() < 0
    assert logistic.get("mean").se < linear.get("mean").se
    assert logistic.get("mean").low < np.mean(x > 1.65) < logistic.get("mean").high


@pytest.mark.parametrize("options", [{}, {"network": "ss+sr", "degrees": "degree"}, {"size": 4000}])
def test_contextual_model_recovers_its_coefficient(options):
    rng = np.random.default_rng(2)
    ties, x = generate_power_law(4000, 12, rng)
    y = 1.0 * (rng.random(4000) < expit(-1 + 1.5 * (TieMatrix(ties).averaging @ x - 5)))
    table = pd.DataFrame({"x": x, "degree": ties.sum(axis=1)}).assign(y=pd.Series(y[:1000]))
    result = estimate_survey(table, "y ~ x", ties, **options)
    coefficient, mean = result.parameter("around(x)"), result.get("mean")
    assert coefficient.value == pytest.approx(1.5, abs=3 * coefficient.se)
    assert mean.value == pytest.approx(y.mean(), abs=3 * mean.se)
    assert result.gain > 1.05
    assert result.predictions.prediction.between(0, 1).all()


def test_multilevel_model_matches_quadrature():
    rng, units = np.random.default_rng(3), np.arange(3200) % 80
    y = 1.0 * (rng.random(3200) < expit(-1 + rng.normal(size=80)[units]))
    table = pd.DataFrame({"unit": units}).assign(y=pd.Series(y[:1600]))
    result = estimate_survey(table, "y ~ 1", levels="unit", domain="unit")
    events, nodes = np.bincount(units[:1600], y[:1600])[:, None], np.linspace(-6, 6, 241)

    def integrate(parameters):
        p = expit(parameters[0] + parameters[1] * nodes)
        return p, p**events * (1 - p) ** (20 - events) * np.exp(-(nodes**2) / 2)

    solution = minimize(lambda parameters: -np.log(integrate(parameters)[1].sum(axis=1)).sum(), [0, 1]).x
    p, posterior = integrate(solution)
    expected = events[:, 0] + 20 * posterior @ p / posterior.sum(axis=1)
    assert result.parameter("variance(unit)").value == pytest.approx(solution[1] ** 2, rel=0.05)
    assert [total.value for total in result.select("total")[1:]] == pytest.approx(expected, abs=0.1)
