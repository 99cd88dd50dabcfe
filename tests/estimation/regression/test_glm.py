"""The weighted GLM solver against statsmodels and its own estimating equations."""

import numpy as np
import pytest
import statsmodels.api as sm

from adjustedwalk.estimation.errors import NotEnoughDataError
from adjustedwalk.estimation.regression.glm import FAMILIES, fit_glm

NAMES = ("Intercept", "age", "verified")


def generate_data(family, row_count=400):
    rng = np.random.default_rng(1)
    design = np.column_stack(
        [np.ones(row_count), rng.normal(3000, 500, row_count), rng.random(row_count) < 0.3]
    )
    mean = FAMILIES[family].mean(design @ [-3, 0.001, 0.5])
    draw = {"gaussian": rng.normal, "binomial": lambda p: rng.binomial(1, p), "poisson": rng.poisson}
    return design, draw[family](mean).astype(float), rng.lognormal(size=row_count)


@pytest.mark.parametrize("family", FAMILIES)
def test_fit_equals_statsmodels(family):
    design, response, weights = generate_data(family)
    offset = np.linspace(-0.3, 0.3, len(response))
    expected = sm.GLM(
        response, design, getattr(sm.families, family.title())(), var_weights=weights, offset=offset
    ).fit(tol=1e-13, scale=1.0)
    fit = fit_glm(design, response, weights, family, names=NAMES, offset=offset)
    np.testing.assert_allclose(fit.coefficients, expected.params, rtol=1e-9)
    np.testing.assert_allclose(fit.inverse_information, expected.cov_params(), rtol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_negative_weights_cancel_duplicated_rows(family):
    design, response, weights = generate_data(family)
    expected = fit_glm(design[50:], response[50:], weights[50:], family, names=NAMES)
    rows = np.r_[:400, :50]
    fit = fit_glm(design[rows], response[rows], np.r_[weights, -weights[:50]], family, names=NAMES)
    np.testing.assert_allclose(fit.coefficients, expected.coefficients, rtol=1e-9)


@pytest.mark.parametrize("family", FAMILIES)
def test_negative_total_weight_names_the_term(family):
    design, response, weights = generate_data(family)
    with pytest.raises(NotEnoughDataError) as error:
        fit_glm(design, response, weights * np.where(design[:, 2], -0.1, 1), family, names=NAMES)
    assert (error.value.code, error.value.value) == ("no_solution", "verified")


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_separation_names_the_term_unless_penalized(family):
    design, response, weights = generate_data(family)
    response[design[:, 2] == 1] = 0
    with pytest.raises(NotEnoughDataError) as error:
        fit_glm(design, response, weights, family, names=NAMES)
    assert (error.value.code, error.value.value) == ("separation", "verified")

    penalty = np.array([0, 0, 2.0])
    coefficients = fit_glm(design, response, weights, family, names=NAMES, penalty=penalty).coefficients
    score = design.T @ (weights * (response - FAMILIES[family].mean(design @ coefficients)))
    np.testing.assert_allclose(score, penalty * coefficients, atol=1e-6)


def test_complete_separation_by_a_number_names_the_term():
    design, _, weights = generate_data("binomial")
    with pytest.raises(NotEnoughDataError) as error:
        fit_glm(design, 1.0 * (design[:, 1] > 3100), weights, "binomial", names=NAMES)
    assert (error.value.code, error.value.value) == ("separation", "age")
