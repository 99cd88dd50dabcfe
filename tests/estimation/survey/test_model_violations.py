"""Populations that violate the assumptions of the textbook models."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from statsmodels.stats.proportion import proportion_confint

from adjustedwalk.estimation import estimate_survey
from adjustedwalk.estimation.survey.models import fit_model, likelihood
from benchmarks.survey_dense import normalize_rows

from .cases import build_small_case, get_warning_codes


def measure_coverage(draw, runs=150):
    """Return the coverage of the population mean and of the domain means."""
    rng, covered = np.random.default_rng(0), {True: [], False: []}
    for _ in range(runs):
        table, sampled, options = draw(rng)
        truth = {None: table.y.mean(), **table.groupby(table.d.astype(str)).y.mean()}
        for each in estimate_survey(table.assign(y=table.y.where(sampled)), domain="d", **options):
            if each.quantity == "mean":
                covered[each.group is None].append(each.low <= truth[each.group] <= each.high)
    return np.mean(covered[True]), np.mean(covered[False])


def generate_grouped_table(rng, groups, size=1000):
    d, x = np.arange(size) % groups, rng.normal(size=size)
    return pd.DataFrame({"d": d, "x": x, "y": x + 0.7 * rng.normal(size=groups)[d] + rng.normal(size=size)})


def generate_ties(rng, size, isolates=0):
    tied = np.triu(rng.random((size, size)) < 10 / size, 1)
    tied[:isolates] = False
    return csr_array(tied | tied.T, dtype=float)


def average_over_ties(ties, x):
    return ties @ x / np.maximum(ties.sum(axis=1), 1)


@pytest.mark.parametrize("groups", [4, 40])
def test_intervals_cover_domains_omitted_from_formula(groups):
    coverages = measure_coverage(
        lambda rng: (generate_grouped_table(rng, groups), rng.permutation(1000) < 120, {"formula": "y ~ x"})
    )
    assert min(coverages) > 0.9


def test_empty_domain_is_withheld_unless_in_levels():
    table = generate_grouped_table(np.random.default_rng(0), 8)
    table["y"] = table.y.where((table.index < 200) & (table.d > 0))
    result = estimate_survey(table, "y ~ x", domain="d")
    assert (result.get("mean", "0").value, get_warning_codes(result)) == (None, {"domain_without_responses"})
    assert result.get("total", "3").value == pytest.approx(result.predictions.prediction[table.d == 3].sum())
    result = estimate_survey(table, "y ~ x", domain="d", levels="d")
    assert result.get("mean", "0").se > 2 * result.get("mean", "1").se
    assert sum(result.get("total", str(d)).value for d in range(8)) == pytest.approx(
        result.get("total").value
    )


def test_many_domains_are_pooled_unless_in_formula():
    table = generate_grouped_table(np.random.default_rng(0), 40)
    table["y"] = table.y.where(table.index < 200)
    assert get_warning_codes(estimate_survey(table, "y ~ x", domain="d")) == {"domains_pooled"}
    assert not get_warning_codes(estimate_survey(table, "y ~ x + C(d)", domain="d"))


def test_intervals_cover_heteroscedastic_strata():
    def draw(rng):
        small = np.arange(2000) < 300
        table = pd.DataFrame({"d": small, "y": rng.normal(size=2000) * np.where(small, 1, 5)})
        return table, rng.random(2000) < np.where(small, 0.5, 0.02), {"formula": "y ~ d"}

    assert min(measure_coverage(draw)) > 0.9


def test_network_model_covers_clustered_sample():
    def draw(rng):
        table, ties = generate_grouped_table(rng, 40, 600), generate_ties(rng, 600)
        table["y"] += 6 * average_over_ties(ties, table.x)
        options = {"formula": "y ~ x", "ties": ties, "levels": "d", "model": "cn"}
        return table, (table.d < 10) & (rng.random(600) < 0.8), options

    assert min(measure_coverage(draw)) > 0.88


@pytest.mark.parametrize("isolate_response_count", [0, 4], ids=["no isolate answers", "some do"])
@pytest.mark.parametrize(
    "options", [{}, {"model": "cn"}, {"model": "ar"}, {"network": "ss+sr", "degrees": "k"}], ids=str
)
def test_estimate_with_isolates_is_location_invariant(options, isolate_response_count):
    rng = np.random.default_rng(0)
    ties, x = generate_ties(rng, 500, isolates=10), rng.normal(size=500)
    y = x + 3 * average_over_ties(ties, x) + rng.normal(size=500)
    sampled = (np.arange(500) >= 400) | (np.arange(500) < isolate_response_count)
    table = pd.DataFrame({"x": x, "y": np.where(sampled, y, np.nan), "k": ties.sum(axis=1)})
    original, shifted = (
        estimate_survey(people, "y ~ x", ties, **options).get("mean")
        for people in (table, table.assign(x=x + 1980, y=table.y + 170))
    )
    assert shifted.value - 170 == pytest.approx(original.value, abs=0.01 * original.se)
    assert abs(original.value - y.mean()) < 3 * original.se


@pytest.mark.parametrize("options", [{"model": "ar"}, {"network": "ss+sr", "degrees": "k"}], ids=str)
def test_interval_covers_unsampled_isolates_under_ar(options):
    rng = np.random.default_rng(0)
    ties, x = generate_ties(rng, 500, isolates=6), rng.integers(1, 10, 500)
    y = np.linalg.solve(np.eye(500) - 0.5 * normalize_rows(ties.toarray()), 40 + 5 * x + rng.normal(size=500))
    table = pd.DataFrame({"x": x, "y": np.where(np.arange(500) >= 400, y, np.nan)})
    mean = estimate_survey(table.assign(k=ties.sum(axis=1)), "y ~ x", ties, **options).get("mean")
    assert mean.low < y.mean() < mean.high


def test_trace_estimates_include_self_ties(monkeypatch):
    population, _, y = build_small_case(500, 500)
    population = replace(population, self_tied=np.arange(500) < 250)
    exact = fit_model("ar", population, y, strength=0.5).log_likelihood
    monkeypatch.setattr(likelihood, "_MAX_EIGENVALUE_SIZE", 0)
    assert fit_model("ar", replace(population), y, strength=0.5).log_likelihood == pytest.approx(exact, abs=1)


def test_rare_binary_response_gets_wilson_interval():
    y = np.full(200_000, np.nan)
    y[:1000] = np.arange(1000) < 2
    mean = estimate_survey(pd.DataFrame({"y": y}), "y ~ 1").get("mean")
    assert (mean.low, mean.high) == pytest.approx(proportion_confint(2, 1000, method="wilson"), rel=0.01)


def test_proportion_stays_within_feasible_bounds():
    table = generate_grouped_table(np.random.default_rng(0), 3)
    table["y"] = ((table.x > 0) & (table.d == 1) | (table.d == 2)).astype(float).where(table.index < 150)
    result = estimate_survey(table, "y ~ x", domain="d")
    all_zero, all_one = result.get("mean", "0"), result.get("mean", "2")
    assert 0 <= all_zero.low <= all_zero.value < 0.05 < all_zero.high
    assert all_one.low < 0.95 < all_one.value <= all_one.high <= 1
