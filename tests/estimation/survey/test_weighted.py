from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.sparse import csr_array

from adjustedwalk.estimation import estimate_survey
from adjustedwalk.estimation.errors import AdjustedWalkError
from adjustedwalk.estimation.regression.model_frame import ModelFrame
from adjustedwalk.estimation.survey.options import DesignColumns
from adjustedwalk.estimation.survey.weighted import assisted
from adjustedwalk.estimation.survey.weighted.sample import build_sample
from adjustedwalk.estimation.survey.weighted.variance import DomainVariance
from benchmarks.survey_designs import draw_stratified
from benchmarks.survey_networks import generate_power_law, generate_responses

from .cases import get_warning_codes

DESIGN = {"weights": "w", "strata": "stratum", "clusters": "cluster", "fpc": "count"}


@pytest.fixture
def sample():
    """Three strata with four clusters each, whose numbers repeat between strata."""
    rng, index = np.random.default_rng(0), np.arange(120)
    table = pd.DataFrame({"stratum": index // 40, "cluster": index % 4, "x": rng.normal(size=120)})
    return table.assign(
        y=10 + table.x + table.stratum + rng.normal(size=120),
        w=rng.uniform(2, 9, 120),
        count=10 * (table.stratum + 1),
        area=rng.choice(["a", "b", "c"], 120, p=[0.6, 0.3, 0.1]),
    )


def compute_dense_se(sample, influence):
    totals = pd.Series(np.asarray(influence)).groupby([sample.stratum, sample.cluster]).sum()
    return np.sqrt((totals.groupby("stratum").var() * 4 * (1 - 4 / np.array([10, 20, 30]))).sum())


def test_two_stage_variance_is_unbiased_over_all_samples():
    values = np.random.default_rng(0).lognormal(size=(3, 3))
    columns, totals, variances = DesignColumns(None, None, ("cluster", "member"), ("first", "second")), [], []
    pairs = list(combinations(range(3), 2))
    for clusters, first, second in product(pairs, repeat=3):
        table = pd.DataFrame(
            {"cluster": np.repeat(clusters, 2), "member": first + second, "first": 3, "second": 3}
        )
        design = build_sample(ModelFrame(table), columns, None)
        terms = design.weights * values[table.cluster, table.member]
        totals.append(terms.sum())
        variances.append(DomainVariance(design).compute_variances(terms)[0])
    assert (np.mean(totals), np.mean(variances)) == pytest.approx((values.sum(), np.var(totals)))


def test_domain_estimates_match_dense_linearization(sample):
    result = estimate_survey(sample, "y ~ 1", domain="area", **DESIGN)
    for group in (None, "a", "c"):
        weights = sample.w * ((sample.area == group) | (group is None))
        mean, total = result.get("mean", group), result.get("total", group)
        assert (total.value, total.se) == pytest.approx(
            (weights @ sample.y, compute_dense_se(sample, weights * sample.y))
        )
        assert mean.value == pytest.approx(total.value / weights.sum())
        assert mean.se == pytest.approx(
            compute_dense_se(sample, weights * (sample.y - mean.value) / weights.sum())
        )


def test_calibrated_domain_total_matches_dense_greg(sample):
    result = estimate_survey(sample, "y ~ x", domain="area", size=700, totals={"x": 70}, **DESIGN)
    matrix, weights = np.column_stack([np.ones(120), sample.x]), sample.w.to_numpy()
    projection = np.linalg.solve(matrix.T * weights @ matrix, matrix.T * weights)
    calibrated, values = (
        weights + ([700, 70] - weights @ matrix) @ projection,
        sample.y * (sample.area == "b"),
    )
    expected = (
        calibrated @ values,
        compute_dense_se(sample, calibrated * (values - matrix @ projection @ values)),
    )
    assert (result.get("total", "b").value, result.get("total", "b").se) == pytest.approx(expected)


def test_coefficients_match_cluster_robust_weighted_least_squares(sample):
    result = estimate_survey(sample, "y ~ x", weights="w", clusters="cluster")
    covariance = {"groups": sample.cluster, "use_correction": False}
    expected = smf.wls("y ~ x", sample, weights=sample.w).fit(cov_type="cluster", cov_kwds=covariance)
    slope = result.parameter("x")
    assert (slope.value, slope.se) == pytest.approx((expected.params.x, expected.bse.x * (4 / 3) ** 0.5))


def test_table_of_everyone_gives_the_estimates_of_its_respondents(sample):
    everyone = pd.concat([sample, pd.DataFrame({"area": ["a"] * 540})], ignore_index=True)
    expected, actual = (
        estimate_survey(table, "y ~ 1", domain="area", **DESIGN) for table in (sample, everyone)
    )
    assert actual.estimates == expected.estimates


def test_strata_of_a_complete_table_determine_weights_and_corrections():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"stratum": np.arange(300) < 60, "y": rng.normal(size=300)})
    rows, sizes = draw_stratified(table.stratum, {True: 30, False: 20}, rng)
    expected = estimate_survey(
        table.iloc[rows].assign(count=sizes), "y ~ 1", strata="stratum", fpc="count"
    ).get("total")
    actual = estimate_survey(table.assign(y=table.y.iloc[rows]), "y ~ 1", strata="stratum").get("total")
    assert (actual.value, actual.se) == pytest.approx((expected.value, expected.se))


def test_size_alone_gives_the_simple_random_sampling_formula(sample):
    total = estimate_survey(sample, "y ~ 1", size=600).get("total")
    assert (total.value, total.se) == pytest.approx((600 * sample.y.mean(), 600 * sample.y.sem() * 0.8**0.5))


def test_missing_responses_keep_their_clusters_in_the_variance(sample):
    missing = sample.assign(y=sample.y.mask((sample.cluster == 0) & (sample.stratum == 1)))
    result = estimate_survey(missing, "y ~ 1", **DESIGN)
    assert result.get("total").se == pytest.approx(compute_dense_se(sample, sample.w * missing.y.fillna(0)))
    assert "missing_responses" in get_warning_codes(result)
    assert "who have a value" in result.population


def test_relative_weights_give_a_mean_and_no_total(sample):
    result = estimate_survey(sample.assign(w=sample.w / sample.w.mean()), "y ~ 1", weights="w")
    assert [estimate.quantity for estimate in result] == ["mean"]
    assert result.get("mean").value == pytest.approx(np.average(sample.y, weights=sample.w))


def test_domain_within_one_cluster_has_no_interval(sample):
    sample.loc[[0, 4, 8], "area"] = "single"
    mean = estimate_survey(sample, "y ~ 1", domain="area", **DESIGN).get("mean", "single")
    assert (mean.value is not None, mean.se, mean.high) == (True, None, None)


def test_domain_without_events_has_a_positive_upper_limit(sample):
    answers = np.where((sample.y > 11) & (sample.area != "c"), "Yes", "no")
    result = estimate_survey(sample.assign(y=answers), "y ~ 1", weights="w", domain="area")
    assert result.get("mean").value == pytest.approx(np.average(answers == "Yes", weights=sample.w))
    assert (result.get("mean", "c").low, result.get("total", "c").low) == (0, 0)
    assert 0.15 < result.get("mean", "c").high < 0.5 < result.get("total", "c").high


@pytest.mark.parametrize(
    ("change", "options", "code"),
    [
        (lambda table: {"w": table.w.mask(table.index == 3)}, {}, "missing_weight"),
        (lambda table: {"w": table.w.mask(table.index == 3, -2)}, {}, "invalid_weight"),
        (lambda table: {"w": 1 / table.w}, {}, "probabilities_as_weights"),
        (lambda table: {"count": 3}, {}, "invalid_fpc"),
        (lambda table: {"count": 50 + table.cluster}, {}, "invalid_fpc"),
        (lambda table: {"cluster": table.cluster * table.stratum}, {}, "single_cluster_per_stratum"),
        (lambda table: {"y": ["Yes", "No", "No", "Maybe"] * 30}, {}, "invalid_answer"),
        (lambda table: {}, {"family": "binomial"}, "response_not_binary"),
        (lambda table: {}, {"levels": "area"}, "respondents_only"),
        (lambda table: {}, {"size": 50}, "out_of_range"),
        (lambda table: {}, {"means": {"x": 0.1}}, "unknown_term"),
    ],
)
def test_invalid_designs_are_rejected(sample, change, options, code):
    with pytest.raises(AdjustedWalkError) as caught:
        estimate_survey(sample.assign(**change(sample)), "y ~ 1", **DESIGN, **options)
    assert caught.value.code == code


def test_strata_without_sampling_rates_are_refused(sample):
    for table, message in ((sample, "are unknown"), (sample.assign(y=sample.y[:100]), "`size=120`")):
        with pytest.raises(AdjustedWalkError, match=message):
            estimate_survey(table, "y ~ 1", strata="stratum")


def draw_informative_table(x, y, rng):
    """The half with the higher responses is sampled at five times the rate of the other."""
    strata = y > np.median(y)
    rows, _ = draw_stratified(strata, {True: 250, False: 50}, rng)
    return pd.DataFrame({"y": pd.Series(y).iloc[rows], "x": pd.Series(x), "stratum": strata})


@pytest.mark.parametrize(
    ("truth", "options"), [("cn", {}), ("ar", {}), ("cn", {"network": "ss+sr", "degrees": "degree"})]
)
def test_network_models_reduce_the_variance_under_informative_sampling(truth, options):
    rng = np.random.default_rng(2)
    ties, x = generate_power_law(1500, 30, rng, homophily=True)
    y = generate_responses(ties, x, rng)[truth]
    table = draw_informative_table(x, y, rng).assign(degree=ties.sum(axis=1))
    result = estimate_survey(table, "y ~ x", ties, strata="stratum", model=truth, **options)
    assert (result.model, result.gain > 1.5) == (truth, True)
    assert result.get("mean").value == pytest.approx(y.mean(), abs=3 * result.get("mean").se)
    if truth == "ar":
        assert result.parameter("lambda").value == pytest.approx(0.5, abs=3 * result.parameter("lambda").se)


@pytest.mark.parametrize("truth", ["cn", "ar"])
def test_imputed_ties_take_the_weights_and_add_their_variance(truth, monkeypatch):
    rng = np.random.default_rng(5)
    upper, x = np.triu(rng.random((1500, 1500)) < 0.005, 1), rng.integers(1, 10, 1500) * 1.0
    ties = csr_array(1.0 * (upper + upper.T))
    y = generate_responses(ties, x, rng)[truth]
    options = {"strata": "stratum", "model": truth, "network": "ss+sr", "impute": "density"}
    table = draw_informative_table(x, y, rng)
    result = estimate_survey(table, "y ~ x", ties, **options)
    mean = result.get("mean")
    assert (result.imputation, result.gain > 1.5) == ("density", True)
    assert "fill_assumed" in get_warning_codes(result)
    assert mean.value == pytest.approx(y.mean(), abs=3 * mean.se)
    monkeypatch.setattr(assisted, "_compute_imputation_variances", lambda *_: 0.0)
    assert estimate_survey(table, "y ~ x", ties, **options).get("mean").se < 0.98 * mean.se


def test_known_means_may_name_the_reference_category(sample):
    shares = {"area[a]": 0.5, "area[b]": 0.3, "area[c]": 0.2}
    subsets = [shares, *({term: shares[term] for term in pair} for pair in combinations(shares, 2))]
    means = [estimate_survey(sample, "y ~ area", means=each, **DESIGN).get("mean") for each in subsets]
    expected = sample.groupby("area").apply(lambda rows: np.average(rows.y, weights=rows.w)) @ [0.5, 0.3, 0.2]
    np.testing.assert_allclose([(each.value, each.se) for each in means], [(expected, means[-1].se)] * 4)
    with pytest.raises(AdjustedWalkError, match="No weights reproduce"):
        estimate_survey(sample, "y ~ area", means=shares | {"area[a]": 0.6}, **DESIGN)


def test_calibration_to_a_distant_mean_warns_of_negative_weights(sample):
    for mean, is_expected in ((0.1, False), (1.5, True)):
        result = estimate_survey(sample, "y ~ x", means={"x": mean}, **DESIGN)
        assert ("negative_weights" in get_warning_codes(result)) == is_expected


@pytest.mark.parametrize("model", ["nd", "multilevel"])
def test_shared_errors_reduce_the_variance_only_where_they_exist(model):
    rng, units = np.random.default_rng(3), np.arange(1500) // 30
    ties, x = np.kron(np.eye(50), 1 - np.eye(30)), rng.normal(size=1500)
    for deviation in (2, 0):
        y = x + rng.normal(size=1500) + deviation * rng.normal(size=50)[units]
        table = pd.DataFrame({"y": np.where(rng.permutation(1500) < 300, y, np.nan), "x": x, "unit": units})
        result = estimate_survey(table, "y ~ x", ties, size=1500, levels="unit", model=model)
        assert result.gain > 2 if deviation else result.gain < 1.05
        assert result.get("mean").value == pytest.approx(y.mean(), abs=3 * result.get("mean").se)


def test_nominations_are_refused_under_weights():
    rng = np.random.default_rng(4)
    x, sampled = rng.normal(size=600), np.arange(600) < 150
    nominations = (rng.random((600, 600)) < 0.03 * (x > 0)) * sampled[:, None]
    ties = 1.0 * ((nominations + nominations.T) > 0)
    y = np.where(sampled, x + rng.normal(size=600), np.nan)
    with pytest.raises(AdjustedWalkError, match="nominations"):
        estimate_survey(pd.DataFrame({"x": x, "y": y}), "y ~ x", ties, size=600)
