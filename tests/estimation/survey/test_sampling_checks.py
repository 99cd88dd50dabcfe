"""Samples that are not simple random samples of a normal response."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from adjustedwalk.estimation import InputError, NotEnoughDataError, estimate_survey
from adjustedwalk.estimation.inference.skewness import compute_skewed_limits, estimate_sum_skewness

from .cases import build_small_case, build_table, get_warning_codes


def generate_stratified(effect, seed=0):
    rng = np.random.default_rng(seed)
    is_large = np.arange(3000) < 300
    probability, y = np.where(is_large, 0.5, 0.05), effect * is_large + rng.normal(size=3000)
    sampled = rng.random(3000) < probability
    table = pd.DataFrame(
        {
            "y": np.where(sampled, y, np.nan),
            "x": rng.normal(size=3000),
            "stratum": np.where(is_large, "large", "small"),
            "turnover": rng.random(3000) + is_large,
            "weight": np.where(sampled, 1 / probability, np.nan),
            "probability": np.where(sampled, probability, np.nan),
        }
    )
    return table, y.mean()


def generate_clustered(clusters_per_stratum):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"stratum": np.repeat(list("abcde"), 400), "cluster": np.arange(2000) // 40})
    y = pd.Series(3 * rng.normal(size=50)[table.cluster] + rng.normal(size=2000))
    return table.assign(y=y.where(table.cluster % 10 < clusters_per_stratum))


@pytest.mark.parametrize("column", ["stratum", "turnover", "weight", "probability"])
def test_omitted_design_column_is_rejected(column):
    table, _ = generate_stratified(effect=3)
    with pytest.raises(InputError) as raised:
        estimate_survey(table[["y", "x", column]], "y ~ x")
    assert (raised.value.code, raised.value.value) == ("unequal_sampling_rates", column)


def test_stratum_in_formula_explains_other_design_columns():
    table, truth = generate_stratified(effect=3)
    result = estimate_survey(table, "y ~ x + stratum")
    assert not result.warnings
    assert result.get("mean").low < truth < result.get("mean").high


@pytest.mark.parametrize("column", ["stratum", "weight"])
def test_design_column_without_significant_effect_widens_interval(column):
    table, _ = generate_stratified(effect=0.2)
    result, plain = (estimate_survey(table[["y", "x", *extra]], "y ~ x") for extra in ([column], []))
    assert get_warning_codes(result) == {"unequal_sampling_rates"}
    assert result.get("mean").value == plain.get("mean").value
    assert result.get("mean").se > plain.get("mean").se


def test_body_weight_and_response_flags_are_not_design_columns():
    table = build_table(*build_small_case(400, 100)[::2])
    extended = table.assign(
        weight=70 + table.y, answered=table.y.notna(), mode=table.region.where(table.y > 0)
    )
    assert estimate_survey(extended, "y ~ x").estimates == estimate_survey(table, "y ~ x").estimates


def test_undeclared_clusters_are_rejected():
    with pytest.raises(InputError, match=r"levels=\['cluster'\]"):
        estimate_survey(generate_clustered(2), "y ~ stratum")


@pytest.mark.parametrize("options", [{"formula": "y ~ stratum"}, {"formula": "y ~ 1", "domain": "stratum"}])
def test_single_cluster_per_stratum_is_rejected(options):
    with pytest.raises(NotEnoughDataError) as raised:
        estimate_survey(generate_clustered(1), levels=["cluster"], **options)
    assert raised.value.code == "single_cluster_per_stratum"


@pytest.mark.parametrize("model", ["auto", "standard", "multilevel"])
def test_two_clusters_per_stratum_match_stratified_cluster_interval(model):
    table = generate_clustered(2)
    cluster_means = table.dropna().groupby(["stratum", "cluster"]).y.mean()
    se = np.sqrt(cluster_means.groupby("stratum").var().sum() / 2 * (1 - 2 / 10)) / 5
    mean = estimate_survey(table, "y ~ stratum", levels=["cluster"], model=model).get("mean")
    assert mean.se == pytest.approx(se, rel=0.02)
    assert (mean.high - mean.low) / 2 == pytest.approx(stats.t(5).ppf(0.975) * se, rel=0.06)


def test_respondents_only_table_requires_census():
    table = generate_stratified(effect=0)[0].dropna()
    with pytest.raises(InputError) as raised:
        estimate_survey(table, "y ~ x")
    assert raised.value.code == "respondents_only"
    result = estimate_survey(table, "y ~ x", census=True)
    assert (result.get("total").value, result.get("total").se) == pytest.approx((table.y.sum(), 0))
    assert get_warning_codes(result) == {"census"}


def test_symmetrized_nominations_are_rejected():
    rng = np.random.default_rng(0)
    x, ties = rng.normal(size=1000), np.zeros((1000, 1000))
    ties[np.arange(100)[:, None], rng.choice(1000, (100, 5), p=np.exp(x) / np.exp(x).sum())] = 1
    table = pd.DataFrame({"x": x, "y": np.where(np.arange(1000) < 100, rng.normal(size=1000), np.nan)})
    with pytest.raises(InputError, match="partners have higher 'x'"):
        estimate_survey(table, "y ~ x", np.maximum(ties, ties.T))


def test_unidentified_model_is_left_out_of_average():
    population, ties, y = build_small_case()
    assert "model_left_out" in get_warning_codes(estimate_survey(build_table(population, y), "y ~ 1", ties))


@pytest.mark.parametrize("level", [0.9, 0.95])
def test_symmetric_response_gets_t_interval(level):
    y = np.append(stats.norm.ppf((np.arange(400) + 0.5) / 400), np.full(3600, np.nan))
    mean = estimate_survey(pd.DataFrame({"y": y}), "y ~ 1", level=level).get("mean")
    margin = stats.t(399).ppf((1 + level) / 2) * np.nanstd(y, ddof=1) * (1 / 400 - 1 / 4000) ** 0.5
    assert (mean.low, mean.high) == pytest.approx((-margin, margin), rel=0.01)


def test_sum_skewness_matches_explicit_jackknife():
    terms = np.random.default_rng(0).lognormal(size=40)
    replicates = np.array([stats.skew(np.delete(terms, index)) for index in range(40)]) / 40**0.5
    expected = 40 * stats.skew(terms) / 40**0.5 - 39 * replicates.mean() + (39 * replicates.var()) ** 0.5
    assert (estimate_sum_skewness(terms), estimate_sum_skewness(-terms)) == pytest.approx(
        (expected, -expected)
    )


def test_skewed_limit_inverts_hall_transformation():
    low, high = compute_skewed_limits(0, 1, 2, 0.2)
    assert (low, -high + 0.2 * high**2 / 3 - 0.04 * high**3 / 27 + 0.2 / 6) == pytest.approx((-2, -2))
    assert compute_skewed_limits(0, 1, 2, -0.2) == (-high, -low)


@pytest.mark.parametrize("sign", [1, -1])
def test_interval_covers_lognormal_mean(sign):
    y = pd.Series(sign * np.random.default_rng(0).lognormal(0, 2, 5000))
    means = [
        estimate_survey(pd.DataFrame({"y": y.sample(200, random_state=seed)}, y.index), "y ~ 1").get("mean")
        for seed in range(100)
    ]
    assert np.mean([mean.low < y.mean() < mean.high for mean in means]) >= 0.88
