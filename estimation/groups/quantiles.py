"""Quantiles with Woodruff's (1952) intervals: the interval of the distribution function, inverted."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Floats
from ..designs.ranking import sum_by_level
from ..inference.intervals import IntervalEstimator
from ..inference.linearization import LinearizedEstimate
from ..results import Caveat, Estimate
from .diagnostics import MIN_ACCOUNTS

SPARSE_TAIL = Caveat(
    "sparse_tail",
    f"Some quantiles have no interval, because fewer than {MIN_ACCOUNTS} effective accounts lie beyond them. "
    "Choose quantiles nearer 0.5, enlarge the sample or label more.",
)


class Distribution:
    """The distribution of `values` under `weight`, both by node.

    Corrected weights can be negative, so the cumulative sums are sorted (Chernozhukov, Fernández-Val and
    Galichon 2009). `unit_variance` is the model-based design variance of the mean of a standardized variable.
    """

    def __init__(self, values: Floats, weight: Floats, unit_variance: float) -> None:
        self._unit_variance = unit_variance
        nodes = np.flatnonzero(weight != 0)
        self._levels, totals = sum_by_level(values[nodes], weight[nodes])
        self._is_empty = not weight.sum() > 0
        self._cumulative = totals.cumsum() / max(float(weight.sum()), 1e-300)
        self._sorted = np.sort(self._cumulative)

    def estimate_quantile(
        self,
        probability: float,
        estimate_cumulative: Callable[[float], LinearizedEstimate],
        intervals: IntervalEstimator,
        **fields: Any,
    ) -> tuple[Estimate, LinearizedEstimate]:
        """Return the smallest value at which the distribution function reaches `probability`.

        `estimate_cumulative` estimates that function at one value. It may use more of the sample than
        `weight` does, so it sets the level, and `weight` only the shape.
        """
        index = self._find_index(probability)
        cumulative = estimate_cumulative(0.0 if self._is_empty else float(self._levels[index]))
        share = intervals.estimate(
            "quantile",
            LinearizedEstimate.from_errors(probability, cumulative.errors),
            model_design_variance=self._unit_variance * probability * (1 - probability),
            at=probability,
            **fields,
        )
        if self._is_empty or not np.isfinite(cumulative.value):
            return replace(share.without_interval(), value=None), cumulative
        # Rounding error must not move a quantile that lies exactly on a step.
        shift = round(float(self._cumulative[index] - cumulative.value), 6)
        value = float(self._levels[self._find_index(probability + shift)])
        result = replace(share.without_interval(), value=value)
        tail_size = (share.effective_size or np.inf) * min(probability, 1 - probability)
        if share.se is None or share.low is None or share.high is None or tail_size < MIN_ACCOUNTS:
            return result, cumulative
        low, high = (float(self._levels[self._find_index(each + shift)]) for each in (share.low, share.high))
        slope = (high - low) / max(share.high - share.low, 1e-300)
        return (
            replace(result, se=share.se * slope, low=low, high=high, label_variance=share.label_variance),
            LinearizedEstimate.from_errors(value, -slope * cumulative.errors),
        )

    def _find_index(self, probability: float) -> int:
        return min(int(np.searchsorted(self._sorted, probability - 1e-9)), len(self._sorted) - 1)
