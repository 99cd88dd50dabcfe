"""Standard errors and confidence intervals, for every design and estimator."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtri, stdtridf, stdtrit

from ..results import Estimate, check_level
from .adjustments import ADJUSTMENTS, Adjustments
from .linearization import LinearizedEstimate
from .variance import VarianceComponents, VarianceEstimator

type Limits = tuple[float, float] | None
PROPORTION = (0.0, 1.0)
POSITIVE = (0.0, math.inf)
NODE_SHARE_QUANTITIES = ("share", "visibility", "cannot_tell")
MAX_RARE_SHARE = 0.1
"""Within this distance of 0 or 1, a few labels dominate a share's label error."""


class Interval(NamedTuple):
    se: float
    low: float
    high: float
    label_fraction: float | None
    degrees_of_freedom: float | None = None


@dataclass(frozen=True, kw_only=True)
class IntervalInputs:
    """Everything that determines one interval, before any adjustment."""

    value: float
    limits: Limits
    level: float
    variance: VarianceComponents
    degrees_of_freedom: float
    effective_steps: float
    single_label_variance: float
    single_observation_variance: float
    model_design_variance: float
    min_design_variance: float
    is_rare: bool = False
    """Selects `_compute_rare_interval`."""


def compute_interval(inputs: IntervalInputs, adjustments: Adjustments) -> Interval | None:
    """Return the wider of the Satterthwaite t interval and the floors' normal interval.

    Returns None if the variance is zero.
    """
    if inputs.is_rare:
        return _compute_rare_interval(inputs, adjustments)
    value, quantile = inputs.value, (1 + inputs.level) / 2
    design, labels = adjustments.adjust_variances(inputs.variance, inputs.effective_steps)
    labels = max(labels, adjustments.unseen_member_floor * inputs.single_label_variance)
    floored_design = max(
        design, adjustments.model_design_floor * inputs.model_design_variance, inputs.min_design_variance
    )
    single_observation = adjustments.single_observation_floor * inputs.single_observation_variance
    se = math.sqrt(max(floored_design + labels, single_observation))
    # Predictions are single precision, so a smaller standard error is rounding error.
    tolerance = 1e-7 * abs(value) + 1e-12
    if se <= tolerance:
        return None
    margin = se * float(ndtri(quantile))
    if (variance := design + labels) > tolerance**2:
        instability = design**2 / inputs.degrees_of_freedom + inputs.variance.labels_instability
        min_degrees = min(adjustments.min_degrees_of_freedom, inputs.degrees_of_freedom)
        degrees_of_freedom = max(variance**2 / instability if instability else math.inf, min_degrees)
        margin = max(margin, math.sqrt(variance) * float(stdtrit(degrees_of_freedom, quantile)))
    low, high = value - margin, value + margin
    if inputs.limits is not None:
        low, high = _transform_interval(value, margin, inputs.limits, adjustments.symmetry)
    is_normal = margin < 1.0001 * se * ndtri(quantile)
    equivalent_degrees = None if is_normal else float(stdtridf(quantile, margin / se))
    return Interval(se, low, high, min(labels / se**2, 1.0), equivalent_degrees)


def _compute_rare_interval(inputs: IntervalInputs, adjustments: Adjustments) -> Interval:
    """Return the design's margins combined, side by side, with likelihood ratio margins for the labels.

    The label error is a weighted Poisson count, so its variance grows with the share at the rate third
    moment / variance. A score interval with 2/3 of that slope matches the likelihood ratio's to second
    order. Towards 1/2 the slope is at least half a label's weight, which gives the likelihood ratio limit
    for a count of 0: members that the classifier misses may all have escaped the draw.
    """
    value, variance, z = inputs.value, inputs.variance, float(ndtri((1 + inputs.level) / 2))
    exact_labels = replace(variance, labels=0.0, labels_instability=0.0)
    design = compute_interval(
        replace(inputs, variance=exact_labels, single_label_variance=0.0, is_rare=False), adjustments
    ) or Interval(0.0, value, value, None)
    labels, sides = max(variance.labels, 1e-300), np.array([-1, 1])
    slopes, inward = 2 / 3 * sides * variance.labels_third_moment / labels, int(value < 0.5)
    unseen_slope = math.sqrt(adjustments.unseen_member_floor * inputs.single_label_variance) / 2
    slopes[inward] = max(slopes[inward], unseen_slope)
    label_margins = z * (z * slopes / 2 + np.sqrt(labels + (z * slopes / 2) ** 2))
    low, high = value + sides * np.hypot(label_margins, [value - design.low, design.high - value])
    labels = max(labels, unseen_slope**2)
    total = design.se**2 + labels
    return Interval(math.sqrt(total), max(float(low), 0.0), min(float(high), 1.0), labels / total)


@dataclass(frozen=True, kw_only=True, eq=False)
class IntervalEstimator:
    """Converts linearized estimates to results. `SamplingDesign.create_interval_estimator` creates one.

    Attributes:
        degrees_of_freedom: Of the design variance.
        effective_steps: Of a Markov chain sample; infinite for independent draws.
        observation_weight: The fraction of the total weight that a typical observation carries.
        label_weight: The fraction of the population that a typical label represents, besides itself.
        counts_nodes: A share near 0 or 1 is one of nodes in the labels' domain, and so of a rare class.
        observation_count: The numerator of the design effect: labels, or observations if none is needed.
        is_exact: The sample is a census, so a variance of 0 is real and not a lack of data.
    """

    variance_estimator: VarianceEstimator
    degrees_of_freedom: float
    effective_steps: float
    observation_weight: float
    label_weight: float = 0.0
    counts_nodes: bool = True
    observation_count: int
    is_exact: bool
    method: str
    level: float

    def __post_init__(self) -> None:
        check_level(self.level)

    def estimate(
        self,
        quantity: str,
        linearized: LinearizedEstimate,
        limits: Limits = PROPORTION,
        *,
        model_design_variance: float = 0.0,
        min_design_variance: float = 0.0,
        model_label_variance: float = 0.0,
        **fields: Any,
    ) -> Estimate:
        """Return a scalar estimate with its interval, both within `limits`.

        The model variances feed the floors of `Adjustments`, while `min_design_variance` applies as
        given. `fields` are passed to `Estimate`. A value that is not finite becomes None.
        """
        result = Estimate(quantity=quantity, method=self.method, value=None, **fields)
        if not math.isfinite(value := float(linearized.value)):
            return result
        value = value if limits is None else min(max(value, limits[0]), limits[1])
        binomial_variance = value * (1 - value) if limits == PROPORTION else 0.0
        label_weight = self.label_weight * (quantity in NODE_SHARE_QUANTITIES)
        # For visibility, the lower limit of `_compute_rare_interval` is too often above the true value.
        is_node_count = self.counts_nodes and label_weight > 0 and quantity != "visibility"
        inputs = IntervalInputs(
            value=value,
            limits=limits,
            level=self.level,
            variance=self.variance_estimator.decompose_variance(linearized.errors),
            degrees_of_freedom=self.degrees_of_freedom,
            effective_steps=self.effective_steps,
            single_label_variance=max(label_weight**2, model_label_variance),
            single_observation_variance=(
                0.0 if self.is_exact else self.observation_weight**2 * round(binomial_variance, 6)
            ),
            model_design_variance=model_design_variance,
            min_design_variance=min_design_variance,
            is_rare=is_node_count and min(value, 1 - value) < MAX_RARE_SHARE,
        )
        interval = compute_interval(inputs, ADJUSTMENTS)
        if interval is None:
            exact = replace(result, value=value, se=0.0, low=value, high=value)
            return exact if self.is_exact else exact.without_interval()
        effective_size = binomial_variance / interval.se**2
        return replace(
            result,
            value=value,
            se=interval.se,
            low=interval.low,
            high=interval.high,
            effective_size=effective_size or None,
            design_effect=self.observation_count / effective_size if effective_size else None,
            label_variance=interval.label_fraction,
            degrees_of_freedom=interval.degrees_of_freedom,
        )

    def estimate_difference(
        self, first: Estimate, second: Estimate, linearized: tuple[LinearizedEstimate, LinearizedEstimate]
    ) -> Estimate:
        """Return `first` minus `second`, by the method of variance estimates recovery (MOVER).

        Each side combines the facing sides of the two intervals, so it keeps their skew and floors.
        """
        result = self.estimate(
            f"{first.quantity}_difference",
            linearized[0] - linearized[1],
            None,
            group=first.group,
            other=second.group,
            column=first.column,
            at=first.at,
        )
        if first.value is None or second.value is None:
            return replace(result.without_interval(), value=None)
        value = first.value - second.value
        bounds = np.array([(each.se, each.low, each.high) for each in (first, second)], dtype=float)
        if result.se is None or np.isnan(bounds).any():
            return replace(result.without_interval(), value=value)
        se, low, high = bounds.T
        components = (self.variance_estimator.decompose_variance(each.errors) for each in linearized)
        variances = [sum(ADJUSTMENTS.adjust_variances(each, self.effective_steps)) for each in components]
        covariance = (sum(variances) - result.se**2) / 2
        # Variance added by a floor is not assumed to cancel.
        scale = se.prod() if covariance > 0 else math.sqrt(math.prod(variances))
        correlation = -covariance / scale if scale else 0.0
        return replace(
            result,
            value=value,
            se=combine_margins(se[0], se[1], correlation),
            degrees_of_freedom=None,
            low=value - combine_margins(first.value - low[0], high[1] - second.value, correlation),
            high=value + combine_margins(high[0] - first.value, second.value - low[1], correlation),
        )


def combine_margins(first: float, second: float, correlation: float) -> float:
    """Return the margin of a sum from those of its terms. `correlation` is clipped to [-1, 1]."""
    return math.sqrt(max(first**2 + second**2 + 2 * min(max(correlation, -1), 1) * first * second, 0))


def _transform_interval(
    value: float, margin: float, limits: tuple[float, float], symmetry: float
) -> tuple[float, float]:
    """Return the interval on the logit scale, or on the log scale if there is no upper limit."""
    lower, upper = limits
    # The transform has an infinite slope at a limit, so the centre stays half a margin from it.
    offset = min(max(margin, 1e-12), upper - lower) / 2
    centre, margins = min(max(value, lower + offset), upper - offset), np.array([-margin, margin])
    if math.isinf(upper):
        low, high = lower + (centre - lower) * np.exp(margins / (centre - lower))
    else:
        share = (centre - lower) / (upper - lower)
        low, high = lower + (upper - lower) * expit(logit(share) + margins / ((centre - lower) * (1 - share)))
    low, high = lower if value < centre else low, upper if value > centre else high
    low -= symmetry * max(low - (value - margin), 0)
    high += symmetry * max(value + margin - high, 0)
    return max(float(low), lower), min(float(high), upper)
