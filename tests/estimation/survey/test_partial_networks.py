from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from adjustedwalk.estimation import InputError, estimate_survey
from adjustedwalk.estimation.survey.imputation import edge_imputation
from adjustedwalk.estimation.survey.imputation.variance import compute_imputation_variances
from adjustedwalk.estimation.survey.model_averaging import select_models
from adjustedwalk.estimation.survey.models import fit_model
from adjustedwalk.estimation.survey.population import SurveyPopulation
from adjustedwalk.estimation.survey.ties import EdgeImputation, KnownTies
from benchmarks import survey_dense as dense
from benchmarks.survey_networks import generate_power_law, generate_responses

from .cases import build_small_case, build_table, get_warning_codes
from .test_models import assert_matches


def build_unobserved_mask(known):
    sampled = known.sampled
    if known.extent == "ss":
        unknown = ~np.outer(sampled, sampled)
    else:
        unknown = np.outer(~sampled, ~sampled | known.directed)
    return unknown & ~np.eye(len(sampled), dtype=bool)


def to_dense(fill, known):
    return fill.add_to(known.ties) @ np.eye(len(known.sampled))


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("extent", ["ss", "ss+sr"])
@pytest.mark.parametrize("model", ["cn", "ar", "nd"])
def test_density_imputation_matches_dense_formula(model, extent, directed):
    population, ties, y = build_small_case(directed=directed, weighted=True)
    known = population.known.restrict_to(extent)
    unknown = build_unobserved_mask(known)
    ties[unknown] = ties[~unknown].sum() / ((~unknown).sum() - len(ties))
    population = replace(population, known=known, fill=edge_imputation.impute_by_density(known))
    fit = fit_model(model, population, y[population.sample], strength=0.8)
    moments = dense.compute_moments(model, dense.normalize_rows(ties), population.design, 0.8)
    assert_matches(fit, dense.compute_blup(*moments, population.sample, y[population.sample]), population)


def test_logistic_imputation_matches_statsmodels():
    population, ties, _ = build_small_case(150, 60)
    known, x = population.known.restrict_to("ss+sr"), population.design[:, 1]
    i, j = np.triu_indices(150, 1)
    terms, unknown = (
        np.column_stack([np.ones(len(i)), x[i] + x[j], abs(x[i] - x[j])]),
        build_unobserved_mask(known)[i, j],
    )
    expected = sm.Logit(ties[i, j][~unknown], terms[~unknown]).fit(disp=False).predict(terms)
    imputed = to_dense(edge_imputation.impute_by_logistic_regression(known, x[:, None]), known)[i, j]
    assert_allclose(imputed, np.where(unknown, expected, ties[i, j]), rtol=1e-3, atol=1e-12)


def test_degree_imputations_reproduce_degrees():
    rng = np.random.default_rng(0)
    ties, x = generate_power_law(1000, 16, rng, follows_degree=True)
    degrees = ties.sum(axis=1)
    known = KnownTies(ties=ties, sampled=rng.random(1000) < 0.2, degrees=degrees).restrict_to("ss+sr")
    assert_allclose(
        edge_imputation.impute_by_known_degrees(known).add_to(known.ties).row_sums,
        degrees,
        rtol=0.01,
        atol=1e-9,
    )
    predicted = edge_imputation.impute_by_predicted_degrees(known, x[:, None]).add_to(known.ties).row_sums
    assert np.corrcoef(predicted, degrees)[0, 1] > 0.8
    assert predicted.mean() == pytest.approx(degrees.mean(), rel=0.3)


@pytest.mark.parametrize("directed", [False, True])
def test_imputation_variance_matches_simulated_networks(directed):
    rng = np.random.default_rng(0)
    population, *_ = build_small_case(200, 40, directed=directed)
    known = population.known.restrict_to("ss+sr")
    unknown, fill = (
        build_unobserved_mask(known),
        replace(edge_imputation.impute_by_density(known), rates=known.unknown_blocks * 0.1),
    )
    draws = [(rng.random(unknown.shape) < 0.1) & unknown for _ in range(600)]
    drawn = EdgeImputation.from_draws(
        tuple(csr_array(d if directed else np.triu(d) | np.triu(d).T, dtype=float) for d in draws)
    )
    influence, x = rng.normal(1, 1, (200, 1)) * population.unsampled, population.design[:, 1]
    analytic, simulated = (
        compute_imputation_variances(replace(population, known=known, fill=f), influence, x)
        for f in (fill, drawn)
    )
    assert analytic == pytest.approx(simulated, rel=0.25)


def test_calibration_covers_where_density_imputation_fails():
    rng = np.random.default_rng(0)
    outcomes = []
    for _ in range(150):
        ties, x = generate_power_law(600, 16, rng, follows_degree=True, homophily=True)
        y, sampled = generate_responses(ties, x, rng)["cn"], rng.permutation(600) < 100
        known = KnownTies(ties=ties, sampled=sampled).restrict_to("ss+sr")
        partial = SurveyPopulation(
            design=np.column_stack([np.ones(600), x]), sample=np.flatnonzero(sampled), known=known
        )
        default = select_models(partial, y[sampled])
        with_degrees = select_models(
            replace(partial, known=replace(known, degrees=ties.sum(axis=1))), y[sampled]
        )
        density = fit_model("cn", replace(partial, fill=edge_imputation.impute_by_density(known)), y[sampled])
        fits = default.fits[0], default.chosen, with_degrees.chosen, density
        outcomes.append([(fit.totals[0] - y.sum(), fit.compute_margins()[0]) for fit in fits])
    errors, margins = np.transpose(outcomes)
    coverage, squares = (np.abs(errors) < margins).mean(axis=1), (errors**2).mean(axis=1)
    assert coverage[:3].min() > 0.88
    assert coverage[3] < 0.3
    assert squares[1] < 1.1 * squares[0]
    assert squares[2] < 0.7 * squares[0]


@pytest.mark.parametrize("first_term", [0, 1], ids=["intercept", "no intercept"])
@pytest.mark.parametrize("with_degrees", [False, True])
def test_calibration_matches_full_network_total_on_regular_graph(with_degrees, first_term):
    population, _, y = build_small_case()
    population = replace(population, design=population.design[:, first_term:])
    ring = csr_array(np.roll(np.eye(70), 1, axis=1) + np.roll(np.eye(70), -1, axis=1))
    known = replace(population.known, ties=ring, degrees=np.full(70, 2.0) if with_degrees else None)
    complete, partial = (
        fit_model("cn", replace(population, known=known.restrict_to(extent)), y[population.sample])
        for extent in ("full", "ss+sr")
    )
    assert partial.totals[0] == pytest.approx(complete.totals[0], rel=1e-9)
    assert partial.totals[1:].sum() == pytest.approx(partial.totals[0])


@pytest.fixture
def survey():
    population, _, y = build_small_case(400, 80)
    return build_table(population, y), population.known


@pytest.mark.parametrize("extent", ["ss", "ss+sr"])
def test_partial_edge_list_raises_warning(survey, extent):
    table, known = survey
    ties = known.restrict_to(extent).ties
    inferred = estimate_survey(table, "y ~ x", ties)
    assert (inferred.network, "network_inferred" in get_warning_codes(inferred)) == (extent, True)
    assert inferred.estimates == estimate_survey(table, "y ~ x", known.ties, network=extent).estimates
    assert "network_looks_partial" in get_warning_codes(
        estimate_survey(table, "y ~ x", ties, network="full", model="cn")
    )


def test_ambiguous_or_wrong_extent_is_rejected(survey):
    table, known = survey
    surveyed = replace(known, sampled=known.sampled | (np.arange(400) % 10 == 0))
    with pytest.raises(InputError, match="far fewer listed ties"):
        estimate_survey(table, "y ~ x", surveyed.restrict_to("ss+sr").ties)
    assert estimate_survey(table, "y ~ x", known.ties, model="cn").network == "full"
    with pytest.raises(InputError, match='Pass `network="ss"`'):
        estimate_survey(table, "y ~ x", known.restrict_to("ss").ties, network="ss+sr")


@pytest.mark.parametrize("model", ["auto", "cn", "ar", "nd"])
def test_totals_use_no_imputation_by_default(survey, model):
    table, known = survey
    within_sample = estimate_survey(table, "y ~ x", known.ties, network="ss", model=model)
    assert "network_ignored" in get_warning_codes(within_sample)
    assert within_sample.estimates == estimate_survey(table, "y ~ x").estimates
    partial = estimate_survey(table, "y ~ x", known.ties, network="ss+sr", model=model)
    assert {row.model for row in partial.comparison if row.weight} <= {"standard", "cn"}
    assert partial.imputation == "calibration"
    assert "ties_unused" in get_warning_codes(partial)
    assert ("totals_without_fill" in get_warning_codes(partial)) == (model in ("ar", "nd"))


@pytest.mark.parametrize(
    "impute", ["density", "logistic", "known-degrees", "predicted-degrees", "ergm", "mcmc"]
)
def test_requested_imputation_widens_interval(survey, impute):
    table, known = survey
    table["k"] = known.ties.sum(axis=1)
    options = {"model": "cn", "degrees": "k"}
    complete = estimate_survey(table, "y ~ x", known.ties, **options).get("total")
    options["ergm_terms"] = "edges" if impute in ("ergm", "mcmc") else None
    result = estimate_survey(table, "y ~ x", known.ties, network="ss+sr", impute=impute, **options)
    assert (result.imputation, "fill_assumed" in get_warning_codes(result)) == (impute, True)
    assert complete.se < result.get("total").se
    assert 0 < abs(result.get("total").value - complete.value) < 4 * result.get("total").se
