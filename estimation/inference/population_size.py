"""The size of a population, and of a part of it."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import stdtrit

from ..arrays import Floats
from ..results import Estimate
from .intervals import combine_margins

MAX_POPULATION_SIZE = 10**12


@dataclass(frozen=True, kw_only=True, eq=False)
class PopulationSize:
    """A number of nodes. With the default errors it is known exactly.

    Attributes:
        minimum: The number of nodes observed, below which no interval extends.
        relative_errors: By replicate group, aligned with the first error terms of the design.
    """

    value: float
    minimum: int = 0
    relative_se: float = 0.0
    relative_errors: Floats = field(default_factory=lambda: np.zeros(0))
    degrees_of_freedom: float = math.inf

    def estimate_total(self, method: str, level: float) -> Estimate:
        """Return the size with an interval on the log scale."""
        factor = math.exp(self._compute_log_margin(level))
        return Estimate(
            quantity="size",
            method=method,
            value=self.value,
            se=self.value * self.relative_se,
            low=max(self.value / factor, self.minimum),
            high=self.value * factor,
        )

    def estimate_part(self, share: Estimate, share_errors: Floats, level: float) -> Estimate:
        """Return the size times `share`, whose error terms give the correlation of the two."""
        value, se, low, high = (x and x * self.value for x in (share.value, share.se, share.low, share.high))
        result = Estimate(quantity="size", group=share.group, method=share.method, value=value)
        if not self.relative_se:
            return replace(result, se=se, low=low, high=high)
        if not value or not se or low is None or high is None:
            return result
        covariance = self.relative_errors @ share_errors[: len(self.relative_errors)]
        correlation = float(covariance * self.value / (self.relative_se * se))
        # A rare group's interval is skewed, so each side is combined separately.
        margin = self._compute_log_margin(level)
        return replace(
            result,
            se=value * combine_margins(self.relative_se, se / value, correlation),
            low=low and value * math.exp(-combine_margins(margin, math.log(value / low), correlation)),
            high=value * math.exp(combine_margins(margin, math.log(high / value), correlation)),
        )

    def _compute_log_margin(self, level: float) -> float:
        return float(stdtrit(self.degrees_of_freedom, (1 + level) / 2) * self.relative_se)
