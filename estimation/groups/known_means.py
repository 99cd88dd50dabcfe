"""Calibration of corrected totals to known population means (Deville and Särndal 1992, linear distance)."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple, override

import numpy as np

from ..arrays import Floats
from ..inference.calibration import calibrate_weights, select_calibration_columns
from ..inference.linearization import LinearizedEstimate
from ..results import Caveat
from .correction import LabelCorrection

_DISAGREEMENT_LEVEL = 0.9999
"""High, because the t interval of a heavy-tailed mean misses far more often than its level says."""
_MAX_STANDARDIZED_DIFFERENCE = 0.25
"""In standard deviations. A smaller difference needs no extrapolation, even where it is significant."""


class KnownMean(NamedTuple):
    """A term's population `mean`, and its `values` by node, which may be NaN for listed nodes."""

    mean: float
    values: Floats


class CalibratedCorrection(LabelCorrection):
    """`correction` with regression estimators of node totals. Edge totals are unchanged.

    Attributes:
        warnings: One for each known mean that the sample contradicts.

    Raises:
        InputError: A mean lies outside the sampled values, or collinear terms have inconsistent means.
    """

    def __init__(self, correction: LabelCorrection, known: Mapping[str, KnownMean]) -> None:
        vars(self).update(vars(correction))
        weights = self._design.base_weights
        nodes, means = weights.units[0], {term: each.mean for term, each in known.items()}
        columns = np.column_stack([each.values for each in known.values()])
        sampled = select_calibration_columns(columns[nodes], list(known), means)
        calibrate_weights(weights.weight, sampled, np.array(list(means.values())))

        scale = np.ptp(sampled, axis=0)
        centred = (columns - np.average(sampled, axis=0, weights=weights.weight)) / scale
        total = correction.estimate_overall_total(np.ones(len(columns)))
        covariance = centred[nodes].T * (weights.weight / weights.weight.sum()) @ centred[nodes]
        # A total against these columns is that variable's regression coefficient on the terms.
        self._projection = (centred @ np.linalg.pinv(covariance, rtol=1e-10) / total.value).T
        deviations = ((columns - list(means.values())) / scale).T
        self._excess = LinearizedEstimate.stack([*map(correction.estimate_overall_total, deviations)])

        intervals = correction.create_interval_estimator(_DISAGREEMENT_LEVEL)
        self.warnings: list[Caveat] = []
        for index, (term, mean) in enumerate(means.items()):
            excess = intervals.estimate("mean", self._excess[index] / total * scale[index], None)
            tolerance = _MAX_STANDARDIZED_DIFFERENCE * scale[index] * covariance[index, index] ** 0.5
            if abs(excess.value or 0) > tolerance and not (excess.low or 0) <= 0 <= (excess.high or 0):
                message = (
                    f"The sample's mean of {term!r} is {mean + (excess.value or 0):.4g}, too far from the "
                    f"known {mean:.4g} for one population, so no interval is given. Check `means`."
                )
                self.warnings.append(Caveat("known_mean_disagrees", message))

    @override
    def estimate_node_totals(self, values: Floats, classes: slice = slice(None)) -> LinearizedEstimate:
        estimate = partial(super().estimate_node_totals, classes=classes)
        return self._subtract_excess(estimate(values), [estimate(values * row) for row in self._projection])

    @override
    def estimate_overall_total(self, values: Floats) -> LinearizedEstimate:
        estimate = super().estimate_overall_total
        return self._subtract_excess(estimate(values), [estimate(values * row) for row in self._projection])

    def _subtract_excess(
        self, total: LinearizedEstimate, coefficients: list[LinearizedEstimate]
    ) -> LinearizedEstimate:
        slopes = np.stack([each.value for each in coefficients], axis=-1)
        return LinearizedEstimate(total.terms - slopes @ self._excess.terms)
