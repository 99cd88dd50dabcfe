"""The number of accounts in the domain, and in each group."""

from dataclasses import replace

import numpy as np

from ..arrays import Bools
from ..designs.base import SamplingDesign
from ..inference.adjustments import predict_domain_variance
from ..inference.coverage import detect_overcoverage, detect_undercoverage
from ..inference.population_size import PopulationSize
from ..results import Caveat, Estimate
from .difference_estimator import DifferenceEstimator


def estimate_sizes(
    design: SamplingDesign,
    domain_mask: Bools,
    estimator: DifferenceEstimator | None,
    method: str,
    level: float,
    known_size: int | None = None,
) -> tuple[list[Estimate], list[Caveat]]:
    """Return the population size times the share of the domain and, with an `estimator`, of each group."""
    size, warnings = design.estimate_population_size()
    if known_size and size and detect_overcoverage(size, known_size):
        message = (
            f"The sample implies about {size.value:,.0f} accounts, so `size` {known_size:,} was not used."
        )
        warnings = [*warnings, Caveat("known_size_disagrees", message)]
    elif known_size and not (size and detect_undercoverage(size, known_size)):
        size, warnings = PopulationSize(value=float(known_size)), []
    if size is None:
        return [Estimate(quantity="size", method=method, value=None)], warnings
    estimates, everyone = [size.estimate_total(method, level)], np.ones(design.node_count)
    fraction, variance = 1.0, predict_domain_variance(design.node_weights, design.base_weights, domain_mask)
    if not domain_mask.all():
        linearized = design.estimate_node_total(domain_mask * 1.0) / design.estimate_node_total(everyone)
        fraction = min(float(linearized.value), 1.0)
        variance *= fraction * (1 - fraction)
        intervals = design.create_interval_estimator(method, level)
        share = intervals.estimate("share", linearized, model_design_variance=variance * fraction)
        if share.value != 1:
            estimates = [size.estimate_part(share, linearized.errors, level)]
    if estimator is not None:
        intervals = estimator.correction.create_interval_estimator(level)
        shares = estimator.node_totals / estimator.correction.estimate_overall_total(everyone)
        fraction = float(shares.value.sum()) if estimator.is_conditional else fraction
        # These shares are of the whole population, while the label weight is relative to the domain.
        intervals = replace(
            intervals, label_weight=intervals.label_weight * fraction, counts_nodes=fraction == 1
        )
        if estimator.is_conditional:
            estimates = [
                size.estimate_part(intervals.estimate("share", shares.sum()), shares.sum().errors, level)
            ]
        for index, group in enumerate(estimator.labels.groups):
            model_variance = variance * float(shares.value[index])
            share = intervals.estimate(
                "share", shares[index], model_design_variance=model_variance, group=group
            )
            estimates.append(
                size.estimate_part(estimator.withhold_unsupported(share), shares.errors[index], level)
            )
    return estimates, warnings
