import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from statsmodels.tools.numdiff import approx_hess

from adjustedwalk.crawler import survey_table
from adjustedwalk.estimation import estimate_survey
from adjustedwalk.estimation.survey.model_averaging import average_fits
from adjustedwalk.estimation.survey.models import covariance_predictor, fit_model, likelihood
from adjustedwalk.estimation.survey.population import SurveyPopulation
from adjustedwalk.estimation.survey.ties import KnownTies
from benchmarks import survey_dense as dense
from benchmarks.survey_networks import generate_power_law, generate_responses

from .cases import build_small_case, get_warning_codes

NETWORK_VARIANTS = [{}, {"weighted": True}, {"directed": True, "weighted": True}]


def assert_matches(fit, expected, population):
    terms = len(expected["coefficients"])
    assert_allclose([p.value for p in fit.parameters[:terms]], expected["coefficients"], rtol=1e-8)
    assert_allclose(fit.predictions, expected["predictions"], rtol=1e-8, atol=1e-9)
    assert fit.log_likelihood == pytest.approx(expected["log_likelihood"], abs=1e-8)
    domains = [] if population.domain is None else np.unique(population.domain)
    targets = [np.ones(population.size), *(1.0 * (population.domain == each) for each in domains)]
    assert_allclose(fit.totals, [target @ expected["predictions"] for target in targets], rtol=1e-8)
    errors = np.array([expected["error"](target) for target in targets])
    assert_allclose(
        fit.plug_in_variances * fit.degrees_of_freedom / expected["squares"], errors, rtol=1e-8, atol=1e-12
    )


@pytest.mark.parametrize("variant", NETWORK_VARIANTS)
@pytest.mark.parametrize("count", [25, 60, 70], ids=["few", "most", "all"])
@pytest.mark.parametrize("model", ["standard", "cn", "ar", "nd"])
def test_model_matches_dense_formula(model, count, variant):
    population, ties, y = build_small_case(count=count, **variant)
    response = y[population.sample]
    for strength in (-0.9, 0.5, 0.95, None):
        fit = fit_model(model, population, response, strength=strength)
        moments = dense.compute_moments(
            model, dense.normalize_rows(ties), population.design, fit.parameters[-1].value
        )
        assert_matches(fit, dense.compute_blup(*moments, population.sample, response), population)


@pytest.mark.parametrize("variant", NETWORK_VARIANTS)
@pytest.mark.parametrize("count", [34, 60])
@pytest.mark.parametrize("model", ["ar", "nd"])
def test_strength_maximizes_dense_likelihood(model, count, variant):
    population, ties, y = build_small_case(count=count, **variant)
    data = dense.normalize_rows(ties), population.design, population.sample, y[population.sample]
    fit = fit_model(model, population, data[-1])
    assert fit.log_likelihood >= dense.compute_eblup(model, *data, tolerance=1e-9)[1]["log_likelihood"] - 1e-8


@pytest.mark.parametrize("model", ["ar", "nd"])
def test_standard_errors_match_numerical_hessian(model):
    population, ties, y = build_small_case(count=70)
    averaging, design = dense.normalize_rows(ties), population.design
    fit = fit_model(model, population, y)

    def log_likelihood(point):
        filter_matrix = np.eye(70) - point[4] * averaging
        errors = filter_matrix @ y - (design if model == "ar" else filter_matrix @ design) @ point[:3]
        return np.linalg.slogdet(filter_matrix)[1] - 35 * np.log(point[3]) - errors @ errors / (2 * point[3])

    information = -approx_hess(np.array([p.value for p in fit.parameters]), log_likelihood)
    assert_allclose([p.se for p in fit.parameters], np.sqrt(np.linalg.inv(information).diagonal()), rtol=2e-3)


def build_power_law_case(size, count, truth):
    rng = np.random.default_rng(0)
    ties, x = generate_power_law(size, 8, rng)
    sampled = rng.permutation(size) < count
    # A covariate far from zero is nearly collinear with the intercept.
    design, known = np.column_stack([np.ones(size), x + 2000]), KnownTies(ties=ties, sampled=sampled)
    population = SurveyPopulation(
        design=design, sample=np.flatnonzero(sampled), known=known, domain=np.arange(size) % 2
    )
    return population, generate_responses(ties, x, rng)[truth][sampled]


@pytest.mark.parametrize("model", ["ar", "nd"])
def test_large_population_approximations_match_exact_fit(model, monkeypatch):
    population, y = build_power_law_case(3000, 100, model)
    exact = [fit_model(model, population, y, strength=point) for point in (None, 0.9)]
    monkeypatch.setattr(covariance_predictor, "_MAX_EXACT_SIZE", 0)
    monkeypatch.setattr(likelihood, "_MAX_EXACT_OPERATIONS", (0, 0))
    for expected, point in zip(exact, (None, 0.9), strict=True):
        fit = fit_model(model, replace(population), y, strength=point)
        assert not np.array_equal(fit.totals, expected.totals)
        assert (np.abs(fit.totals - expected.totals) < 0.05 * np.sqrt(expected.variances)).all()
        assert_allclose(fit.variances, expected.variances, rtol=0.05)


@pytest.mark.parametrize("directed", [False, True])
def test_trace_estimates_match_eigenvalues(directed, monkeypatch):
    population, _, y = build_small_case(500, 500, directed=directed)
    exact = fit_model("ar", population, y).parameters[-1]
    monkeypatch.setattr(likelihood, "_MAX_EIGENVALUE_SIZE", 0)
    estimated = fit_model("ar", replace(population), y).parameters[-1]
    assert 0 < abs(estimated.value - exact.value) < 0.1 * exact.se


@pytest.mark.parametrize(("size", "count"), [(900, 300), (4000, 80)])
def test_large_sample_estimates_strength_from_subsample(size, count, monkeypatch):
    population, y = build_power_law_case(size, count, "ar")
    full_fit = fit_model("ar", population, y)
    monkeypatch.setattr(likelihood, "MAX_DENSE_SIZE", count // 3)
    subsample_fit = fit_model("ar", replace(population), y)
    assert "lambda_from_subsample" in get_warning_codes(subsample_fit)
    assert full_fit.parameters[-1].se < subsample_fit.parameters[-1].se
    assert abs(subsample_fit.parameters[-1].value - 0.5) < 4 * subsample_fit.parameters[-1].se
    assert abs(subsample_fit.totals[0] - full_fit.totals[0]) < np.sqrt(subsample_fit.variances[0])


def test_flat_likelihood_and_bound_raise_warnings():
    population, ties, y = build_small_case(count=30)
    # With only isolates in the sample, the likelihood does not depend on the strength.
    ties[population.sample] = ties[:, population.sample] = 0
    disconnected = replace(population, known=replace(population.known, ties=csr_array(ties)))
    assert "flat_likelihood" in get_warning_codes(fit_model("nd", disconnected, y[population.sample]))

    pairs = csr_array(np.kron(np.eye(35), [[0, 1.0], [1, 0]]))
    known = KnownTies(ties=pairs, sampled=np.arange(70) < 30)
    correlated = np.repeat(y[:15], 2) + 1e-3 * y[:30]
    fit = fit_model(
        "nd", SurveyPopulation(design=np.ones((70, 1)), sample=np.arange(30), known=known), correlated
    )
    assert "parameter_on_bound" in get_warning_codes(fit)
    assert (fit.parameters[-1].value, fit.parameters[-1].se) == (0.95, None)


def test_average_fits_uses_bic_weights_and_between_model_variance():
    population, _, y = build_small_case()
    fit = fit_model("standard", population, y[population.sample])
    other = replace(
        fit,
        totals=fit.totals + 8,
        degrees_of_freedom=fit.degrees_of_freedom - 1,
        log_likelihood=fit.log_likelihood + np.log(30 * 9) / 2,
    )
    average, weights = average_fits([fit, other])
    assert_allclose(weights, [0.25, 0.75])
    assert_allclose(average.totals, fit.totals + 6)
    assert_allclose(average.variances, fit.variances + 12)


@pytest.fixture
def districts():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"ward": rng.integers(12, size=400), "district": rng.integers(4, size=400)})
    table["x"] = rng.normal(size=400)
    effects = 2 * rng.normal(size=12)[table.ward] + rng.normal(size=(12, 4))[table.ward, table.district]
    return table.assign(y=(3 + table.x + effects + rng.normal(size=400)).where(np.arange(400) < 160))


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")
def test_multilevel_fit_matches_statsmodels(districts):
    result = estimate_survey(districts, "y ~ x", model="multilevel", levels=["ward", "district"])
    model = smf.mixedlm(
        "y ~ x", districts.dropna(), groups="ward", re_formula="1", vc_formula={"d": "0 + C(district)"}
    )
    reference = model.fit(reml=False, method="bfgs", gtol=1e-8)
    names = ["Intercept", "x", "sigma2", "variance(ward)", "variance(district)"]
    expected = [*reference.fe_params, reference.scale, reference.cov_re.iloc[0, 0], *reference.vcomp]
    assert_allclose([result.parameter(name).value for name in names], expected, rtol=1e-4)
    assert_allclose([result.parameter(name).se for name in names[:2]], reference.bse_fe, rtol=0.02)
    assert result.comparison[-1].log_likelihood == pytest.approx(reference.llf, abs=1e-7)


def test_multilevel_predictor_matches_dense_formula(districts):
    units = [districts.ward.to_numpy(), (districts.ward * 4 + districts.district).to_numpy()]
    population = SurveyPopulation(
        design=np.column_stack([np.ones(400), districts.x]),
        sample=np.arange(160),
        levels=tuple(zip("ab", units, strict=True)),
        domain=units[0],
    )
    y = districts.y.to_numpy()[:160]
    fit = fit_model("multilevel", population, y)
    residual, *between = (parameter.value for parameter in fit.parameters[2:])
    covariance = np.eye(400) + sum(
        v / residual * (u[:, None] == u) for v, u in zip(between, units, strict=True)
    )
    assert_matches(fit, dense.compute_blup(population.design, covariance, population.sample, y), population)
    assert (fit.variances > fit.plug_in_variances).all()


def test_zero_level_variance_raises_warning(districts):
    flat = districts.assign(y=districts.y - districts.groupby("ward").y.transform("mean"))
    result = estimate_survey(flat, "y ~ 1", model="multilevel", levels="ward")
    assert "parameter_on_bound" in get_warning_codes(result)
    assert result.parameter("variance(ward)").se is None


@pytest.mark.reference
@pytest.mark.parametrize("name", ["lazega", "columbus"])
@pytest.mark.parametrize("model", ["ar", "nd"])
def test_fits_match_spatialreg(outside_data, name, model):
    directory = outside_data / "reference"
    case = json.loads((directory / "network_regression_expected.json").read_text())[name]
    result = survey_table(
        directory / f"{name}_nodes.csv",
        case["formula"],
        directory / f"{name}_edges.csv",
        model=model,
        census=True,
    )
    expected = case[model.upper()]
    values = [parameter.value for parameter in result.parameters if parameter.model == model]
    assert_allclose(values, [*expected["beta"], expected["sigma2"], expected["lambda"]], rtol=1e-6)
    assert result.comparison[-1].log_likelihood == pytest.approx(expected["loglik"], abs=1e-9)
