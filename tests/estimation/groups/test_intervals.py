"""Interval widths against closed forms. Each adjustment has a case that fails if it is changed."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

from adjustedwalk.estimation.groups.descriptives import describe_accounts
from adjustedwalk.estimation.groups.estimate import estimate_groups
from adjustedwalk.estimation.inference.intervals import IntervalEstimator
from adjustedwalk.estimation.inference.linearization import LinearizedEstimate
from adjustedwalk.estimation.inference.variance import VarianceEstimator
from adjustedwalk.estimation.labels.sampling import draw_labels

from .known_network import KnownNetwork

T_9, Z = 2.262157, 1.959964
ESTIMATOR = IntervalEstimator(
    variance_estimator=VarianceEstimator(
        design_factors=np.array([1.0, -1, 0]),
        label_factors=np.array([0.0, 0, 1]),
        covariance_terms=slice(1, 2),
    ),
    degrees_of_freedom=9,
    effective_steps=np.inf,
    observation_weight=0,
    observation_count=100,
    is_exact=False,
    method="design",
    level=0.95,
)
NETWORK = KnownNetwork.generate(900)
DESIGN = NETWORK.sample_walk(600)


def make_linearized(value, design=0.0, covariance=0.0, labels=0.0):
    return LinearizedEstimate(np.array([value, design, covariance, labels]))


@pytest.mark.parametrize(("level", "quantile"), [(0.9, 1.833113), (0.95, T_9), (0.99, 3.249836)])
def test_unbounded_interval_uses_t_quantile(level, quantile):
    result = replace(ESTIMATOR, level=level).estimate("mean", make_linearized(5, design=2), None)
    assert (result.se, result.low, result.high) == pytest.approx((2, 5 - 2 * quantile, 5 + 2 * quantile))


def test_degrees_of_freedom_follow_satterthwaite():
    result = ESTIMATOR.estimate("mean", make_linearized(0, design=4, labels=3), None)
    assert result.high == pytest.approx(5 * stats.t.ppf(0.975, 25**2 / (16**2 / 9 + 9**2 / 2)))
    assert result.label_variance == pytest.approx(9 / 25)


def test_one_dominant_label_has_five_degrees_of_freedom():
    assert ESTIMATOR.estimate("mean", make_linearized(0, labels=1), None).high == pytest.approx(2.570582)


@pytest.mark.parametrize(("effective_steps", "inflation"), [(500, 1.01), (50, 2), (10, 4)])
def test_slow_mixing_inflates_design_variance_only(effective_steps, inflation):
    estimator = replace(ESTIMATOR, effective_steps=effective_steps)
    result = estimator.estimate("mean", make_linearized(0, design=1, labels=1), None)
    assert result.se**2 == pytest.approx(inflation + 1)


def test_negative_covariance_is_ignored():
    assert ESTIMATOR.estimate("mean", make_linearized(0, design=2, covariance=1), None).se == 2


def test_logit_interval_extends_shorter_side_by_quarter():
    result, margin = ESTIMATOR.estimate("share", make_linearized(0.1, design=0.02)), 0.02 * T_9
    low, high = special.expit(special.logit(0.1) + np.array([-margin, margin]) / 0.09)
    assert (result.low, result.high) == pytest.approx((0.75 * low + 0.25 * (0.1 - margin), high))


def test_share_error_is_at_least_one_label():
    estimator, linearized = replace(ESTIMATOR, label_weight=0.01), make_linearized(0.5, labels=0.001)
    assert estimator.estimate("share", linearized).se == pytest.approx(0.01)
    assert estimator.estimate("tie_share", linearized).se == pytest.approx(0.001)


@pytest.mark.parametrize("count", [0, 3, 8, 30])
def test_rare_share_has_the_poisson_likelihood_ratio_interval(count):
    weight, variance_estimator = (
        0.002,
        VarianceEstimator(
            design_factors=np.zeros(count), label_factors=np.ones(count), covariance_terms=slice(0)
        ),
    )
    estimator = replace(ESTIMATOR, variance_estimator=variance_estimator, label_weight=weight)
    share = LinearizedEstimate.from_errors(count * weight, np.full(count, weight))
    result, complement = estimator.estimate("share", share), estimator.estimate("share", 1 - share)
    means = np.linspace(1e-9, 50, 50_001)
    accepted = means[2 * special.kl_div(count, means) <= Z**2] * weight
    assert (result.low, result.high) == pytest.approx(accepted[[0, -1]], abs=0.2 * weight)
    assert (1 - complement.high, 1 - complement.low) == pytest.approx((result.low, result.high))


def test_proportion_error_is_at_least_one_observation():
    assert replace(ESTIMATOR, observation_weight=0.01).estimate("share", make_linearized(0.5)).se == 0.005


def test_model_variance_sets_floor():
    result = ESTIMATOR.estimate("mean", make_linearized(0), None, model_design_variance=1)
    assert (result.se**2, result.high) == pytest.approx((0.7, Z * 0.7**0.5))


@pytest.mark.parametrize(("level", "quantile"), [(0.9, 1.833113), (0.95, T_9)])
def test_plain_walk_interval_matches_batch_means(level, quantile):
    result = estimate_groups(DESIGN, NETWORK.label_all(), None, plain=True, level=level)
    nodes = DESIGN.walk.account[DESIGN.kept]
    weight, is_member = 1 / NETWORK.degree[nodes], NETWORK.group[nodes]
    share = np.average(is_member, weights=weight)
    batch_errors = (weight * (is_member - share)).reshape(10, -1).sum(axis=1) / weight.sum()
    inflation = 1 + (50 / result.details["diagnostics"]["effective_steps"]) ** 2
    se = np.sqrt(10 * batch_errors.var(ddof=1) * inflation)
    high = special.expit(special.logit(share) + quantile * se / (share * (1 - share)))
    estimate = result.get("share", "b")
    assert (estimate.value, estimate.se, estimate.high) == pytest.approx((share, se, high))


def test_every_interval_is_as_wide_as_its_level_requires():
    study = DESIGN, NETWORK.label_queue(draw_labels(DESIGN, 300)), NETWORK.simulate_scores()
    groups = estimate_groups(*study, size=True, compare=("a", "b"))
    described = describe_accounts(*study, columns={"index": np.arange(900)}, compare=("a", "b"))
    size = groups.get("size")
    assert np.log(size.high / size.value) == pytest.approx(T_9 * size.se / size.value)
    # The size's lower bound is clipped to the number of observed nodes.
    for each in {*groups, *described} - {size}:
        assert 0.97 * Z < (each.high - each.low) / 2 / each.se < 1.05 * T_9, each
