"""Finite-sample adjustments to the variance and the interval.

A small sample usually misses what is rare, such as a community, a large value or a misclassified
member. Its variance estimate is then too low exactly when its point estimate is wrong.
benchmarks/ablation.py measures each adjustment, and docs/measurements/walks.md has the results.
"""

from dataclasses import dataclass

import numpy as np

from ..arrays import Bools, Floats
from .variance import VarianceComponents
from .weights import SHARED, UnitWeights


@dataclass(frozen=True, kw_only=True)
class Adjustments:
    """The strength of each adjustment. Zero disables it."""

    slow_mixing_steps: float = 50
    """The effective step count at which the design variance is doubled, for communities never reached."""
    max_inflation: float = 4
    """The upper limit of that factor."""
    covariance_truncation: float = 1
    """Treats a negative total covariance between replicate groups as noise."""
    unseen_member_floor: float = 1
    """A share's label variance is at least that of one misclassified label of typical weight."""
    single_observation_floor: float = 1
    """A proportion's standard error is at least the effect of one more observation."""
    model_design_floor: float = 0.7
    """The design variance is at least this fraction of its model-based value."""
    symmetry: float = 0.25
    """Moves the shorter side of a logit or log interval this far towards the symmetric interval."""
    min_degrees_of_freedom: float = 5
    """Keeps one dominant label from making the t quantile arbitrarily large."""

    def adjust_variances(self, variance: VarianceComponents, effective_steps: float) -> tuple[float, float]:
        """Return the design and label variances before any floor. Neither is negative."""
        design = variance.design - self.covariance_truncation * min(variance.covariance, 0)
        inflation = min(1 + (self.slow_mixing_steps / effective_steps) ** 2, self.max_inflation)
        return max(design * inflation, 0.0), max(variance.labels, 0.0)


ADJUSTMENTS = Adjustments()


def predict_total_variance(weights: UnitWeights, squared_deviations: Floats, known_fraction: float) -> float:
    """Return a total's design variance if unobserved nodes resemble those observed by one replicate group.

    While `known_fraction` is small, those nodes have far higher degrees than the unobserved ones, so
    the result is scaled by it. `squared_deviations` is by node; any NaN among them gives 0.
    """
    return predict_exclusive_variance(weights, squared_deviations[weights.exclusive_nodes], known_fraction)


def predict_exclusive_variance(weights: UnitWeights, squares: Floats, known_fraction: float) -> float:
    """Return `predict_total_variance` from the `squares` of `weights.exclusive_nodes` alone."""
    if not len(squares) or np.isnan(squares).any():
        return 0.0
    scale = min(1.0, known_fraction / ADJUSTMENTS.model_design_floor)
    return float(scale * (weights.exclusive_weight @ weights.exclusive_weight) * squares.mean())


def predict_domain_variance(weights: UnitWeights, base_weights: UnitWeights, domain_mask: Bools) -> float:
    """Return the design variance of a domain mean of a variable with unit variance, or 0 for everyone.

    This is Kish's variance under `base_weights`, times the fraction that pooling leaves random.
    """
    if domain_mask.all():
        return 0.0
    in_domain = domain_mask[weights.units[0]]
    domain_weight = base_weights.weight[domain_mask[base_weights.units[0]]]
    exclusive = in_domain[weights.replicate != SHARED]
    if in_domain.all() or not (len(exclusive) and len(domain_weight)):
        return 0.0
    unpooled = (weights.exclusive_weight**2).sum() / (base_weights.weight**2).sum()
    unpooled *= exclusive.mean() / in_domain.mean()
    return float(min(unpooled, 1) * (domain_weight @ domain_weight) / domain_weight.sum() ** 2)
