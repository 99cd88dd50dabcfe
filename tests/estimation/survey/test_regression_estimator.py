"""The replicate fits of the regression estimator, against one least-squares solution for each replicate."""

import numpy as np

from adjustedwalk.estimation.inference.weights import ReplicateWeights
from adjustedwalk.estimation.survey.regression_estimator import RegressionEstimator


def test_replicate_coefficients_match_lstsq_with_a_timestamp_and_a_dropped_category():
    generator, group = np.random.default_rng(0), np.arange(200) % 10
    is_rare = (group == 3) & (np.arange(200) < 50)
    timestamp = 1.7e12 + 1e7 * generator.normal(size=200)
    matrix = np.column_stack([np.ones(200), timestamp, is_rare])
    response = timestamp / 1e7 + 2 * is_rare + generator.normal(size=200)
    weights = generator.lognormal(0, 2, 200) * (group != np.arange(-1, 10)[:, None])
    weights /= weights.sum(axis=1, keepdims=True)
    replicates = ReplicateWeights(weights=weights, scale=1.0, error_factors=np.ones(10))

    estimator = RegressionEstimator(replicates, matrix, response, np.ones(200, dtype=bool))
    result = estimator.estimate_coefficients(matrix)

    scale = matrix.max(axis=0)
    expected = np.array(
        [np.linalg.lstsq(matrix / scale * root[:, None], response * root)[0] / scale for root in weights**0.5]
    )
    np.testing.assert_allclose(result.value, expected[0], rtol=1e-6)
    np.testing.assert_allclose(result.errors[:, :10], (expected[0] - expected[1:]).T, rtol=1e-3)
