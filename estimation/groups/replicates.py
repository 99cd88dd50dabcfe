"""Corrected class indicators with replicate weights, for analysis in survey software.

The replicates have the form of Fay's balanced repeated replication. Each perturbs every replicate group of
the design and every cluster of labels. They are then calibrated so that each group's share has the standard
error that `estimate_groups` reports, which includes its finite-sample adjustments.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import hadamard
from scipy.sparse import coo_array, csr_array

from ..arrays import Floats, Ints
from ..designs.base import SamplingDesign
from ..inference.adjustments import ADJUSTMENTS
from ..labels.labels import LabelVariable
from .difference_estimator import DifferenceEstimator

FAY_COEFFICIENT = 0.5
MIN_REPLICATES, MAX_REPLICATES = 16, 64
_SCALING_ITERATIONS, _PROBE_COUNT = 1000, 16


@dataclass(frozen=True, eq=False)
class ReplicatedSample:
    """The last axis of each array is aligned with `nodes`."""

    nodes: Ints
    weight: Floats
    replicate_weights: Floats
    indicators: Floats
    """By group, then "cannot tell" if any label has it. No rows without a variable."""
    inclusion_probability: Floats
    """Of being labelled."""
    codes: Ints
    """The drawn labels, and -1 elsewhere."""


def build_replicated_sample(
    design: SamplingDesign, variable: LabelVariable | None, *, decimals: int | None = None
) -> ReplicatedSample:
    """Return the nodes that carry weight. `decimals` rounds the indicators.

    Raises:
        NotEnoughDataError: The sample or the labels support no estimate.
    """
    estimator = variable and DifferenceEstimator(design, variable.labels, variable.scores, with_edges=False)
    design, node_count = estimator.design if estimator else design.select_frame(), design.node_count
    design.diagnose(np.ones(node_count, dtype=bool))
    weight, codes, class_weights = design.node_weights.sum_by_node(node_count), np.full(node_count, -1), None
    if estimator:
        class_weights = estimator.correction.compute_class_weights(np.ones(node_count))
        codes[estimator.inclusion.accounts] = estimator.labels.codes[estimator.inclusion.accounts]
        # A node that had weight at the draw only still carries its correction.
        weight = np.where(weight > 0, weight, 1e-6 * np.abs(class_weights).max(axis=0))
    nodes = np.flatnonzero(weight)
    changes, generator = _compute_design_changes(design)[:, nodes], np.random.default_rng(0)
    weight, error_count = weight[nodes], changes.shape[0]
    count = int(np.clip(2 ** error_count.bit_length(), MIN_REPLICATES, MAX_REPLICATES))
    signs: Floats = hadamard(count, dtype=np.float64)[
        :, 1 + np.arange(error_count) % (count - 1)
    ] * generator.choice([-1.0, 1.0], error_count)
    # An error is a replicate group's deviation from the others.
    signs -= signs.mean(axis=1, keepdims=True) * (design.replicate_count > 1)
    signs *= _compute_design_scale(
        design, changes, nodes, estimator.correction.membership if estimator else None
    )
    # By row, since `signs @ changes` would be in column order, in which calibration is slow.
    rows = (weight + (1 - FAY_COEFFICIENT) * (row @ changes) for row in signs)
    replicates = np.fromiter(rows, (np.float64, (len(nodes),)), count)
    if not estimator or class_weights is None:
        empty = np.zeros((0, len(nodes)))
        return ReplicatedSample(nodes, weight, np.maximum(replicates, 0), empty, 0 * weight, codes[nodes])

    inclusion, labelled = estimator.inclusion, np.flatnonzero(codes[nodes] >= 0)
    cluster = inclusion.cluster[np.searchsorted(inclusion.accounts, nodes[labelled])]
    # The design's changes already contain the label noise of their part of each weight.
    shared = np.maximum(weight[labelled] ** 2 - (changes[:, labelled] ** 2).sum(axis=0), 0)
    label_signs = generator.choice([-1.0, 1.0], (count, inclusion.cluster.max() + 1))[:, cluster]
    probability = inclusion.probability[nodes]
    replicates[:, labelled] += (
        (1 - FAY_COEFFICIENT) * label_signs * np.sqrt(shared * (1 - probability[labelled]))
    )
    indicators = class_weights[:, nodes] / weight
    indicators = indicators if decimals is None else indicators.round(decimals)
    group_indicators = indicators[: len(estimator.labels.groups)]
    _calibrate_replicates(
        np.maximum(replicates, 0, out=replicates), weight, group_indicators, _estimate_share_errors(estimator)
    )
    return ReplicatedSample(nodes, weight, replicates, indicators, probability, codes[nodes])


def _compute_design_changes(design: SamplingDesign) -> csr_array[np.float64]:
    """Return by error term and node the coefficients that give the error of a centred total."""
    weights, count = design.node_weights, design.replicate_count
    if weights.exclusive_weight.any() or design.is_census:
        units = np.flatnonzero((weights.replicate >= 0) & (weights.replicate < count))
        group = weights.replicate[units].astype(int)
        values = weights.exclusive_weight[units] * np.sqrt(design.error_factors[group])
        return coo_array((values, (group, weights.units[0, units])), shape=(count, design.node_count)).tocsr()
    replicates = design.compute_replicate_weights(design.sampled_nodes)
    errors = replicates.linearize(replicates.weights * weights.weight.sum()).errors
    changes = np.zeros((errors.shape[1], design.node_count))
    changes[:, design.sampled_nodes] = (errors * np.sqrt(design.error_factors.clip(0))).T
    return csr_array(changes)


def _compute_design_scale(
    design: SamplingDesign, changes: csr_array[np.float64], nodes: Ints, membership: Floats | None
) -> float:
    """Return the factor on `changes` that gives random variables the design's own adjusted variance.

    It accounts for slow mixing, and for the covariances between replicate groups.
    """
    intervals = design.create_interval_estimator("design", 0.95, variables=membership)
    weights, generator = design.node_weights, np.random.default_rng(0)
    squared_errors, own_variance = np.zeros(len(design.error_factors)), 0.0
    for _ in range(_PROBE_COUNT):
        # Node indices follow the order of responses, so the values follow the design's order instead.
        values = np.zeros(design.node_count)
        values[weights.units[0]] = generator.random(len(weights.weight)) - 0.5
        squared_errors += weights.compute_errors(values[weights.units[0]]) ** 2
        errors = changes @ values[nodes]
        own_variance += ((errors - errors.mean() * (design.replicate_count > 1)) ** 2).sum()
    components = intervals.variance_estimator.decompose_variance(np.sqrt(squared_errors))
    return float(
        np.sqrt(ADJUSTMENTS.adjust_variances(components, intervals.effective_steps)[0] / (own_variance or 1))
    )


def _estimate_share_errors(estimator: DifferenceEstimator) -> Floats:
    """Return each group's standard error, as in `compute_quantities`."""
    totals = estimator.node_totals[: len(estimator.labels.groups)]
    shares, intervals = totals / totals.sum(), estimator.correction.create_interval_estimator(0.95)
    return np.array([intervals.estimate("share", shares[g]).se or 0.0 for g in range(len(shares.value))])


def _calibrate_replicates(replicates: Floats, weight: Floats, indicators: Floats, se: Floats) -> None:
    """Adjust `replicates` in place, by least squares, so that the shares of `indicators` have errors `se`."""
    total = indicators.sum(axis=0)
    shares = indicators @ weight / (total @ weight)
    deviations = replicates @ indicators.T / (replicates @ total)[:, None] - shares
    # Centred replicates give one variance, whether it is taken about their mean or about the estimate.
    deviations -= deviations.mean(axis=0)
    for _ in range(_SCALING_ITERATIONS):
        deviations *= se * (1 - FAY_COEFFICIENT) / np.maximum(deviations.std(axis=0), 1e-100)
        deviations -= deviations.sum(axis=1, keepdims=True) * se / max(float(se.sum()), 1e-100)
    residuals = indicators - shares[:, None] * total
    directions = residuals * weight
    gram, cross = residuals @ directions.T, directions @ total
    tolerance = 1e-5 * se.max() * weight.sum()
    for replicate, deviation in zip(replicates, deviations, strict=True):
        # R's svyglm refuses negative weights, so calibration and truncation at 0 alternate until both hold.
        for _ in range(_SCALING_ITERATIONS):
            excess = residuals @ replicate - deviation * (total @ replicate)
            replicate -= (
                np.linalg.lstsq(gram - np.outer(deviation, cross), excess, rcond=1e-9)[0] @ directions
            )
            truncated = -np.minimum(replicate, 0).sum()
            np.maximum(replicate, 0, out=replicate)
            if truncated <= tolerance:
                break
