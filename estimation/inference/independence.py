"""A test of independence for a two-way table from a complex sample.

Rao and Scott (1984), second-order correction, with the F reference of Thomas and Rao (1987).
"""

import numpy as np
from scipy.special import fdtrc

from ..results import IndependenceTest
from .adjustments import ADJUSTMENTS
from .intervals import IntervalEstimator
from .linearization import LinearizedEstimate


def compute_independence_test(
    totals: LinearizedEstimate, intervals: IntervalEstimator
) -> IndependenceTest | None:
    """Test the table `totals`, of shape (rows, columns). Returns None if a margin or the variance is 0."""
    cells = totals / totals.sum()
    rows, columns = (LinearizedEstimate(cells.terms.sum(axis=axis, keepdims=True)) for axis in (1, 0))
    if min(totals.value.shape) < 2 or not min(rows.value.min(), columns.value.min()) > 0:
        return None
    expected = rows.value * columns.value
    expected_errors = rows.errors * columns.value[..., None] + columns.errors * rows.value[..., None]
    errors = ((cells.errors - expected_errors) / np.sqrt(expected)[..., None]).reshape(expected.size, -1)
    # Pearson's statistic is a sum of chi-squares, weighted by the eigenvalues of the residuals' covariance.
    estimator = intervals.variance_estimator
    trace = estimator.decompose_variance(np.linalg.norm(errors, axis=0))
    design, labels = ADJUSTMENTS.adjust_variances(trace, intervals.effective_steps)
    if not design + labels > 1e-14:
        return None
    factors = estimator.label_factors + estimator.design_factors * (
        design / trace.design if trace.design > 0 else 0
    )
    eigenvalues = np.maximum(np.linalg.eigvalsh((errors * factors) @ errors.T), 0)
    numerator_df = float(eigenvalues.sum() ** 2 / max(eigenvalues @ eigenvalues, 1e-300)) or 1.0
    instability = design**2 / intervals.degrees_of_freedom + trace.labels_instability
    denominator_df = float((design + labels) ** 2 / instability * numerator_df)
    statistic = float(((cells.value - expected) ** 2 / expected).sum() / (design + labels))
    return IndependenceTest(
        statistic=statistic,
        numerator_df=numerator_df,
        denominator_df=denominator_df,
        p_value=float(fdtrc(numerator_df, denominator_df, statistic)),
    )
