"""The independence test against Pearson's, and the ranges of a numeric column."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency

from adjustedwalk.estimation.groups.categories import encode_categories
from adjustedwalk.estimation.inference.independence import compute_independence_test
from adjustedwalk.estimation.inference.intervals import IntervalEstimator
from adjustedwalk.estimation.inference.linearization import LinearizedEstimate
from adjustedwalk.estimation.inference.variance import VarianceEstimator

from .known_network import KnownNetwork


@pytest.mark.parametrize("design_effect", [1, 4])
def test_independence_test_is_pearsons_scaled_by_the_design_effect(design_effect):
    counts = np.array([[310, 205, 490], [280, 230, 485]])
    errors = np.repeat(np.eye(6), counts.ravel(), axis=1).reshape(2, 3, -1)
    factors = np.full(counts.sum(), float(design_effect))
    intervals = IntervalEstimator(
        variance_estimator=VarianceEstimator(
            design_factors=factors, label_factors=0 * factors, covariance_terms=slice(0)
        ),
        degrees_of_freedom=counts.sum(),
        effective_steps=np.inf,
        observation_weight=0,
        observation_count=counts.sum(),
        is_exact=False,
        method="design",
        level=0.95,
    )
    result = compute_independence_test(LinearizedEstimate.from_errors(1.0 * counts, errors), intervals)
    expected = chi2_contingency(counts / design_effect)
    assert result["numerator_df"] == pytest.approx(expected.dof, abs=0.02)
    assert result["p_value"] == pytest.approx(expected.pvalue, abs=0.01)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0, 1, 2.5], ["0", "1", "2.5"]),
        ([0] * 90 + list(range(1, 11)), ["under 1", "1 or more"]),
        (range(2008, 2031), ["under 2013", "2013 to under 2019", "2019 to under 2024", "2024 or more"]),
    ],
)
def test_numbers_are_split_into_nonempty_ranges(values, expected):
    design = KnownNetwork.generate(200).sample_walk(3000).select_frame()
    column = pd.Series(np.resize(list(values), 200))
    categories = encode_categories(design, "x", column, np.ones(200, dtype=bool))
    assert list(categories.names) == expected
    assert np.bincount(categories.codes, minlength=len(expected)).all()
